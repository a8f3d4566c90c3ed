"""Files on disk: read as people save them, and written so that a power cut spoils none."""

import os
import secrets
import tomllib
from pathlib import Path
from typing import Any


def write_atomically(path: Path, content: bytes, *, private: bool = False) -> None:
    """Replace `path`, synced to disk; a `private` file is readable by its owner alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(draft, flags, 0o600 if private else 0o666), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make the renames and deletions in `folder` survive a power cut."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def read_toml(path: Path) -> dict[str, Any]:
    """A settings file that a person edits. Its `ValueError` says how to mend the file."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("the file is not UTF-8 text: save it again as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        if "twice" in str(error) or "overwrite" in str(error):
            remedy = "A [table] and each key under it may stand only once: merge the two"
        else:
            remedy = (
                'Lines look like key = "text" or key = 1.5, and a comment starts with #. '
                "Retype any curly quotes or no-break spaces that were pasted in"
            )
        raise ValueError(f"{error}. {remedy}") from None
