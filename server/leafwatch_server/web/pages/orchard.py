"""The orchard, a block, and the technician's visit list."""

import time
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response
from sqlalchemy import Connection

from leafwatch_server import visits
from leafwatch_server.days import day_of, start_of
from leafwatch_server.store import orchard, pictures, sprays, summaries
from leafwatch_server.web.access import Admin, CurrentSite, Reading
from leafwatch_server.web.chart import Mark, chart, daily
from leafwatch_server.web.render import Id, PageNumber, Paging, found, page, see

router = APIRouter()

_CHART_DAYS = 30
_MOST_BLOCKS = 60


@router.get("/")
def whole_orchard(request: Request, db: Reading, number: PageNumber = 1) -> Response:
    blocks = summaries.blocks(db, time.time())
    listed = {"blocks": blocks[:_MOST_BLOCKS], "other_blocks": blocks[_MOST_BLOCKS:]}
    return page(request, "orchard.html", **listed, **_trees(db, None, number))


@router.get("/blocks/{block_id}")
def block(request: Request, db: Reading, block_id: Id, number: PageNumber = 1) -> Response:
    now = time.time()
    summary = found(next(iter(summaries.blocks(db, now, block_id)), None), "block")
    days = summaries.days(db, block_id, day_of(now) - _CHART_DAYS + 1, day_of(now))
    progress = chart(daily(days, "incidence_percent"), spray_marks(db, block_id))
    trees = _trees(db, block_id, number)
    return page(request, "block.html", block=summary, progress=progress, **trees)


@router.post("/blocks/{block_id}/name")
def rename(site: CurrentSite, _: Admin, block_id: Id, name: Annotated[str, Form()]) -> Response:
    with site.database.writing() as db:
        orchard.rename_block(db, block_id, name)
    return see(f"/blocks/{block_id}")


@router.get("/visits")
def visit_list(request: Request, site: CurrentSite, number: PageNumber = 1) -> Response:
    paging = Paging(number)
    return page(request, "visits.html", **paging.of(visits.due(site, paging.limit, paging.offset)))


def spray_marks(db: Connection, block_id: int) -> list[Mark]:
    """At the time of logging for a spray of that same day, and otherwise at its noon."""
    return [
        Mark(
            spray.logged_at
            if day_of(spray.logged_at) == spray.day
            else (start_of(spray.day) + start_of(spray.day + 1)) / 2,
            "spray",
            spray.product,
        )
        for spray in reversed(sprays.listed(db, block_id, 200))
    ]


def _trees(db: Connection, block_id: int | None, number: int) -> dict[str, Any]:
    paging = Paging(number)
    trees = summaries.worst_trees(db, time.time(), block_id, paging.limit, paging.offset)
    shown = [tree.pictured.record.id for tree in trees if tree.pictured]
    return paging.of(trees) | {"pictures": pictures.available(db, shown)}
