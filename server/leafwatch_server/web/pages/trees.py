"""A tree with its node, one diagnosis, and their pictures."""

import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Form, Query, Request, Response
from sqlalchemy import Connection

from leafwatch import messages
from leafwatch.errors import PhotoError
from leafwatch.messages import Capture, Command, Heartbeat, SendPicture
from leafwatch.photos import Photo, encode_jpeg
from leafwatch.pipeline.examination import paint
from leafwatch_server import advice, health, reviewing
from leafwatch_server.days import DAY, day_of
from leafwatch_server.store import commands, diagnoses, orchard, pictures, summaries
from leafwatch_server.store.diagnoses import Stored
from leafwatch_server.web.access import Admin, CurrentSite, Reading
from leafwatch_server.web.chart import Chart, Mark, Sample, chart, daily
from leafwatch_server.web.pages.orchard import spray_marks
from leafwatch_server.web.render import Id, PageNumber, Paging, found, page, see

router = APIRouter()

_FRAMES_CHARTED = 200
_MOST_CROP_PIXELS = 2048 * 2048
_FOR_GOOD = {"Cache-Control": "private, max-age=31536000, immutable"}


@router.get("/trees/{tree_id}")
def tree(
    request: Request,
    site: CurrentSite,
    db: Reading,
    tree_id: Id,
    days: Annotated[int | None, Query(ge=0, le=366)] = None,
    number: PageNumber = 1,
) -> Response:
    """`days=0` charts the latest day's frames one by one, which is the default for a new tree."""
    now, paging = time.time(), Paging(number)
    place = found(orchard.find_tree(db, tree_id), "tree")
    node = next(reversed(orchard.nodes_on(db, [tree_id])), None)
    recent = diagnoses.of_tree(db, tree_id, _FRAMES_CHARTED)
    if days is None:
        past = summaries.days_of_tree(db, tree_id, day_of(now) - 29, day_of(now) - 1)
        days = 30 if any(day.frames for day in past) else 0
    marks = spray_marks(db, place.block_id) + [
        Mark(first.at, "model", f"{first.record.model} {first.record.model_id}")
        for first in diagnoses.model_changes(db, tree_id, now - (days or 30) * DAY)
    ]
    frames = diagnoses.of_tree(db, tree_id, paging.limit, paging.offset)
    pictured = list(diagnoses.illustrated(db, {tree_id: recent[0]}).values()) if recent else []
    low = site.settings.alerts.battery_percent
    return page(
        request,
        "tree.html",
        tree=place,
        node=node,
        gap=health.gap(node, now),
        reasons=health.visit_reasons(node, now, low) if node else [],
        beat=node and node.heartbeat and messages.decode(node.heartbeat, Heartbeat),
        asked=[
            (row, type(messages.decode(row.payload, Command).action).__name__)
            for row in (commands.recent(db, node.name) if node else [])
        ],
        latest=recent[0] if recent else None,
        pictured=pictured[0] if pictured else None,
        days=days,
        charts=_charts(db, tree_id, days, recent, marks),
        pictures=pictures.available(db, [one.record.id for one in frames + pictured]),
        **paging.of(frames),
    )


def _charts(
    db: Connection, tree_id: int, days: int, recent: Sequence[Stored], marks: Sequence[Mark]
) -> list[Chart]:
    """Severity, then incidence."""
    now = time.time()
    if days:
        sums = summaries.days_of_tree(db, tree_id, day_of(now) - days + 1, day_of(now))
        return [chart(daily(sums, f), marks) for f in ("severity_percent", "incidence_percent")]
    frames = [frame for frame in reversed(recent) if frame.dated]
    frames = [frame for frame in frames if day_of(frame.at) == day_of(frames[-1].at)]
    if not frames:
        return []
    steps = sorted(later.at - earlier.at for earlier, later in pairwise(frames))
    half = max(steps[len(steps) // 2] if steps else 60, 1) / 2
    series: tuple[list[Sample], list[Sample]] = [], []
    for frame, next_at in zip(frames, [*(frame.at for frame in frames[1:]), now], strict=True):
        said = frame.corrected.diagnosis
        judged = said.healthy_regions + said.diseased_regions
        incidence = 100 * said.diseased_regions / judged if judged else None
        for samples, value in zip(series, (said.severity_percent, incidence), strict=True):
            shown = value if said.status.is_verdict else None
            samples.append(Sample(frame.at - half, frame.at + half, shown))
            if next_at - frame.at > 6 * half:
                samples.append(Sample(frame.at + half, next_at - half, None))
    return [chart(samples, marks) for samples in series]


@router.post("/trees/{tree_id}/node")
def swap(site: CurrentSite, _: Admin, tree_id: Id, name: Annotated[str, Form()]) -> Response:
    with site.database.writing() as db:
        tree = found(orchard.find_tree(db, tree_id), "tree")
        new = found(orchard.find_node(db, name.strip()), "node")
        for old in orchard.nodes_on(db, [tree_id]):
            orchard.retire(db, old.name)
        orchard.place(db, new.name, tree.block, tree.name)
    return see(f"/trees/{tree_id}")


@router.get("/nodes/{name}")
def node(db: Reading, name: str) -> Response:
    return see(f"/trees/{found(orchard.find_node(db, name), 'node').tree_id}")


@router.post("/nodes/{name}/capture")
def capture(site: CurrentSite, _: Admin, name: str) -> Response:
    with site.database.writing() as db:
        tree_id = found(orchard.find_node(db, name), "node").tree_id
        commands.queue(db, name, Capture(), time.time())
    return see(f"/trees/{tree_id}")


@router.post("/nodes/{name}/place")
def move(
    site: CurrentSite,
    _: Admin,
    name: str,
    block: Annotated[str, Form()],
    tree: Annotated[str, Form()],
) -> Response:
    with site.database.writing() as db:
        found(orchard.find_node(db, name), "node")
        return see(f"/trees/{orchard.place(db, name, block, tree)}")


@router.post("/nodes/{name}/retire")
def retire(site: CurrentSite, _: Admin, name: str) -> Response:
    with site.database.writing() as db:
        orchard.retire(db, name)
        return see(f"/trees/{found(orchard.find_node(db, name), 'node').tree_id}")


@router.get("/diagnoses/{record_id}")
def diagnosis(request: Request, site: CurrentSite, db: Reading, record_id: str) -> Response:
    stored = found(diagnoses.find(db, record_id), "diagnosis")
    asked = (
        row for row in commands.recent(db, stored.node, 50) if record_id.encode() in row.payload
    )
    return page(
        request,
        "diagnosis.html",
        stored=stored,
        pictures=pictures.available(db, [record_id]),
        fetch=next(asked, None),
        labels=reviewing.Labels(site, db),
        advice=advice.on(stored.record.model, stored.corrected.diagnosis),
    )


@router.post("/diagnoses/{record_id}/fetch")
def fetch_picture(site: CurrentSite, _: Admin, record_id: str) -> Response:
    with site.database.writing() as db:
        stored = found(diagnoses.find(db, record_id), "diagnosis")
        commands.queue(db, stored.node, SendPicture(record_id), time.time())
    return see(f"/diagnoses/{record_id}")


@router.get("/diagnoses/{record_id}/regions/{index}.jpg")
def region(db: Reading, record_id: str, index: Id) -> Response:
    stored = found(diagnoses.find(db, record_id), "diagnosis")
    exists = index < len(stored.record.diagnosis.regions)
    return _jpeg(reviewing.crop_of(db, stored, index) if exists else None)


@router.get("/diagnoses/{record_id}/{kind}.jpg")
def picture(db: Reading, record_id: str, kind: Literal["crop", "overlay", "full"]) -> Response:
    node = found(diagnoses.find(db, record_id), "diagnosis").node
    if kind != "overlay":
        return _jpeg(pictures.read(db, node, record_id, kind))
    crop, mask = (pictures.read(db, node, record_id, part) for part in ("crop", "mask"))
    with suppress(PhotoError):
        if crop and mask:
            photo, marks = Photo(crop), Photo(mask)
            if photo.box == marks.box and photo.width * photo.height <= _MOST_CROP_PIXELS:
                painted = paint(photo.pixels(), np.ascontiguousarray(marks.pixels()[..., 0]))
                return _jpeg(encode_jpeg(painted))
    return _jpeg(crop)


def _jpeg(content: bytes | None) -> Response:
    return Response(found(content, "picture"), headers=_FOR_GOOD, media_type="image/jpeg")
