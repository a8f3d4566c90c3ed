"""The running collector: one thread takes messages in, and the lock's holder has more duties."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Self, TypeVarTuple

from leafwatch import topics
from leafwatch.errors import LeafwatchError
from leafwatch_server.alerts.announcements import Announcer
from leafwatch_server.alerts.delivery import Courier
from leafwatch_server.alerts.episodes import Episodes
from leafwatch_server.collector import intake
from leafwatch_server.collector.link import Link, Received
from leafwatch_server.fleet.dispatch import Dispatcher
from leafwatch_server.site import Site
from leafwatch_server.store import commands, pictures

log = logging.getLogger(__name__)

_Arguments = TypeVarTuple("_Arguments")

_TICK_SECONDS = 0.5
_MOST_BUSY_SHARE = 0.02
"""A duty that takes long, as in a fleet of thousands, runs less often and leaves time to ingest."""


class Collector:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.leading = False
        shared = site.database.file is None
        everything = topics.up("+", "#")
        self.link = Link(
            site.settings.broker,
            site.folder,
            # A broker would keep dealing messages to the session of a member that is gone.
            client_id=f"_leafwatch-{secrets.token_hex(6) if shared else 'collector'}",
            subscription=f"$share/leafwatch/{everything}" if shared else everything,
            persistent=not shared,
        )
        self._courier = Courier(site)
        self._fleet = Dispatcher(site.database, partial(self.link.publish, qos=0))
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=self.link.run, args=(self._take, self._stop), daemon=True),
            threading.Thread(target=self._compete, daemon=True),
            threading.Thread(target=self._deliver, daemon=True),
        ]

    def __enter__(self) -> Self:
        if self.site.database.file:
            with self.site.database.leadership() as leads:
                if not leads():
                    raise LeafwatchError(f"a collector is already running on {self.site.folder}")
        if cured := intake.read_again(self.site.database):
            log.info("Read %d messages that an earlier release could not", cured)
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join(10)

    @property
    def problem(self) -> str | None:
        """Why messages are not being taken in, if they are not."""
        if not all(thread.is_alive() for thread in self._threads):
            return "part of the collector has stopped: see its log, and restart it"
        return None if self.link.connected_at else f"no broker: {self.link.problem}"

    def _take(self, received: Received) -> None:
        try:
            batches = intake.take(self.site.database, received, self.link.publish)
        except Exception:
            log.exception("A batch was not stored; its nodes will send it again")
            return
        for batch in batches:
            online = {node: None for node, present in batch.presences.items() if present}
            beats = {node: beat for node, (beat, _) in batch.heartbeats.items()}
            for node, beat in (online | beats).items():
                _attempt(self._fleet.heard, node, beat)
            for update in batch.updates:
                _attempt(self._fleet.receive, *update)

    def _compete(self) -> None:
        while not self._stop.is_set():
            try:
                with self.site.database.leadership() as leads:
                    while not leads():
                        if self._stop.wait(_TICK_SECONDS):
                            return
                    self._lead(leads)
            except Exception as error:
                log.error("Lost the database, and with it the lead: %s", error)
            self.leading = False
            self._stop.wait(5)

    def _lead(self, still_leads: Callable[[], bool]) -> None:
        site, link = self.site, self.link
        episodes, announcer = Episodes(site), Announcer(site, link.publish)

        def watch(now: float) -> None:
            since = link.connected_at
            episodes.update(now, now - since if since else 0)
            if since:
                announcer.update(now, since)

        def roll_out(_: float) -> None:
            if link.connected_at:
                self._fleet.tick()

        def prune(now: float) -> None:
            with site.database.writing() as db:
                pictures.prune(db, site.settings.pictures, now)

        periods: dict[Callable[[float], None], float]
        periods = {self._command: 0, roll_out: 0, watch: 1, prune: 600}
        due = dict.fromkeys(periods, 0.0)
        self._courier.redirect(time.time())
        self.leading = True
        while not self._stop.wait(_TICK_SECONDS) and still_leads():
            for duty, period in periods.items():
                if time.monotonic() >= due[duty]:
                    began = time.thread_time()
                    _attempt(duty, time.time())
                    rest = min((time.thread_time() - began) / _MOST_BUSY_SHARE, 60)
                    due[duty] = time.monotonic() + max(period, rest)

    def _command(self, now: float) -> None:
        with self.site.database.reading() as db:
            if not (self.link.connected_at and commands.due(db, now)):
                return
        with self.site.database.writing() as db:
            for command in commands.due(db, now):
                if command.expires_at > now:
                    self.link.publish(topics.down(command.node, topics.COMMAND), command.payload)
            commands.note_sent(db, now)

    def _deliver(self) -> None:
        """Apart from the other duties, since a mail server can take a minute to answer."""
        while not self._stop.wait(2 * _TICK_SECONDS):
            if self.leading:
                _attempt(self._courier.deliver, time.time())


def _attempt(duty: Callable[[*_Arguments], None], *arguments: *_Arguments) -> None:
    try:
        duty(*arguments)
    except Exception:
        log.exception("%s failed", duty.__name__)
