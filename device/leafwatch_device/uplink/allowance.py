"""The monthly data cap. It holds back pictures and updates, never a diagnosis."""

import time

from leafwatch_device.clock import Clock
from leafwatch_device.storage.notes import Notes

_CROPS_SHARE = 0.8
"""Crops that nobody asked for leave the rest of the cap to requests and updates."""


class Allowance:
    def __init__(self, monthly_mb: float, notes: Notes, clock: Clock) -> None:
        self._cap, self._notes, self._clock = monthly_mb * 1e6, notes, clock

    def spend(self, count: int) -> None:
        # Only the collector's time starts a new month, or a jumping clock would refill the cap.
        if self._clock.booted_at is not None:
            month = time.strftime("%Y-%m", time.gmtime(self._clock.now()))
            if self._notes.month not in ("", month):
                self._notes.month_bytes = 0
            self._notes.month = month
        self._notes.month_bytes += count

    def left(self) -> int:
        return max(0, round(self._cap) - self._notes.month_bytes)

    def allows(self, count: int) -> bool:
        return count <= self.left()

    def allows_crop(self, count: int = 0) -> bool:
        return self._notes.month_bytes + count < self._cap * _CROPS_SHARE
