"""Write for people: their text stays text in spreadsheets and terminals, and figures read alike."""

from collections.abc import Iterable, Sequence


def spreadsheet_row(cells: Iterable[object]) -> list[object]:
    """The cells, with a quote mark before any text that a spreadsheet would run as a formula."""
    return [
        f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
        for cell in cells
    ]


def printable(text: str) -> str:
    """The text with control characters spelled out, so that it cannot drive a terminal."""
    joiners = "\u200c\u200d"  # part of ordinary spelling in Indic scripts
    return "".join(c if c.isprintable() or c in joiners else ascii(c)[1:-1] for c in text)


def table(rows: Iterable[Sequence[object]]) -> str:
    """Rows of cells as aligned columns; None is shown as a dash."""
    cells = [["-" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def percent(value: float) -> str:
    """A severity or an incidence, no finer than it is known; a trace never reads as none."""
    return "<0.1%" if 0 < value < 0.1 else f"{round(value, 1 if value < 10 else None):g}%"
