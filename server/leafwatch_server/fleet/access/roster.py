"""Read the nodes to enrol from a CSV file, as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from leafwatch.errors import LeafwatchError
from leafwatch.topics import check_node_name
from leafwatch_server.settings import plain
from leafwatch_server.store.orchard import MAX_NAME

MAX_BYTES = 2 * 2**20
MAX_NODES = 10_000
_MOST_PROBLEMS = 20

_HEADINGS = {
    "node": ("node", "node name", "node id", "name"),
    "block": ("block", "block name", "block id"),
    "tree": ("tree", "tree name", "tree id", "tree no", "tree number"),
    "crop": ("crop",),
    "position": ("position", "gps", "location", "coordinates"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long", "lng"),
}
_COLUMNS = {heading: column for column, headings in _HEADINGS.items() for heading in headings}
_DEGREES = r"([-+]?\d{1,3}(?:%s\d+)?) ?°? ?([%s])?"
_PAIRS = [
    re.compile(rf"\(?{_DEGREES % (point, 'NS')}(?:{between}){_DEGREES % (point, 'EW')}\)?", re.I)
    for point, between in ((r"\.", " ?[,;/] ?| "), (",", " ?[;/] ?|,? "))
]


@dataclass(frozen=True)
class Entry:
    node: str
    block: str
    tree: str
    crop: str = ""
    position: tuple[float, float] | None = None
    """Latitude and longitude."""


def entry(cells: Mapping[str, str], needed: Sequence[str] = ("node", "block")) -> Entry:
    """A checked entry from text by column."""
    text = {column: " ".join(cells.get(column, "").split()) for column in _HEADINGS}
    for column in needed:
        if not text[column]:
            raise LeafwatchError(f"the {column} is missing")
    for column in ("block", "tree", "crop"):
        if len(text[column]) > MAX_NAME or re.search(r"[\x00-\x1f]", text[column]):
            raise LeafwatchError(f"the {column} must be plain text of up to {MAX_NAME} characters")
    position = text["position"]
    if text["latitude"] or text["longitude"]:
        position = f"{text['latitude']}; {text['longitude']}"
    node = check_node_name(text["node"])
    return Entry(node, text["block"], text["tree"], text["crop"], _position(position))


def read_roster(path: Path) -> list[Entry]:
    """Every row, or an error that names each bad one."""
    entries: list[Entry] = []
    lines: dict[str, int] = {}
    problems = []
    rows = _rows(path)
    _, heading = next(rows)
    columns = [_column(cell) for cell in heading]
    _check_columns(path, columns)
    width = max(index for index, cell in enumerate(heading) if cell.strip()) + 1
    for line, row in rows:
        try:
            if any(cell.strip() for cell in row[width:]):
                raise LeafwatchError(
                    "it has more cells than the header: put quotes round a cell that holds a comma"
                )
            if {"tree", "crop"} & set(columns[len(row) :]):
                raise LeafwatchError(f"it has only {len(row)} of the header's {width} cells")
            found = entry(dict(zip(columns, row, strict=False)))
            # The nodes' files may land on a card whose names ignore letter case.
            if (first := lines.setdefault(found.node.lower(), line)) != line:
                raise LeafwatchError(f"the node {found.node} is already on line {first}")
            entries.append(found)
        except LeafwatchError as error:
            problems.append(f"line {line}: {error}")
    if problems:
        shown = problems[:_MOST_PROBLEMS]
        if more := len(problems) - len(shown):
            shown.append(f"and {more} more")
        raise LeafwatchError(
            "\n  ".join([f"{path} has bad rows, so no node was enrolled:", *shown])
        )
    if not 0 < len(entries) <= MAX_NODES:
        raise LeafwatchError(f"{path} lists {len(entries)} nodes: it may have 1 to {MAX_NODES}")
    return entries


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The header and then the rows that hold data, each with its line number."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise LeafwatchError(f"{path} is larger than {MAX_BYTES >> 20} MB: split it")
    try:
        lines = io.StringIO(content.decode("utf-8-sig"), newline="").readlines()
    except UnicodeDecodeError:
        raise LeafwatchError(f'{path} is not UTF-8 text: save it as "CSV UTF-8"') from None
    start, delimiter = _find_header(path, lines)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    heading: list[str] = []
    line = start + 1
    try:
        for row in reader:
            if any(cell.strip() for cell in row) and row != heading and not row[0].startswith("# "):
                yield line, row
                heading = heading or row
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise LeafwatchError(f"{path}, line {line}: check its quote marks ({error})") from error


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            columns = {_column(cell) for cell in line.split(delimiter)}
            if {"node", "block"} <= columns and not line.startswith("# "):
                return number, delimiter
    raise LeafwatchError(f"{path} has no header row such as: node,block,tree,crop,position")


def _column(heading: str) -> str:
    """The column that a heading such as `Tree No.` or `Latitude (°N)` names, if any."""
    return _COLUMNS.get(plain(re.sub(r"\(.*\)|[\".:*#]", " ", heading)), "")


def _check_columns(path: Path, columns: list[str]) -> None:
    if twice := [column for column in _HEADINGS if columns.count(column) > 1]:
        raise LeafwatchError(f"{path} has two columns for the {twice[0]}: remove one")
    if ("latitude" in columns) != ("longitude" in columns):
        raise LeafwatchError(f"{path} needs both a latitude and a longitude column, or neither")


def _position(text: str) -> tuple[float, float] | None:
    if not text:
        return None
    for pattern in _PAIRS:
        if match := pattern.fullmatch(text.replace("\u2212", "-")):
            north, east = (
                -abs(degrees) if (side or "").upper() in ("S", "W") else degrees
                for number, side in (match.group(1, 2), match.group(3, 4))
                for degrees in [float(number.replace(",", "."))]
            )
            # "16,99" is one number to a spreadsheet with decimal commas.
            if abs(north) <= 90 and abs(east) <= 180 and not re.fullmatch(r"-?\d+,\d+", text):
                return north, east
    raise LeafwatchError(
        f"the position {text!r} is not a latitude and a longitude in degrees, such as 16.99 73.31"
    )
