"""The fleet's part of the schema."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from leafwatch_server.store.tables import metadata

members = Table(
    "fleet_members",
    metadata,
    Column("name", Text, primary_key=True),
    Column("planted", Text),  # the crop, as enrolled
    Column("latitude", Double),
    Column("longitude", Double),
    Column("revoked_at", Double),
    Column("hardware_id", Text),
    Column("board_changed_at", Double),
)

bundles = Table(
    "fleet_bundles",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("manifest", LargeBinary, nullable=False),
    Column("parcels", JSON, nullable=False),
    Column("file", LargeBinary, nullable=False),  # whole, with the examples that `train` replays
)

parcels = Table(
    "fleet_parcels",
    metadata,
    Column("packed_sha256", Text, primary_key=True),
    Column("packed", LargeBinary, nullable=False),
)

rollouts = Table(
    "fleet_rollouts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("serial", BigInteger, nullable=False, unique=True),
    Column("bundle_id", Text, ForeignKey("fleet_bundles.id"), nullable=False),
    Column("created_at", Double, nullable=False),
    Column("policy", JSON, nullable=False),
    Column("state", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("cleared", Boolean, nullable=False),
)

targets = Table(
    "fleet_targets",
    metadata,
    Column("rollout_id", Integer, ForeignKey("fleet_rollouts.id"), primary_key=True),
    Column("node", Text, primary_key=True, index=True),
    Column("place", Integer, nullable=False),
    Column("wave", Integer),
    Column("stage", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("shadow", JSON(none_as_null=True)),
    Column("forgiven", Boolean, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("remaining", BigInteger, nullable=False),
    Column("moved_at", Double, nullable=False),
    Column("due_at", Double, index=True),
    Column("asks", Integer, nullable=False),
    Column("install_signature", LargeBinary),
    Column("recall_signature", LargeBinary),
)
