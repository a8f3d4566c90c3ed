"""The JSON API. Its description is at /openapi.json."""

import time
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Body, Form, Query, UploadFile
from pydantic import BaseModel, Field

from leafwatch.errors import LeafwatchError
from leafwatch.messages import Capture, Configure, SendPicture
from leafwatch_server import catalogue, health, reviewing, visits
from leafwatch_server.days import HOUR
from leafwatch_server.exports import DiagnosisRow, SprayRow
from leafwatch_server.season import Season, season
from leafwatch_server.store import alerts, commands, diagnoses, orchard, sprays, summaries
from leafwatch_server.web.access import Admin, CurrentSite, Reading
from leafwatch_server.web.render import Id, found

router = APIRouter(prefix="/api/v1")

MOST_SNOOZE_HOURS = 30 * 24
RowId = Annotated[int, Field(ge=0, lt=2**31)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, lt=2**31)]


@dataclass(frozen=True)
class Node:
    name: str
    block: str
    block_id: int
    tree: str
    tree_id: int
    enrolled: bool
    last_seen: float | None
    gap: str | None
    """Why nothing is known of its tree today; null when something is."""
    battery_percent: float | None
    model: str | None
    software: str | None


class Alert(BaseModel):
    id: int
    kind: alerts.Kind
    block: str
    block_id: int
    subject: str = Field(description="The disease's label, or the node's name")
    summary: str
    opened_at: float
    closed_at: float | None
    acknowledged_by: str | None
    confirmed_by: str | None
    snoozed_until: float | None


class NewSpray(BaseModel):
    block_id: RowId
    day: date
    product: str
    note: str = ""


class Answer(BaseModel):
    record: str
    region: RowId
    label: str


@router.get("/blocks")
def list_blocks(db: Reading) -> list[summaries.Block]:
    """Worst first. A null figure means unknown, never zero."""
    return summaries.blocks(db, time.time())


@router.get("/blocks/{block_id}/season")
def block_season(
    db: Reading, block_id: Id, since: date | None = None, until: date | None = None
) -> Season:
    found(orchard.block_names(db).get(block_id), "block")
    return season(db, block_id, since, until, time.time())


@router.get("/nodes")
def list_nodes(db: Reading, limit: Limit = 1000, offset: Offset = 0) -> list[Node]:
    now = time.time()
    return [
        Node(
            *(node.name, node.block, node.block_id, node.tree, node.tree_id, node.enrolled),
            *(node.last_seen or None, health.gap(node, now)),
            *(node.battery, node.model, node.software),
        )
        for node in orchard.list_nodes(db, limit=limit, offset=offset)
    ]


@router.post("/nodes/{name}/commands", status_code=202)
def command_node(
    site: CurrentSite,
    _: Admin,
    name: str,
    action: Annotated[dict[str, Any], Body(examples=[{"type": "capture"}])],
) -> dict[str, str]:
    """Queue a `capture`, a `send_picture` with `record`, or a `configure` with `settings`."""
    try:
        checked = msgspec.convert(action, Capture | SendPicture | Configure)
    except msgspec.ValidationError as error:
        raise LeafwatchError(f"not a command: {error}") from error
    with site.database.writing() as db:
        found(orchard.find_node(db, name), "node")
        return {"id": commands.queue(db, name, checked, time.time())}


@router.get("/visits")
def list_visits(site: CurrentSite, limit: Limit = 1000, offset: Offset = 0) -> list[visits.Visit]:
    return visits.due(site, limit, offset)


@router.get("/diagnoses")
def list_diagnoses(
    db: Reading,
    block_id: RowId | None = None,
    tree_id: RowId | None = None,
    after: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    limit: Limit = 100,
) -> list[DiagnosisRow]:
    """In order of arrival. For the next page, pass the last `id` as `after`."""
    stored = diagnoses.scan(db, block_id=block_id, tree_id=tree_id, after=after, page=limit)
    return [DiagnosisRow.of(one) for one in islice(stored, limit)]


@router.get("/diagnoses/{record_id}")
def get_diagnosis(db: Reading, record_id: str) -> dict[str, Any]:
    """The fields of the list, and `regions` with each one's `reviewed_label`."""
    stored = found(diagnoses.find(db, record_id), "diagnosis")
    regions = msgspec.to_builtins(stored.record.diagnosis.regions)
    for index, region in enumerate(regions):
        region["reviewed_label"] = stored.reviews[index].label if index in stored.reviews else None
    return vars(DiagnosisRow.of(stored)) | {"regions": regions}


@router.post("/reviews", status_code=204)
def review_regions(site: CurrentSite, person: Admin, answers: list[Answer]) -> None:
    reviewing.answer(site, [(a.record, a.region, a.label) for a in answers], person.name)


@router.post("/check")
def check_photo(
    site: CurrentSite,
    photo: UploadFile,
    model: Annotated[str, Form()] = "any",
    leaves_across: Annotated[float | None, Form()] = None,
) -> dict[str, Any]:
    """The fields of `leafwatch diagnose --json`."""
    _, examination = catalogue.examine(site, model, photo.file.read(), leaves_across)
    return {"file": photo.filename, **msgspec.to_builtins(examination.diagnosis)}


@router.get("/alerts")
def list_alerts(db: Reading, ended: bool = False, limit: Limit = 1000) -> list[Alert]:
    """The open ones, or those that have ended."""
    rows = alerts.ended(db, limit) if ended else alerts.ongoing(db, time.time(), limit)
    return [Alert.model_validate(row, from_attributes=True) for row in rows]


@router.post("/alerts/{alert_id}/snooze", status_code=204)
def snooze_alert(
    site: CurrentSite,
    _: Admin,
    alert_id: Id,
    hours: Annotated[float, Body(embed=True, gt=0, le=MOST_SNOOZE_HOURS)],
) -> None:
    with site.database.writing() as db:
        alerts.snooze(db, alert_id, time.time() + hours * HOUR)


@router.post("/alerts/{alert_id}/{action}", status_code=204)
def answer_alert(
    site: CurrentSite,
    person: Admin,
    alert_id: Id,
    action: Literal["acknowledge", "confirm", "withdraw"],
) -> None:
    """`confirm` puts a disease alert on the sprayer's topic, and `withdraw` takes it off."""
    with site.database.writing() as db:
        if action == "acknowledge":
            alerts.acknowledge(db, alert_id, person.name)
        elif action == "confirm":
            alerts.confirm(db, alert_id, person.name, time.time())
        else:
            alerts.withdraw(db, alert_id)


@router.get("/sprays")
def list_sprays(
    db: Reading, block_id: RowId | None = None, limit: Limit = 1000, offset: Offset = 0
) -> list[SprayRow]:
    """Newest first."""
    return [SprayRow.of(row) for row in sprays.listed(db, block_id, limit, offset)]


@router.post("/sprays", status_code=201)
def log_spray(site: CurrentSite, person: Admin, spray: NewSpray) -> dict[str, int]:
    what = spray.block_id, spray.day, spray.product, spray.note
    with site.database.writing() as db:
        return {"id": sprays.add(db, *what, person.name, time.time())}
