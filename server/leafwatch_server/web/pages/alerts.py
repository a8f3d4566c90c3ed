"""The list of alerts, and what people do about them."""

import time
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from leafwatch_server.store import alerts
from leafwatch_server.web import api
from leafwatch_server.web.access import Admin, CurrentSite, Reading
from leafwatch_server.web.render import Id, PageNumber, Paging, page, see

router = APIRouter()


@router.get("/alerts")
def alert_list(
    request: Request, site: CurrentSite, db: Reading, number: PageNumber = 1
) -> Response:
    paging = Paging(number)
    return page(
        request,
        "alerts.html",
        ended=alerts.ended(db, 20),
        for_sprayer={alert.id for alert in alerts.for_sprayer(db, time.time())},
        failing=alerts.count_failing(db),
        notifying=bool(site.settings.alerts.notify),
        **paging.of(alerts.ongoing(db, time.time(), paging.limit, paging.offset)),
    )


@router.post("/alerts/{alert_id}/snooze")
def snooze(
    site: CurrentSite,
    person: Admin,
    alert_id: Id,
    hours: Annotated[float, Form(gt=0, le=api.MOST_SNOOZE_HOURS)],
) -> Response:
    api.snooze_alert(site, person, alert_id, hours)
    return see("/alerts")


@router.post("/alerts/{alert_id}/{action}")
def act(
    site: CurrentSite,
    person: Admin,
    alert_id: Id,
    action: Literal["acknowledge", "confirm", "withdraw"],
) -> Response:
    api.answer_alert(site, person, alert_id, action)
    return see("/alerts")
