"""Name a model's outputs."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from leafwatch.errors import LeafwatchError
from leafwatch_converter.folders import fold

_LONGEST = 200
_HEADINGS = {"label", "labels", "class", "classes", "name", "names", "class_name", "class_names"}
_USUAL_CHANNELS = {1: ["lesion"], 2: ["background", "lesion"], 3: ["background", "leaf", "lesion"]}


def parse_labels(content: bytes, origin: str | Path) -> list[str]:
    """One class a line, as editors, spreadsheets and Teachable Machine save them."""
    try:
        lines = content.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise LeafwatchError(f"{origin} is not UTF-8 text: save it as UTF-8") from None
    cells = [line.strip().strip(",;").strip().strip('"').strip() for line in lines]
    names = [cell for cell in cells if cell and not cell.startswith("#")]
    if names and fold(names[0]) in _HEADINGS:
        del names[0]
    numbered = [re.fullmatch(r"(\d+)[\s,;:.]+(.+)", name) for name in names]
    by_number = {int(match[1]): match[2] for match in numbered if match}
    if sorted(by_number) in ([*range(len(names))], [*range(1, len(names) + 1)]):
        return [by_number[number] for number in sorted(by_number)]
    return names


def stated_labels(
    given: Sequence[str] | str | Path | None, own: Sequence[str] | None
) -> tuple[list[str], str] | None:
    """The user's labels, or else the model's own, and where they came from."""
    if given is None:
        return (list(own), "the model's metadata") if own else None
    if isinstance(given, str | Path):
        names, origin = parse_labels(Path(given).read_bytes(), given), str(given)
    else:
        names, origin = list(given), "the list of labels"
    ours, theirs = list(map(fold, names)), list(map(fold, own or ()))
    if own and ours != theirs and sorted(ours) == sorted(theirs):
        raise LeafwatchError(
            f"{origin} has the classes in another order than the model ({', '.join(own)}): "
            "reorder it, or drop --labels"
        )
    return names, origin


def checked_labels(names: Sequence[str], origin: str, count: int, what: str) -> tuple[str, ...]:
    """`what` says of what the model has `count`."""
    if len(names) != count:
        shown = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
        raise LeafwatchError(
            f"wrong label count: the model has {count} {what}, but {origin} names {len(names)} "
            f"({shown}). Give --labels a file with one class a line, in the model's order"
        )
    for name, times in Counter(map(fold, names)).items():
        if times > 1:
            raise LeafwatchError(f"{origin} names the class {name!r} {times} times")
        if not 0 < len(name) <= _LONGEST:
            raise LeafwatchError(f"{origin}: a class's name must have 1 to {_LONGEST} characters")
    return tuple(unicodedata.normalize("NFC", name) for name in names)


def mask_channels(named: tuple[Sequence[str], str] | None, count: int) -> tuple[int, int | None]:
    """Which of a segmenter's channels mark lesions and, if any, the leaf."""
    if named is None and count not in _USUAL_CHANNELS:
        raise LeafwatchError(
            f"the segmenter has {count} channels: name them with --labels, one of them 'lesion'"
        )
    labels = checked_labels(*named, count, "mask channels") if named else _USUAL_CHANNELS[count]
    names = [fold(label) for label in labels]
    leaf = next((n for n, name in enumerate(names) if name in ("leaf", "fruit", "healthy")), None)
    rest = [n for n, name in enumerate(names) if n != leaf and name.strip("_") != "background"]
    if "lesion" not in names and len(rest) != 1:
        raise LeafwatchError(
            f"call one of the segmenter's channels 'lesion': they are {', '.join(labels)}"
        )
    return names.index("lesion") if "lesion" in names else rest[0], leaf
