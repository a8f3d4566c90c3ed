"""Decide which texts the node owes the grower."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from string import Template

from msgspec.structs import replace

from leafwatch.confirmation import confirmed
from leafwatch.diagnosis import Status
from leafwatch_device.clock import Clock
from leafwatch_device.settings import Settings
from leafwatch_device.storage.notes import Text
from leafwatch_device.storage.outbox import Entry, Outbox

_MOST_RECORDS = 1000


@dataclass(frozen=True)
class Owed:
    number: str
    label: str
    text: str


def owed_texts(settings: Settings, outbox: Outbox, clock: Clock) -> list[Owed]:
    """One per number and confirmed disease that the collector, long out of reach, has not heard."""
    sms, now = settings.sms, clock.now()

    def taken_at(entry: Entry) -> float:
        """Within this boot an age is exact, whatever the clock says."""
        this_boot = entry.boot == clock.boot
        return now - (clock.uptime() - entry.uptime) if this_boot else entry.record.taken_at

    oldest = next(outbox.waiting(), None)
    if oldest is None or abs(now - taken_at(oldest)) < sms.after_hours * 3600:
        return []
    entries = list(islice(outbox.recent(), _MOST_RECORDS))
    unsent = [r for e in entries if not e.receipted for r in e.record.diagnosis.regions]
    unheard = {region.label for region in unsent if region.status is Status.DISEASED}
    records = [
        (settings.name, replace(e.record, taken_at=taken_at(e), clock="good")) for e in entries
    ]
    owed = []
    for found in confirmed(records, now):
        disease = sms.diseases.get(found.label, found.label.replace("_", " "))
        text = Template(sms.template).substitute(
            node=settings.name, disease=disease, captures=found.captures
        )
        for number in dict.fromkeys(re.sub("[ -]", "", number) for number in sms.numbers):
            if found.label in unheard:
                owed.append(Owed(number, found.label, text))
    return owed


def is_allowed(owed: Owed, settings: Settings, sent: Sequence[Text], now: float) -> bool:
    """The rate limits. A text that seems to lie in the future was sent before a clock jump."""
    sms = settings.sms
    ages = [(abs(now - text.at) / 3600, text.label) for text in sent if text.number == owed.number]
    return sum(hours < 24 for hours, _ in ages) < sms.most_per_day and not any(
        hours < sms.repeat_hours and label == owed.label for hours, label in ages
    )
