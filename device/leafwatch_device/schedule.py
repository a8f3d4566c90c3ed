"""When to take a frame."""

import math
from datetime import datetime
from zoneinfo import ZoneInfo

from leafwatch_device.settings import Settings, span

_DAY = 24 * 3600
_LEAST_SUN_DEGREES = 5
"""Lower light is too red and too dim to tell a lesion by."""


class Schedule:
    def __init__(self, settings: Settings) -> None:
        self._settings = given = settings.schedule
        watching = settings.camera.kind == "folder"
        self._interval = given.interval_seconds or (10 if watching else 1800)
        by_day = "06:00-18:00" if given.latitude is None else "daylight"
        self.hours = given.hours or ("always" if watching else by_day)

    def is_low(self, battery_percent: float | None) -> bool:
        return battery_percent is not None and battery_percent < self._settings.low_battery_percent

    def interval_seconds(self, battery_percent: float | None) -> float:
        slowdown = self._settings.low_battery_slowdown if self.is_low(battery_percent) else 1
        return self._interval * slowdown

    def is_open(self, now: float) -> bool:
        given = self._settings
        if self.hours == "always":
            return True
        if self.hours == "daylight":
            assert given.latitude is not None and given.longitude is not None
            return sun_degrees(now, given.latitude, given.longitude) >= _LEAST_SUN_DEGREES
        start, end = span(self.hours)
        local = datetime.fromtimestamp(now, ZoneInfo(given.timezone) if given.timezone else None)
        return start <= local.time() < end if start < end else not end <= local.time() < start

    def seconds_closed(self, now: float) -> int:
        """How long from `now` until frames are taken again, up to a day."""
        return next((wait for wait in range(0, _DAY, 300) if self.is_open(now + wait)), _DAY)


def sun_degrees(now: float, latitude: float, longitude: float) -> float:
    """The sun's height above the horizon, by the almanac's low-precision formulas."""
    days = now / _DAY - 10957.5  # since noon on 1 January 2000
    anomaly = math.radians(357.529 + 0.98560028 * days)
    ecliptic = math.radians(
        280.459 + 0.98564736 * days + 1.915 * math.sin(anomaly) + 0.02 * math.sin(2 * anomaly)
    )
    tilt = math.radians(23.44)
    declination = math.asin(math.sin(tilt) * math.sin(ecliptic))
    ascension = math.atan2(math.cos(tilt) * math.sin(ecliptic), math.cos(ecliptic))
    hour_angle = math.radians(280.46062 + 360.98564737 * days + longitude) - ascension
    north = math.radians(latitude)
    sine = math.sin(north) * math.sin(declination)
    sine += math.cos(north) * math.cos(declination) * math.cos(hour_angle)
    return math.degrees(math.asin(max(-1, min(1, sine))))
