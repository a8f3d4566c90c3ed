"""The dashboard's pages for rollouts. Viewers look, and admins act."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from starlette.datastructures import FormData, UploadFile

from leafwatch.bundle import Bundle, built_in_names
from leafwatch.errors import LeafwatchError
from leafwatch_server.fleet import queries
from leafwatch_server.fleet.listing import listing
from leafwatch_server.fleet.rollout import control, records, waves, wording
from leafwatch_server.fleet.rollout.plan import Choice, Plan, plan
from leafwatch_server.site import Site
from leafwatch_server.web.access import Admin, CurrentSite, Reading
from leafwatch_server.web.render import PageNumber, Paging, WholeForm, page, see

router = APIRouter(prefix="/fleet")


@router.get("")
def overview(request: Request, db: Reading, number: PageNumber = 1) -> Response:
    paging = Paging(number)
    return page(
        request,
        "fleet/overview.html",
        **paging.of(listing(db, paging.limit, paging.offset)),
        blocks=queries.blocks_in_service(db),
        rollouts=records.list_rollouts(db),
        counts=records.stage_counts(db),
        built_in=built_in_names(),
        bundles=records.bundle_names(db),
        wording=wording,
    )


@router.post("/plan")
def preview(request: Request, site: CurrentSite, _: Admin, form: WholeForm) -> Response:
    planned = _plan(site, form)
    with site.database.writing() as db:
        records.add_bundle(db, planned.bundle)
    return page(request, "fleet/plan.html", plan=planned, help=waves.POLICY_HELP, wording=wording)


@router.post("/rollouts")
def start(site: CurrentSite, _: Admin, form: WholeForm) -> Response:
    return see(f"/fleet/rollouts/{control.start(site, _plan(site, form)).id}")


@router.get("/rollouts/{number}")
def status(request: Request, db: Reading, number: int, page_number: PageNumber = 1) -> Response:
    rollout = records.find_rollout(db, number)
    targets = records.targets_of(db, rollout)
    shadow, paging = waves.pooled(targets), Paging(page_number)
    failed_first = sorted(targets, key=lambda target: target.stage not in waves.FAILURES)
    return page(
        request,
        "fleet/rollout.html",
        rollout=rollout,
        situation=wording.situation(rollout, targets),
        **paging.of(failed_first[paging.offset :]),
        stages=Counter(target.stage for target in targets),
        measures=waves.measures(shadow, rollout.policy) if shadow.frames else [],
        wording=wording,
    )


@router.post("/rollouts/{number}/pause")
def pause(site: CurrentSite, _: Admin, number: int) -> Response:
    return see(f"/fleet/rollouts/{control.pause(site, number).id}")


@router.post("/rollouts/{number}/resume")
def resume(
    site: CurrentSite, _: Admin, number: int, anyway: Annotated[bool, Form()] = False
) -> Response:
    return see(f"/fleet/rollouts/{control.resume(site, number, anyway=anyway).id}")


@router.post("/rollouts/{number}/rollback")
def roll_back(site: CurrentSite, _: Admin, number: int) -> Response:
    control.roll_back(site, number)
    return see(f"/fleet/rollouts/{number}")


def _plan(site: Site, form: FormData) -> Plan:
    def texts(field: str) -> list[str]:
        return [value for value in form.getlist(field) if isinstance(value, str)]

    nodes = " ".join(texts("nodes")).replace(",", " ").split()
    choice = Choice("all" in form, texts("block"), nodes)
    settings = {name: value for name in waves.POLICY_HELP for value in texts(name) if value}
    upload, name = form.get("file"), "".join(texts("model"))
    with site.database.reading() as db:
        if isinstance(upload, UploadFile) and upload.filename:
            bundle = Bundle.read(upload.file.read())
        elif name in (*built_in_names(), *records.bundle_names(db)):  # never a path on this machine
            bundle = control.known_bundle(db, name)
        else:
            raise LeafwatchError("Choose a model, or a bundle file")
        return plan(db, bundle, choice, settings)
