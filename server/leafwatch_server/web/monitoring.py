"""For monitoring systems: a health check, and metrics in Prometheus's text format."""

import time
from collections.abc import Iterator
from typing import get_args

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from leafwatch_server.store import alerts, diagnoses, rejects, summaries
from leafwatch_server.web.access import LOGGED_IN, Reading

router = APIRouter()

_OF_BLOCKS = {
    "nodes_expected": "Nodes in service",
    "nodes_reporting": "Nodes that are not silent",
    "nodes_seeing": "Nodes that report and have a recent verdict",
    "incidence_percent": "Incidence today; absent when unknown",
    "severity_percent": "Severity today; absent when unknown",
}
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


@router.get("/health", responses={503: {"description": "The broker or the database is away"}})
def health(request: Request, db: Reading) -> Response:
    """Needs no token, and so tells no details."""
    rejects.count(db)
    well = request.app.state.outage() is None
    state = {"status": "ok" if well else "degraded", "database": True, "broker": well}
    return JSONResponse(state, 200 if well else 503)


@router.get("/metrics", dependencies=LOGGED_IN, response_class=PlainTextResponse)
def metrics(request: Request, db: Reading) -> Response:
    blocks, ongoing = summaries.blocks(db, time.time()), alerts.count_open(db)
    connected = request.app.state.outage() is None
    by_kind = {kind: ongoing.get(kind, 0) for kind in get_args(alerts.Kind)}
    lines = [
        *_metric("broker_connected", "Whether this collector takes messages in", int(connected)),
        *_metric(
            "diagnoses_total", "Diagnoses stored with a trusted time", diagnoses.count_dated(db)
        ),
        *_metric("rejected_messages_total", "Messages that could not be read", rejects.count(db)),
        *_metric("notices_failing", "Alerts waiting to be tried again", alerts.count_failing(db)),
        *_metric("alerts_open", "Open alerts", by_kind, "kind"),
    ]
    for field, meaning in _OF_BLOCKS.items():
        known = {b.name: value for b in blocks if (value := getattr(b, field)) is not None}
        lines += _metric(f"block_{field}", meaning, known, "block")
    return PlainTextResponse("\n".join(lines) + "\n", media_type="text/plain; version=0.0.4")


def _metric(
    name: str, meaning: str, values: int | dict[str, int], label: str = ""
) -> Iterator[str]:
    yield f"# HELP leafwatch_{name} {meaning}"
    yield f"# TYPE leafwatch_{name} {'counter' if name.endswith('_total') else 'gauge'}"
    if isinstance(values, dict):
        for key, value in values.items():
            yield f'leafwatch_{name}{{{label}="{key.translate(_ESCAPES)}"}} {value}'
    else:
        yield f"leafwatch_{name} {values}"
