"""Diagnoses and sprays as flat rows, for CSV files and the API."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import islice
from typing import Self

from leafwatch.diagnosis import Status
from leafwatch.text import spreadsheet_row
from leafwatch_server.store.database import AnyRow
from leafwatch_server.store.diagnoses import Stored


@dataclass(frozen=True)
class DiagnosisRow:
    id: int
    """Rises with the order of arrival."""
    record: str
    time: str
    clock_trusted: bool
    block: str
    tree: str
    node: str
    status: Status
    """The model's answer, as are the fields down to `reason`."""
    label: str | None
    confidence: float | None
    severity_percent: float | None
    incidence_percent: float | None
    reason: str | None
    reviewed_status: Status | None
    reviewed_label: str | None
    model: str
    model_id: str
    source: str | None
    drawn: bool

    @classmethod
    def of(cls, stored: Stored) -> Self:
        record, said = stored.record, stored.record.diagnosis
        reviewed = stored.corrected.diagnosis if stored.reviews else None
        return cls(
            stored.id,
            record.id,
            datetime.fromtimestamp(stored.at).astimezone().isoformat(timespec="seconds"),
            stored.dated,
            stored.block,
            stored.tree,
            stored.node,
            said.status,
            said.label,
            said.confidence,
            said.severity_percent,
            said.incidence_percent,
            said.reason,
            reviewed.status if reviewed else None,
            reviewed.label if reviewed else None,
            record.model,
            record.model_id,
            record.source,
            record.drawn,
        )


@dataclass(frozen=True)
class SprayRow:
    id: int
    day: date
    block: str
    product: str
    note: str
    logged_by: str

    @classmethod
    def of(cls, row: AnyRow) -> Self:
        day = date.fromordinal(row.day)
        return cls(row.id, day, row.block, row.product, row.note, row.logged_by)


def as_csv(header: Sequence[str], rows: Iterable[DiagnosisRow | SprayRow]) -> Iterator[bytes]:
    """In pieces. The byte-order mark tells Excel that this is UTF-8."""
    yield (",".join(header) + "\r\n").encode("utf-8-sig")
    remaining = iter(rows)
    while some := list(islice(remaining, 1000)):
        text = io.StringIO()
        csv.writer(text).writerows(spreadsheet_row(vars(row).values()) for row in some)
        yield text.getvalue().encode()
