"""Tell photos from the other things that collect in folders."""

import os
from pathlib import Path

_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"}
    | {".heic", ".heif", ".avif"}
)
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN"})


def is_photo(path: Path) -> bool:
    """By name alone: hidden files, such as the `._` twins that macOS makes, are not."""
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")


def find_photos(folder: Path) -> list[Path]:
    """Every photo in and below `folder`, sorted. A folder that cannot be read is an error."""

    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _SYSTEM_FOLDERS)
        found += filter(is_photo, (Path(parent, name) for name in names))
    return sorted(found)
