"""Which nodes need a technician, and why."""

import time
from dataclasses import dataclass

from leafwatch_server import health
from leafwatch_server.fleet.queries import cloned_nodes
from leafwatch_server.site import Site
from leafwatch_server.store import summaries

_CLONED = "Its login is in use on more than one board: enrol each board under its own name"


@dataclass(frozen=True)
class Visit:
    node: str
    block: str
    tree: str
    tree_id: int
    reasons: list[str]


def due(site: Site, limit: int, offset: int = 0) -> list[Visit]:
    now, low = time.time(), site.settings.alerts.battery_percent
    with site.database.reading() as db:
        cloned = cloned_nodes(db)
        nodes = summaries.to_visit(db, now, low, list(cloned), limit, offset)
    return [
        Visit(
            node.name,
            node.block,
            node.tree,
            node.tree_id,
            health.visit_reasons(node, now, low) + ([_CLONED] if node.name in cloned else []),
        )
        for node in nodes
    ]
