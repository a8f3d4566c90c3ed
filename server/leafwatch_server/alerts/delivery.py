"""Deliver alerts through Apprise, at least once: a notice is deleted only after it has gone."""

import hashlib
import logging
from collections.abc import Sequence

from leafwatch.diagnosis import Status
from leafwatch.errors import LeafwatchError
from leafwatch.text import printable
from leafwatch_server.settings import plain
from leafwatch_server.site import Site
from leafwatch_server.store import alerts
from leafwatch_server.store.database import AnyRow

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 5, 900
_MOST_SINGLY = 5
_MOST_AT_ONCE = 5000


def target_of(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()[:16]


def headline(alert: AnyRow) -> str:
    if alert.kind == "disease":
        disease = "disease" if alert.subject == Status.DISEASED else plain(alert.subject)
        return f"{disease.capitalize()} in {alert.block}"
    fault = "is silent" if alert.kind == "silent" else "has a low battery"
    return f"{alert.subject} in {alert.block} {fault}"


class Courier:
    def __init__(self, site: Site) -> None:
        self._database, self._address = site.database, site.settings.web.address.rstrip("/")
        self._services = {}
        for number, url in enumerate(site.settings.alerts.notify, 1):
            from apprise import Apprise  # slow, so not for those who never use it

            service = self._services[target_of(url)] = Apprise()
            if not service.add(url):
                raise LeafwatchError(f"alerts.notify: Apprise cannot use URL number {number}")

    def redirect(self, now: float) -> None:
        with self._database.writing() as db:
            alerts.redirect_notices(db, list(self._services), now)

    def test(self) -> list[bool]:
        """Send a trial notice to each URL, and say which took it."""
        text = "Alerts will arrive this way."
        return [self._send(target, "A test", text) for target in self._services]

    def deliver(self, now: float) -> None:
        for target in self._services:
            with self._database.reading() as db:
                due = alerts.notices_due(db, target, now)[:_MOST_AT_ONCE]
            diseases = [[alert] for alert in due if alert.kind == "disease"]
            faults = [alert for alert in due if alert.kind != "disease"]
            # A mast that fails silences every node; that is one message, not hundreds.
            notices = diseases + ([faults] if faults[_MOST_SINGLY:] else [[one] for one in faults])
            for notice in notices:
                ids = [alert.id for alert in notice]
                sent = self._send(target, *_wording(notice))
                with self._database.writing() as db:
                    if sent:
                        alerts.note_delivered(db, target, ids)
                    else:
                        wait = _FIRST_RETRY_SECONDS * 2 ** min(notice[0].failures, 10)
                        alerts.note_failed(db, target, ids, now + min(wait, _LONGEST_RETRY_SECONDS))
                if not sent:
                    log.warning("An alert could not be delivered; it will be tried again")
                    break

    def _send(self, target: str, title: str, body: str) -> bool:
        link = f" {self._address}/alerts" if self._address else ""
        return bool(
            self._services[target].notify(
                title=f"Leafwatch: {printable(title)}",
                body=printable(body) + link,
                notify_type="warning",
                body_format="text",  # so that services which take HTML escape it
            )
        )


def _wording(notice: Sequence[AnyRow]) -> tuple[str, str]:
    if len(notice) == 1:
        alert = notice[0]
        return headline(alert), alert.summary + (
            " This has since ended." if alert.closed_at else ""
        )
    listed = "; ".join(map(headline, notice[:_MOST_SINGLY]))
    return f"{len(notice)} node alerts", f"{listed}; and {len(notice) - _MOST_SINGLY} more."
