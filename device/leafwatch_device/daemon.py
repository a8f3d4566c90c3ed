"""The node's main loop, which ties its parts together on one thread."""

import logging
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from leafwatch import __version__, messages, topics
from leafwatch.messages import Heartbeat, MessageError, Presence, Receipt
from leafwatch.pipeline.quality import Fault
from leafwatch.watchdog import notify
from leafwatch_device.board import Board
from leafwatch_device.clock import Clock
from leafwatch_device.gsm.modem import Modem, ModemManager
from leafwatch_device.gsm.pager import Pager
from leafwatch_device.lookout import Lookout
from leafwatch_device.orders import Orders, Trial
from leafwatch_device.overrides import Configuration
from leafwatch_device.schedule import Schedule
from leafwatch_device.storage.card import Card, free_mb
from leafwatch_device.storage.database import CardFull
from leafwatch_device.updates import Frame, Updater
from leafwatch_device.uplink.allowance import Allowance
from leafwatch_device.uplink.courier import Courier
from leafwatch_device.uplink.link import Connected, Link, Received

_LONGEST_SLEEP_SECONDS = 30
_LINGER_SECONDS = 1
"""How long `--once` stays for commands after the collector's last word."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    clock: Clock
    board: Board = field(default_factory=Board)
    modem: Modem = field(default_factory=ModemManager)


def run(configuration: Configuration, hardware: Hardware, *, once: bool = False) -> bool:
    """Run until interrupted, or with `once` for one cycle; False if that cycle's capture failed.

    A change of settings builds every part anew, and so does its reversal.
    """
    trial = reverted = None
    captured, is_first = True, True
    while True:
        with ExitStack() as stack:
            node = Node(stack, configuration, hardware, trial=trial, once=once)
            notify("READY=1")
            following = node.run(capture=is_first or not once, reverted=reverted)
            captured &= node.lookout.problem is None
        reverted, is_first = None, False
        if trial and node.trial is None:
            configuration = trial.configuration
        elif trial:
            log.warning("the new settings cut the link, and are reverted")
            reverted = trial.command
        if not (following or reverted):
            return captured
        trial = following


class Node:
    def __init__(
        self,
        stack: ExitStack,
        configuration: Configuration,
        hardware: Hardware,
        *,
        trial: Trial | None,
        once: bool,
    ) -> None:
        """The parts are closed with `stack`."""
        configuration = trial.configuration if trial else configuration
        self.settings = settings = configuration.settings
        self.clock = clock = hardware.clock
        self.board, self.trial, self._once = hardware.board, trial, once
        self.card = card = stack.enter_context(
            closing(Card(settings.state_folder, settings.data.stored_pictures_mb))
        )
        clock.booted_at = clock.booted_at or card.outbox.booted_at(clock.boot)
        self.allowance = Allowance(settings.data.monthly_mb, card.notes, clock)
        self.link = link = Link(settings, clock)
        stack.callback(lambda: self.allowance.spend(link.take_spent_bytes()))
        stack.callback(link.close)
        self.updater = Updater(
            folder=card.folder / "models",
            node=settings.name,
            public_key=settings.updates.public_key,
            model=settings.model,
            publish=partial(link.publish, qos=0),
            allowance=self.allowance.left,
            recent_frames=self._recent_frames,
        )
        stack.callback(self.updater.close)
        self.lookout = Lookout(settings, card, self.updater, self.allowance, clock)
        stack.callback(self.lookout.close)
        self.courier = Courier(settings, link, card, self.allowance, clock)
        self.orders = Orders(configuration, card, self.lookout, self.allowance, link.publish)
        self.pager = Pager(settings, hardware.modem, card.outbox, clock)
        self.schedule = Schedule(settings)
        self._capture_at = self._heartbeat_at = self._heard_at = clock.uptime()
        self._commands: list[bytes] = []
        self._reported: object = None
        self._reported_backlog = 0
        self._logged: list[str] = []
        self._card_problem: str | None = None
        self._is_clock_suspect = self._awaits_time = False

    def run(self, *, capture: bool, reverted: str | None) -> Trial | None:
        """Work until new settings are to be tried, a trial has failed, or `once` is done."""
        self.pager.tick(cut_off=False)
        if self._once and capture and not self._capture_once():
            self._awaits_time = not self.clock.is_known()
            if not (self._awaits_time or self.card.outbox.has_backlog()):
                return None
        self.link.start()
        began = self._heard_at = self.clock.uptime()
        try:
            while not self._is_over(began):
                event = self.link.next_event(self._sleep_seconds())
                while event:
                    if isinstance(event, Connected) and reverted:
                        self.orders.repeat_answer(reverted)
                    if following := self._handle(event):
                        return following
                    event = self.link.next_event(0)
                self._work()
        except KeyboardInterrupt:
            notify("STOPPING=1")
            self._announce(online=False)
            raise
        if self._once and not self.trial:
            self._finish_once()
        return None

    def _work(self) -> None:
        self.updater.tick()
        self.lookout.follow_updates()
        self.allowance.spend(self.link.take_spent_bytes())
        if self._awaits_time and self.clock.is_known():
            self._awaits_time = False
            self._capture_once()
        self._beat()
        self.courier.send()
        if not (self._once or self.trial) and self.clock.uptime() >= self._capture_at:
            self._capture()
            self.courier.send()
        self.pager.tick(cut_off=self.courier.is_cut_off and not self._once)
        if self.link.is_alive:
            notify("WATCHDOG=1")

    def _handle(self, event: Connected | Received) -> Trial | None:
        if isinstance(event, Connected):
            self._announce(online=True)
            self._reported = None
            self.courier.on_connect()
            self.updater.connected()
            return None
        self._heard_at = event.uptime
        if event.kind == topics.RECEIPT:
            self._take_receipt(event)
        elif event.kind == topics.COMMAND:
            self._commands.append(event.payload)
        elif event.kind.startswith("update/"):
            self.updater.receive(event.kind, event.payload)
        while self._commands and not self.trial:  # they wait until a trial has succeeded
            if following := self.orders.obey(self._commands.pop(0)):
                return following
        return None

    def _take_receipt(self, event: Received) -> None:
        was_cut_off = self.courier.is_cut_off
        try:
            self.courier.on_receipt(messages.decode(event.payload, Receipt), event.uptime)
        except MessageError as error:
            log.warning("an unreadable receipt is ignored: %s", error)
        if was_cut_off and not self.courier.is_cut_off:
            self._reported = None  # the collector was away, and may have missed the heartbeat
        if self.trial and self.courier.has_answer:
            self.orders.keep(self.trial)
            self.trial = None

    def _capture(self) -> None:
        began, interval = self.clock.uptime(), self._interval()
        # A clock that puts the daytime in the dark cannot say when to look.
        unguided = self._is_clock_suspect and not self.clock.is_known()
        if not (unguided or self.schedule.is_open(self.clock.now())):
            self._capture_at = began + min(interval, 60)
        elif not self._look() or self.lookout.is_live:
            self._capture_at = began + interval

    def _look(self) -> bool:
        try:
            record, self._card_problem = self.lookout.look(), None
        except CardFull as error:
            record, self._card_problem = None, str(error)
        if record:
            self._is_clock_suspect |= Fault.DARK.is_named_in(record.diagnosis.reason)
            self.pager.check_soon()
        return record is not None

    def _interval(self) -> float:
        return self.schedule.interval_seconds(self.board.battery_percent())

    def _sleep_seconds(self) -> float:
        times = [self.courier.due]
        if not (self._once or self.trial):
            times.append(self._capture_at)
        if self.link.is_up:
            times.append(self._heartbeat_at)
        is_waiting = self._once or self.trial or self.updater.busy or self.pager.is_busy
        longest = 0.5 if is_waiting else _LONGEST_SLEEP_SECONDS
        return min(longest, min(times) - self.clock.uptime())

    def _is_over(self, began: float) -> bool:
        now, patience = self.clock.uptime(), self.settings.broker.patience_seconds
        if self.trial:
            return now - began > patience
        is_done = self.courier.has_answer and self.courier.is_idle and not self.updater.busy
        return self._once and now - self._heard_at > (_LINGER_SECONDS if is_done else patience)

    def _capture_once(self) -> bool:
        """False if it is not the time for one."""
        if not self.schedule.is_open(self.clock.now()):
            log.info("no capture now: schedule.hours is %s", self.schedule.hours)
            return False
        since = abs(self.clock.wall() - self.card.notes.captured_at)
        if self.schedule.is_low(self.board.battery_percent()) and since < 0.9 * self._interval():
            log.info("no capture now: the battery is low")
            return False
        while self._look() and not self.lookout.is_live:
            pass
        return True

    def _finish_once(self) -> None:
        if backlog := self.card.outbox.backlog():
            log.warning("the collector was not reached: %d records wait for the next run", backlog)
            self.pager.finish()

    def _announce(self, *, online: bool) -> None:
        self.link.publish(topics.PRESENCE, messages.encode(Presence(online=online)), retain=True)

    def _beat(self) -> None:
        """On time, and at once when the model or the problems change or a backlog has drained."""
        problems, manifest = self._problems(), self.lookout.model.manifest
        notes, uptime = self.card.notes, self.clock.uptime()
        report = (self.lookout.model.bundle.id, problems)
        has_drained = self._reported_backlog > 1 and not self.card.outbox.has_backlog()
        is_due = has_drained or report != self._reported or uptime >= self._heartbeat_at
        if not (is_due and self.link.is_up):
            return
        self._reported_backlog = self.card.outbox.backlog()
        wait = self.settings.broker.heartbeat_seconds
        self._reported, self._heartbeat_at = report, uptime + wait
        if self._once:
            interval = self._interval()
            asleep = interval + self.schedule.seconds_closed(self.clock.now() + interval)
            wait = max(wait, round(asleep))
        heartbeat = Heartbeat(
            software=__version__,
            model=manifest.name,
            model_id=self.lookout.model.bundle.id,
            crop=manifest.crop,
            hardware_id=self.board.hardware_id(),
            boot_id=self.clock.boot,
            uptime_seconds=round(uptime),
            next_heartbeat_seconds=wait,
            temperature_celsius=self.board.temperature_celsius(),
            battery_percent=self.board.battery_percent(),
            signal_percent=self.pager.signal_percent,
            disk_free_mb=free_mb(self.card.folder),
            backlog=self._reported_backlog,
            dropped_records=notes.dropped_records,
            dropped_pictures=notes.dropped_pictures,
            month_kb=notes.month_bytes // 1000,
            problems=problems,
        )
        self.link.publish(topics.HEARTBEAT, messages.encode(heartbeat))
        self.card.outbox.save_notes()

    def _problems(self) -> list[str]:
        found = [self.lookout.problem, self._card_problem, self.pager.problem]
        problems = [*filter(None, found), *self.card.problems()]
        for problem in set(problems) - set(self._logged):
            log.error("%s", problem)
        self._logged = problems
        return problems

    def _recent_frames(self, count: int) -> Iterable[Frame]:
        camera = self.settings.camera
        for content in islice(self.card.pictures.recent_frames(), count):
            yield Frame(content, camera.leaves_across, camera.ignore)
