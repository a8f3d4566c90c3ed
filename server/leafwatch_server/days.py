"""The orchard's calendar: days are local, and numbered as `date.toordinal` numbers them."""

from datetime import date, datetime

HOUR = 3600
DAY = 24 * HOUR


def day_of(seconds: float) -> int:
    return date.fromtimestamp(seconds).toordinal()


def start_of(day: int) -> float:
    return datetime.fromordinal(day).timestamp()


def span(seconds: float) -> str:
    """A length of time in its one most telling unit."""
    for unit, length, least in (("days", DAY, 2), ("h", HOUR, 1), ("min", 60, 1)):
        if seconds >= least * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
