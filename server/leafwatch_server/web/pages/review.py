"""Confirming and correcting labels."""

import re
import tempfile
import zipfile
from collections.abc import Iterator

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from leafwatch.errors import LeafwatchError
from leafwatch_server import reviewing
from leafwatch_server.store import pictures, reviews
from leafwatch_server.web.access import Admin, CurrentSite, Reading
from leafwatch_server.web.render import PageNumber, Paging, WholeForm, attachment, page, see

router = APIRouter()

_REGION = re.compile(r"([0-9a-f]{32})-([0-9]{1,5})")


@router.get("/review")
def queue(request: Request, site: CurrentSite, db: Reading, number: PageNumber = 1) -> Response:
    paging = Paging(number)
    waiting = reviews.waiting(db, paging.limit, paging.offset)
    return page(
        request,
        "review.html",
        labels=reviewing.Labels(site, db),
        done=reviews.count(db),
        pictures=pictures.available(db, [stored.record.id for stored in waiting]),
        **paging.of(waiting),
    )


@router.post("/review")
def save(site: CurrentSite, person: Admin, form: WholeForm) -> Response:
    """A region's own button saves it alone; the bar saves those ticked, perhaps as one label."""
    chosen = form.getlist("only") or form.getlist("ticked")
    regions = [match for key in chosen if (match := _REGION.fullmatch(str(key)))]
    if not regions:
        raise LeafwatchError("nothing was ticked: go back and tick the pictures to save")
    common = "" if "only" in form else str(form.get("all", "")).strip()
    answers = [(m[1], int(m[2]), common or str(form.get(f"label-{m[0]}", ""))) for m in regions]
    reviewing.answer(site, answers, person.name)
    return see(f"/diagnoses/{regions[0][1]}" if "single" in form else "/review")


@router.get("/review/corrections.zip")
def export(site: CurrentSite, crop: str = "") -> Response:
    def pieces() -> Iterator[bytes]:
        with tempfile.TemporaryFile() as file:
            with zipfile.ZipFile(file, "w") as archive, site.database.reading() as db:
                for name, content in reviewing.training_files(db, crop):
                    archive.writestr(name, content)
            file.seek(0)
            yield from iter(lambda: file.read(2**18), b"")

    return StreamingResponse(pieces(), 200, attachment("corrections.zip"), "application/zip")
