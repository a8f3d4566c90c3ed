"""The `--data` option that the server's and the fleet's commands share."""

import os
from argparse import ArgumentParser
from pathlib import Path

from leafwatch.errors import LeafwatchError
from leafwatch_server.settings import FILE_NAME


def add_data_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data", type=_own_folder, required=True, metavar="DIR", help="the collector's data folder"
    )


def _own_folder(text: str) -> Path:
    """Root's private files in another user's folder would lock that user's broker out of them."""
    settings = Path(text, FILE_NAME)
    if os.geteuid() == 0 and settings.exists() and settings.stat().st_uid != 0:
        raise LeafwatchError(
            f"{text} belongs to {settings.owner()}, who could not read what root writes there: "
            f"run this with `sudo -u {settings.owner()}`"
        )
    return Path(text)
