"""Read a folder of labelled photos: a folder per class, with or without splits and masks."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from leafwatch.arrays import Pixels
from leafwatch.errors import LeafwatchError
from leafwatch.photos import find_photos
from leafwatch.pipeline.masks import LESION

_SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True)
class LabelledPhoto:
    path: Path
    label: str | None = None
    """The class folder's name; None for a photo that lies loose or under `images`."""
    mask: Path | None = None
    split: str | None = None
    """`train`, `val` or `test`, where the folder is split."""
    group: int = 0
    """Shared by near-duplicates, once `splits.with_groups` has looked for them."""


def read_folder(folder: Path) -> list[LabelledPhoto]:
    """Photos in `[split/]class/`, and their masks in `[split/]masks/[class/]<stem>.png`."""
    if not folder.is_dir():
        raise LeafwatchError(f"{folder} is not a folder")
    found = [(path, path.relative_to(folder).parts[:-1]) for path in find_photos(folder)]
    is_split = any(parents and parents[0].casefold() in _SPLITS for _, parents in found)
    spellings: dict[str, str] = {}
    masks: dict[tuple[str | None, str | None, str], Path] = {}
    photos = []
    for path, parents in found:
        split = _SPLITS.get(parents[0].casefold()) if is_split and parents else None
        if is_split and not split:
            continue
        names = list(parents[is_split:])
        is_mask = any(name.casefold() == "masks" for name in names)
        names = [name for name in names if name.casefold() not in ("masks", "images")]
        label = spellings.setdefault(fold(names[0]), _tidy(names[0])) if names else None
        if is_mask:
            masks[split, label, path.stem] = path
        else:
            photos.append((path, label, split))
    if not photos:
        raise LeafwatchError(f"there are no photos in {folder}")
    return [
        LabelledPhoto(
            path,
            label,
            masks.get((split, label, path.stem)) or masks.get((split, None, path.stem)),
            split,
            group,
        )
        for group, (path, label, split) in enumerate(photos)
    ]


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def fold(label: str) -> str:
    """What two spellings of one class have in common."""
    return _tidy(label).casefold().replace(" ", "_").replace("-", "_")


def labels_of(photos: Iterable[LabelledPhoto]) -> list[str]:
    return sorted({photo.label for photo in photos if photo.label})


def find_healthy(labels: Sequence[str], given: str | None) -> str:
    """The healthy class: the one given, or the one called `healthy` in any letter case."""
    for label in labels:
        if fold(label) == fold(given or "healthy"):
            return label
    problem = f"there is no class {given!r}" if given else "no class is called 'healthy'"
    raise LeafwatchError(
        f"{problem}: name the healthy one with --healthy, from {', '.join(labels)}"
    )


def read_mask(path: Path, size: tuple[int, int]) -> Pixels:
    """A mask as 0 background, 1 leaf, 2 lesion; a black and white one marks lesions alone."""
    try:
        with Image.open(path) as image:
            if image.size != size:
                raise LeafwatchError(
                    f"{path} is {image.width} x {image.height}, its photo {size[0]} x {size[1]}"
                )
            mask = np.asarray(image if image.mode == "P" else image.convert("L"))
    except (OSError, UnidentifiedImageError) as error:
        raise LeafwatchError(f"{path} cannot be read as a mask: {error}") from error
    values = set(np.flatnonzero(np.bincount(mask.ravel())).tolist())
    if values <= {0, 255}:
        return (mask > 0).astype(np.uint8) * np.uint8(LESION)
    if not values <= {0, 1, 2}:
        raise LeafwatchError(
            f"{path} holds the value {max(values)}: a mask is 0 background, 1 leaf, 2 lesion, "
            "or white lesions on black"
        )
    return mask
