"""Enrolment and rollouts."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "fleet_members",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("planted", sa.Text),
        sa.Column("latitude", sa.Double),
        sa.Column("longitude", sa.Double),
        sa.Column("revoked_at", sa.Double),
        sa.Column("hardware_id", sa.Text),
        sa.Column("board_changed_at", sa.Double),
    )
    op.create_table(
        "fleet_bundles",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("manifest", sa.LargeBinary, nullable=False),
        sa.Column("parcels", sa.JSON, nullable=False),
        sa.Column("file", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "fleet_parcels",
        sa.Column("packed_sha256", sa.Text, primary_key=True),
        sa.Column("packed", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "fleet_rollouts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("serial", sa.BigInteger, nullable=False, unique=True),
        sa.Column("bundle_id", sa.Text, sa.ForeignKey("fleet_bundles.id"), nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("policy", sa.JSON, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("cleared", sa.Boolean, nullable=False),
    )
    op.create_table(
        "fleet_targets",
        sa.Column("rollout_id", sa.Integer, sa.ForeignKey("fleet_rollouts.id"), primary_key=True),
        sa.Column("node", sa.Text, primary_key=True, index=True),
        sa.Column("place", sa.Integer, nullable=False),
        sa.Column("wave", sa.Integer),
        sa.Column("stage", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("shadow", sa.JSON),
        sa.Column("forgiven", sa.Boolean, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("remaining", sa.BigInteger, nullable=False),
        sa.Column("moved_at", sa.Double, nullable=False),
        sa.Column("due_at", sa.Double, index=True),
        sa.Column("asks", sa.Integer, nullable=False),
        sa.Column("install_signature", sa.LargeBinary),
        sa.Column("recall_signature", sa.LargeBinary),
    )
