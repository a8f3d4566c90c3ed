"""Time on a board without a clock battery: the wall clock may jump, but uptime never does."""

import ctypes
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec

from leafwatch.messages import Record

TOLERANCE_SECONDS = 120
_TIME_ERROR = 5  # adjtimex's answer while NTP does not hold the clock


@dataclass(frozen=True)
class Moment:
    wall: float
    boot: str
    uptime: float
    trusted: bool
    """Whether NTP or a clock battery vouches for `wall`."""


class Clock:
    def __init__(self, *, battery_backed: bool = False) -> None:
        self.boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        self.booted_at: float | None = None
        """When this boot began by the collector's clock, once the collector has been heard."""
        self._battery_backed = battery_backed
        self._adjtimex = ctypes.CDLL(None).adjtimex

    def wall(self) -> float:
        return time.time()

    def uptime(self) -> float:
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    def is_trusted(self) -> bool:
        # A zeroed struct timex asks for the state and changes nothing.
        state = self._adjtimex(ctypes.create_string_buffer(512))
        return self._battery_backed or 0 <= state < _TIME_ERROR

    def is_known(self) -> bool:
        """Whether `now` can be relied on."""
        return self.booted_at is not None or self.is_trusted()

    def now(self) -> float:
        """The best guess at the true time."""
        return self.wall() if self.booted_at is None else self.booted_at + self.uptime()

    def error_seconds(self) -> float:
        """How far the wall clock is known to be ahead."""
        return self.wall() - self.now()

    def moment(self) -> Moment:
        return Moment(self.wall(), self.boot, self.uptime(), self.is_trusted())


def repaired(record: Record, true_time: float) -> Record:
    """The record, once its boot's start and its own uptime have given its true time."""
    if abs(true_time - record.taken_at) <= TOLERANCE_SECONDS:
        return msgspec.structs.replace(record, clock="good")
    return msgspec.structs.replace(record, taken_at=round(max(0, true_time), 2), clock="repaired")
