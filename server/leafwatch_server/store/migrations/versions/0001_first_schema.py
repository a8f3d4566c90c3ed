"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _given(name: str, kind: Any, default: str | None = None) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=default and sa.text(default))


def upgrade() -> None:
    op.create_table(
        "alerts",
        _given("id", sa.Integer),
        _given("kind", sa.Text),
        _given("block_id", sa.Integer),
        _given("subject", sa.Text),
        _given("summary", sa.Text),
        _given("opened_at", sa.Double),
        sa.Column("closed_at", sa.Double),
        sa.Column("acknowledged_by", sa.Text),
        sa.Column("confirmed_by", sa.Text),
        sa.Column("confirmed_at", sa.Double),
        sa.Column("snoozed_until", sa.Double),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_alerts_block", "alerts", ["block_id", "kind"])
    op.create_index(
        "ix_alerts_open",
        "alerts",
        ["kind", "block_id", "subject"],
        unique=True,
        sqlite_where=sa.text("closed_at IS NULL"),
        postgresql_where=sa.text("closed_at IS NULL"),
    )
    op.create_table(
        "block_days",
        _given("block_id", sa.Integer),
        _given("day", sa.Integer),
        _given("frames", sa.Integer),
        _given("judged", sa.Integer),
        _given("diseased", sa.Double),
        _given("measured", sa.Integer),
        _given("severity", sa.Double),
        sa.PrimaryKeyConstraint("block_id", "day"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "blocks",
        _given("id", sa.Integer),
        _given("name", sa.Text),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
    )
    op.create_table(
        "commands",
        _given("id", sa.Text),
        _given("node", sa.Text),
        _given("created_at", sa.Double),
        _given("expires_at", sa.Double),
        _given("payload", sa.LargeBinary),
        sa.Column("due_at", sa.Double),
        sa.Column("ok", sa.Boolean),
        sa.Column("detail", sa.Text),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_commands_due_at", "commands", ["due_at"])
    op.create_index("ix_commands_node", "commands", ["node"])
    op.create_table(
        "counters",
        _given("name", sa.Text),
        _given("value", sa.BigInteger),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "diagnoses",
        _given("id", _SERIAL),
        _given("record_id", sa.Text),
        _given("node", sa.Text),
        _given("tree_id", sa.Integer),
        _given("at", sa.Double),
        _given("dated", sa.Boolean),
        _given("received_at", sa.Double),
        _given("status", sa.Text),
        sa.Column("label", sa.Text),
        sa.Column("severity", sa.Double),
        _given("model_id", sa.Text),
        _given("pictured", sa.Boolean),
        sa.Column("certainty", sa.Double),
        _given("record", sa.LargeBinary),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("record_id"),
    )
    op.create_index(
        "ix_diagnoses_diseased",
        "diagnoses",
        ["tree_id", "status", "at"],
        sqlite_where=sa.text("status = 'diseased'"),
        postgresql_where=sa.text("status = 'diseased'"),
    )
    op.create_index(
        "ix_diagnoses_to_review",
        "diagnoses",
        ["certainty"],
        sqlite_where=sa.text("certainty IS NOT NULL"),
        postgresql_where=sa.text("certainty IS NOT NULL"),
    )
    op.create_index(
        "ix_diagnoses_pictured",
        "diagnoses",
        ["tree_id", "pictured", "at"],
        sqlite_where=sa.text("pictured = true"),
        postgresql_where=sa.text("pictured = true"),
    )
    op.create_index("ix_diagnoses_tree", "diagnoses", ["tree_id", "at"])
    op.create_table(
        "login_attempts",
        _given("id", _SERIAL),
        _given("name", sa.Text),
        _given("address", sa.Text),
        _given("at", sa.Double),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_login_attempts_at", "login_attempts", ["at"])
    op.create_table(
        "nodes",
        _given("name", sa.Text),
        _given("tree_id", sa.Integer),
        sa.Column("former_tree_id", sa.Integer),
        _given("moved_at", sa.Double, "0"),
        _given("enrolled", sa.Boolean, "false"),
        _given("retired", sa.Boolean, "false"),
        _given("last_seen", sa.Double, "0"),
        _given("frame_at", sa.Double, "0"),
        _given("verdict_at", sa.Double, "0"),
        _given("misses", sa.Integer, "0"),
        sa.Column("online", sa.Boolean),
        _given("heartbeat_seconds", sa.Integer, "3600"),
        sa.Column("heartbeat_at", sa.Double),
        sa.Column("battery", sa.Double),
        sa.Column("software", sa.Text),
        sa.Column("model", sa.Text),
        sa.Column("model_id", sa.Text),
        sa.Column("crop", sa.Text),
        sa.Column("trouble", sa.Text),
        sa.Column("heartbeat", sa.LargeBinary),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_index("ix_nodes_tree_id", "nodes", ["tree_id"])
    op.create_table(
        "passes",
        _given("secret_hash", sa.Text),
        _given("name", sa.Text),
        _given("role", sa.Text),
        sa.Column("expires_at", sa.Double),
        sa.PrimaryKeyConstraint("secret_hash"),
    )
    op.create_table(
        "picture_chunks",
        _given("record_id", sa.Text),
        _given("node", sa.Text),
        _given("kind", sa.Text),
        _given("pieces", sa.Integer),
        _given("piece", sa.Integer),
        _given("received_at", sa.Double),
        _given("size", sa.Integer),
        _given("content", sa.LargeBinary),
        sa.PrimaryKeyConstraint("record_id", "node", "kind", "pieces", "piece"),
    )
    op.create_index("ix_picture_chunks_age", "picture_chunks", ["received_at", "size"])
    op.create_table(
        "rejects",
        _given("id", _SERIAL),
        _given("digest", sa.Text),
        _given("topic", sa.Text),
        _given("received_at", sa.Double),
        _given("reason", sa.Text),
        _given("size", sa.BigInteger),
        _given("payload", sa.LargeBinary),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
    )
    op.create_table(
        "reviews",
        _given("record_id", sa.Text),
        _given("region", sa.Integer),
        _given("label", sa.Text),
        _given("healthy", sa.Boolean),
        _given("reviewer", sa.Text),
        _given("at", sa.Double),
        sa.Column("crop", sa.LargeBinary),
        sa.PrimaryKeyConstraint("record_id", "region"),
    )
    op.create_table(
        "sightings",
        _given("day", sa.Integer),
        _given("block_id", sa.Integer),
        _given("label", sa.Text),
        _given("regions", sa.BigInteger),
        _given("last_at", sa.Double),
        sa.PrimaryKeyConstraint("day", "block_id", "label"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "tree_days",
        _given("day", sa.Integer),
        _given("tree_id", sa.Integer),
        _given("frames", sa.Integer),
        _given("judged", sa.BigInteger),
        _given("diseased", sa.BigInteger),
        _given("measured", sa.Integer),
        _given("severity", sa.Double),
        sa.PrimaryKeyConstraint("day", "tree_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "users",
        _given("name", sa.Text),
        _given("role", sa.Text),
        _given("password_hash", sa.Text),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "deliveries",
        _given("alert_id", sa.Integer),
        _given("target", sa.Text),
        _given("due_at", sa.Double),
        _given("failures", sa.Integer, "0"),
        sa.ForeignKeyConstraint(
            ["alert_id"],
            ["alerts.id"],
        ),
        sa.PrimaryKeyConstraint("alert_id", "target"),
    )
    op.create_table(
        "sprays",
        _given("id", sa.Integer),
        _given("block_id", sa.Integer),
        _given("day", sa.Integer),
        _given("product", sa.Text),
        _given("note", sa.Text),
        _given("logged_by", sa.Text),
        _given("logged_at", sa.Double),
        sa.ForeignKeyConstraint(
            ["block_id"],
            ["blocks.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_sprays_block_id", "sprays", ["block_id"])
    op.create_table(
        "trees",
        _given("id", sa.Integer),
        _given("block_id", sa.Integer),
        _given("name", sa.Text),
        sa.ForeignKeyConstraint(
            ["block_id"],
            ["blocks.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("block_id", "name"),
    )
