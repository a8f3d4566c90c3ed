"""The spray log, CSV files, season reports, and unread messages."""

import time
from collections.abc import Iterator
from datetime import date
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BeforeValidator, Field

from leafwatch_server.days import day_of, start_of
from leafwatch_server.exports import DiagnosisRow, SprayRow, as_csv
from leafwatch_server.season import season
from leafwatch_server.store import diagnoses, orchard, rejects, sprays
from leafwatch_server.web import api
from leafwatch_server.web.access import Admin, CurrentSite, Reading
from leafwatch_server.web.chart import chart, daily
from leafwatch_server.web.pages.orchard import spray_marks
from leafwatch_server.web.render import Id, PageNumber, Paging, attachment, found, page, see

router = APIRouter()

_BLANK_IS_NONE = BeforeValidator(lambda value: value or None)
_Day = Annotated[date, Field(ge=date(2000, 1, 1), le=date(2200, 1, 1))]
OptionalDay = Annotated[_Day | None, _BLANK_IS_NONE, Query()]
OptionalId = Annotated[api.RowId | None, _BLANK_IS_NONE, Query()]


@router.get("/records")
def records(request: Request, db: Reading, number: PageNumber = 1) -> Response:
    paging = Paging(number)
    return page(
        request,
        "records.html",
        blocks=orchard.block_names(db),
        today=date.fromordinal(day_of(time.time())),
        **paging.of(sprays.listed(db, None, paging.limit, paging.offset)),
    )


@router.post("/sprays")
def log_spray(site: CurrentSite, person: Admin, spray: Annotated[api.NewSpray, Form()]) -> Response:
    api.log_spray(site, person, spray)
    return see("/records")


@router.post("/sprays/{spray_id}/delete")
def delete_spray(site: CurrentSite, _: Admin, spray_id: Id) -> Response:
    with site.database.writing() as db:
        sprays.remove(db, spray_id)
    return see("/records")


@router.get("/export/sprays.csv")
def export_sprays(db: Reading) -> Response:
    content = b"".join(as_csv(list(SprayRow.__annotations__), map(SprayRow.of, sprays.listed(db))))
    return Response(content, 200, attachment("sprays.csv"), "text/csv")


@router.get("/export/diagnoses.csv")
def export_diagnoses(
    site: CurrentSite,
    block: OptionalId = None,
    since: OptionalDay = None,
    until: OptionalDay = None,
) -> Response:
    def rows() -> Iterator[DiagnosisRow]:
        first = start_of(since.toordinal()) if since else 0
        last = start_of((until or date(2200, 1, 1)).toordinal() + 1)
        with site.database.reading() as db:
            yield from map(
                DiagnosisRow.of, diagnoses.scan(db, block_id=block, since=first, until=last)
            )

    pieces = as_csv(list(DiagnosisRow.__annotations__), rows())
    return StreamingResponse(pieces, 200, attachment("diagnoses.csv"), "text/csv")


@router.get("/blocks/{block_id}/report")
def report(
    request: Request,
    db: Reading,
    block_id: Id,
    since: OptionalDay = None,
    until: OptionalDay = None,
) -> Response:
    name = found(orchard.block_names(db).get(block_id), "block")
    past, marks = season(db, block_id, since, until, time.time()), spray_marks(db, block_id)
    charts = [chart(daily(past.days, f), marks) for f in ("incidence_percent", "severity_percent")]
    return page(request, "report.html", name=name, block_id=block_id, season=past, charts=charts)


@router.get("/more")
def more(request: Request, db: Reading) -> Response:
    return page(request, "more.html", rejected=rejects.count(db))


@router.get("/rejects")
def unread(request: Request, db: Reading) -> Response:
    return page(request, "rejects.html", rejected=rejects.count(db), rows=rejects.newest(db, 100))


@router.get("/rejects/{reject_id}")
def unread_payload(db: Reading, _: Admin, reject_id: Id) -> Response:
    content = found(rejects.payload(db, reject_id), "message")
    return Response(content, 200, attachment(f"message-{reject_id}"), "application/octet-stream")
