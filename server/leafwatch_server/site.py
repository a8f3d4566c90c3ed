"""One orchard's server: its data folder, settings and database."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from leafwatch_server.settings import Settings, read_settings
from leafwatch_server.store.database import Database

DATABASE_FILE = "leafwatch.db"


@dataclass(frozen=True)
class Site:
    folder: Path
    settings: Settings
    database: Database

    @classmethod
    def open(cls, folder: Path, settings: Settings | None = None) -> Self:
        """Read the folder's settings, unless given, and bring its database up to date."""
        settings = settings or read_settings(folder)
        if settings.timezone:
            os.environ["TZ"] = settings.timezone
            time.tzset()
        return cls(folder, settings, Database(settings.database or folder / DATABASE_FILE))

    @property
    def models(self) -> Path:
        """The folder of bundles that the photo check offers beside the built-in ones."""
        return self.folder / "models"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.database.close()
