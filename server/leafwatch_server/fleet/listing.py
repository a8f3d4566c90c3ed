"""Each node with its model and its latest update, for `fleet list` and the dashboard."""

from msgspec import Struct
from sqlalchemy import Connection

from leafwatch_server.fleet import queries
from leafwatch_server.fleet.rollout import records


class Listed(Struct, frozen=True, kw_only=True):
    node: str
    block: str
    tree: str
    crop: str | None
    latitude: float | None
    longitude: float | None
    model: str | None
    model_id: str | None
    software: str | None
    last_seen: float | None
    rollout: int | None
    stage: str | None
    retired: bool
    revoked: bool
    cloned: bool

    @property
    def warning(self) -> str:
        if self.retired or self.revoked:
            return "revoked" if self.revoked else "retired"
        return "on more than one board: its card was cloned or moved" if self.cloned else ""


def listing(db: Connection, limit: int | None = None, offset: int = 0) -> list[Listed]:
    nodes = queries.fleet(db, limit=limit, offset=offset)
    history = records.history(db, *(node.name for node in nodes if limit))
    cloned = queries.cloned_nodes(db)
    latest = {row.node: (row.rollout_id, row.stage) for row in history}
    return [
        Listed(
            node=node.name,
            block=node.block,
            tree=node.tree,
            crop=node.planted or node.crop,
            latitude=node.latitude,
            longitude=node.longitude,
            model=node.model,
            model_id=node.model_id,
            software=node.software,
            last_seen=node.last_seen or None,
            rollout=rollout,
            stage=stage,
            retired=node.retired,
            revoked=node.revoked_at is not None,
            cloned=node.name in cloned,
        )
        for node in nodes
        for rollout, stage in [latest.get(node.name, (None, None))]
    ]
