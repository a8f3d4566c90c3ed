"""The schema. Times are seconds since 1970; days are local, as in `leafwatch_server.days`."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)

metadata = MetaData()
_Serial = BigInteger().with_variant(Integer(), "sqlite")


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True)


def _given(name: str, kind: Any, default: str | None = None, **options: Any) -> Column[Any]:
    fallback = None if default is None else text(default)
    return Column(name, kind, nullable=False, server_default=fallback, **options)


def _only(where: str) -> dict[str, Any]:
    return {"sqlite_where": text(where), "postgresql_where": text(where)}


blocks = Table("blocks", metadata, _key("id", Integer), _given("name", Text, unique=True))

trees = Table(
    "trees",
    metadata,
    _key("id", Integer),
    Column("block_id", Integer, ForeignKey("blocks.id"), nullable=False),
    _given("name", Text),
    UniqueConstraint("block_id", "name"),
)

nodes = Table(
    "nodes",
    metadata,
    _key("name", Text),
    _given("tree_id", Integer, index=True),
    # A backlog from before a move still belongs to the tree that the node watched then.
    Column("former_tree_id", Integer),
    _given("moved_at", Double, "0"),
    _given("enrolled", Boolean, "false"),
    _given("retired", Boolean, "false"),
    _given("last_seen", Double, "0"),
    _given("frame_at", Double, "0"),
    _given("verdict_at", Double, "0"),
    _given("misses", Integer, "0"),  # frames since the last verdict
    Column("online", Boolean),
    _given("heartbeat_seconds", Integer, "3600"),
    Column("heartbeat_at", Double),
    Column("battery", Double),
    Column("software", Text),
    Column("model", Text),
    Column("model_id", Text),
    Column("crop", Text),
    Column("trouble", Text),  # what the last heartbeat gives a technician to do, a line each
    Column("heartbeat", LargeBinary),
)

diagnoses = Table(
    "diagnoses",
    metadata,
    _key("id", _Serial),
    _given("record_id", Text, unique=True),
    _given("node", Text),
    _given("tree_id", Integer),
    _given("at", Double),  # when taken if `dated`, or else when received
    _given("dated", Boolean),
    _given("received_at", Double),
    _given("status", Text),  # the model's, like all of this row: corrections are in `reviews`
    Column("label", Text),
    Column("severity", Double),
    _given("model_id", Text),
    _given("pictured", Boolean),
    Column("certainty", Double),  # set while the record's crop awaits review
    _given("record", LargeBinary),  # as it arrived, with any fields that this release ignores
    Index("ix_diagnoses_tree", "tree_id", "at"),
    # The constant column is there so that SQLite rates these above the index of all frames.
    Index("ix_diagnoses_diseased", "tree_id", "status", "at", **_only("status = 'diseased'")),
    Index("ix_diagnoses_pictured", "tree_id", "pictured", "at", **_only("pictured = true")),
    Index("ix_diagnoses_to_review", "certainty", **_only("certainty IS NOT NULL")),
)

tree_days = Table(
    "tree_days",
    metadata,
    _key("day", Integer),
    _key("tree_id", Integer),
    _given("frames", Integer),
    _given("judged", BigInteger),  # regions with a verdict, in frames with a verdict
    _given("diseased", BigInteger),
    _given("measured", Integer),  # frames with a verdict and a severity
    _given("severity", Double),  # their sum
    sqlite_with_rowid=False,
)

block_days = Table(
    "block_days",
    metadata,
    _key("block_id", Integer),
    _key("day", Integer),
    _given("frames", Integer),
    _given("judged", Integer),  # trees with a verdict
    _given("diseased", Double),  # the sum of their diseased shares
    _given("measured", Integer),  # trees with a severity
    _given("severity", Double),  # the sum of their means
    sqlite_with_rowid=False,
)

sightings = Table(
    "sightings",
    metadata,
    _key("day", Integer),
    _key("block_id", Integer),
    _key("label", Text),
    _given("regions", BigInteger),
    _given("last_at", Double),
    sqlite_with_rowid=False,
)

picture_chunks = Table(
    "picture_chunks",
    metadata,
    _key("record_id", Text),
    _key("node", Text),
    _key("kind", Text),
    _key("pieces", Integer),
    _key("piece", Integer),
    _given("received_at", Double),
    _given("size", Integer),
    _given("content", LargeBinary),
    Index("ix_picture_chunks_age", "received_at", "size"),
)

reviews = Table(
    "reviews",
    metadata,
    _key("record_id", Text),
    _key("region", Integer),
    _given("label", Text),
    _given("healthy", Boolean),
    _given("reviewer", Text),
    _given("at", Double),
    Column("crop", LargeBinary),  # a copy, which the pictures' retention limit spares
)

rejects = Table(
    "rejects",
    metadata,
    _key("id", _Serial),
    _given("digest", Text, unique=True),
    _given("topic", Text),
    _given("received_at", Double),
    _given("reason", Text),
    _given("size", BigInteger),
    _given("payload", LargeBinary),
)

counters = Table("counters", metadata, _key("name", Text), _given("value", BigInteger))

commands = Table(
    "commands",
    metadata,
    _key("id", Text),
    _given("node", Text, index=True),
    _given("created_at", Double),
    _given("expires_at", Double),
    _given("payload", LargeBinary),
    Column("due_at", Double, index=True),  # null once answered or expired
    Column("ok", Boolean),
    Column("detail", Text),
)

alerts = Table(
    "alerts",
    metadata,
    _key("id", Integer),
    _given("kind", Text),
    _given("block_id", Integer),
    _given("subject", Text),  # the disease's label, or the node's name
    _given("summary", Text),
    _given("opened_at", Double),
    Column("closed_at", Double),
    Column("acknowledged_by", Text),
    Column("confirmed_by", Text),
    Column("confirmed_at", Double),
    Column("snoozed_until", Double),
    Index("ix_alerts_block", "block_id", "kind"),
    Index(
        "ix_alerts_open", "kind", "block_id", "subject", unique=True, **_only("closed_at IS NULL")
    ),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("alert_id", Integer, ForeignKey("alerts.id"), primary_key=True),
    _key("target", Text),  # a hash: the URL itself holds passwords
    _given("due_at", Double),
    _given("failures", Integer, "0"),
)

sprays = Table(
    "sprays",
    metadata,
    _key("id", Integer),
    Column("block_id", Integer, ForeignKey("blocks.id"), nullable=False, index=True),
    _given("day", Integer),
    _given("product", Text),
    _given("note", Text),
    _given("logged_by", Text),
    _given("logged_at", Double),
)

users = Table(
    "users", metadata, _key("name", Text), _given("role", Text), _given("password_hash", Text)
)

passes = Table(  # browser sessions, which expire, and API tokens, which do not
    "passes",
    metadata,
    _key("secret_hash", Text),
    _given("name", Text),
    _given("role", Text),
    Column("expires_at", Double),
)

login_attempts = Table(
    "login_attempts",
    metadata,
    _key("id", _Serial),
    _given("name", Text),
    _given("address", Text),
    _given("at", Double, index=True),
)
