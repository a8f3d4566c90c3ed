"""Work the modem on a thread of its own, so that a silent one never holds up a capture."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from leafwatch_device.clock import TOLERANCE_SECONDS, Clock
from leafwatch_device.gsm.modem import Modem, ModemError
from leafwatch_device.gsm.texts import Owed, is_allowed, owed_texts
from leafwatch_device.settings import Settings
from leafwatch_device.storage.notes import Text
from leafwatch_device.storage.outbox import Outbox

_CHECK_SECONDS = 60
_RETRY_SECONDS = 600
_SIGNAL_SECONDS = 1800
_FAILURES_BEFORE_RESET = 3
_REMEMBERED = 200

log = logging.getLogger(__name__)


class Pager:
    def __init__(self, settings: Settings, modem: Modem, outbox: Outbox, clock: Clock) -> None:
        self._settings, self._modem, self._outbox, self._clock = settings, modem, outbox, clock
        self.signal_percent: float | None = None
        self.problem: str | None = None
        self._job = threading.Thread()
        self._sending: Text | None = None
        self._failures = 0
        self._check_at = self._signal_at = 0.0
        self._retry_at: dict[str, float] = {}
        self._booted_at = clock.now() - clock.uptime()

    @property
    def is_busy(self) -> bool:
        return self._job.is_alive() or self._sending is not None

    def check_soon(self) -> None:
        self._check_at = 0

    def tick(self, *, cut_off: bool) -> None:
        """Start the modem's next job, if it is free. This never waits for it."""
        if self._job.is_alive():
            return
        self._settle()
        self._follow_clock()
        uptime, texts = self._clock.uptime(), self._outbox.notes.texts
        if cut_off and self._settings.sms.numbers and uptime >= self._check_at:
            self._check_at, now = uptime + _CHECK_SECONDS, self._clock.now()
            for owed in owed_texts(self._settings, self._outbox, self._clock):
                is_resting = uptime < self._retry_at.get(owed.number, 0)
                if not is_resting and is_allowed(owed, self._settings, texts, now):
                    # Noted first: if sending browns the board out, it must not text at every boot.
                    self._sending = Text(now, owed.number, owed.label)
                    self._outbox.notes.texts = [*texts, self._sending][-_REMEMBERED:]
                    self._outbox.save_notes()
                    self._start(self._send, owed)
                    return
        if uptime >= self._signal_at:
            self._signal_at = uptime + _SIGNAL_SECONDS
            self._start(self._read_signal)

    def finish(self) -> None:
        """Send what is owed and wait for it, on a board that is about to lose power."""
        self.check_soon()
        while True:
            if self._job.is_alive():
                self._job.join()
            self.tick(cut_off=True)
            if not self.is_busy:
                return

    def _settle(self) -> None:
        if self._sending:
            if self.problem:
                self._outbox.notes.texts.pop()
                self._outbox.save_notes()
                wait = _RETRY_SECONDS * 2 ** min(self._failures - 1, 5)
                self._retry_at[self._sending.number] = self._clock.uptime() + wait
            self._sending = None
            self.check_soon()

    def _follow_clock(self) -> None:
        """Move the times of past texts with a jump of the clock, so that their ages stay true."""
        jump = self._clock.now() - self._clock.uptime() - self._booted_at
        if abs(jump) > TOLERANCE_SECONDS:
            self._booted_at += jump
            notes = self._outbox.notes
            notes.texts = [replace(text, at=text.at + jump) for text in notes.texts]

    def _start(self, job: Callable[..., None], *arguments: object) -> None:
        self._job = threading.Thread(target=job, args=arguments, name="modem", daemon=True)
        self._job.start()

    def _send(self, owed: Owed) -> None:
        try:
            self._modem.send(owed.number, owed.text)
        except ModemError as error:
            self.problem = f"a text could not be sent: {error}"
            log.warning("%s", self.problem)
            self._failures += 1
            if self._failures % _FAILURES_BEFORE_RESET == 0:
                with suppress(ModemError):
                    self._modem.reset()
        else:
            self.problem, self._failures = None, 0
            log.info("texted the grower about %s", owed.label)

    def _read_signal(self) -> None:
        try:
            self.signal_percent = self._modem.reception().signal_percent
        except ModemError:
            self.signal_percent = None
