"""Settings that the collector has changed, laid over the settings file."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from leafwatch import LeafwatchError, messages
from leafwatch.files import write_atomically
from leafwatch_device.settings import Settings, SettingsError, normalized, parse, read_tables

_FILE_NAME = "remote-settings.json"
_LOCAL_ONLY = {
    "broker": ("tls", "ca", "username", "password"),
    "camera": ("kind", "folder", "device", "drawn"),
    "schedule": (),
    "data": (),
    "sms": (),
}
"""The tables that the collector may change, and the keys in them that it may not."""

log = logging.getLogger(__name__)


class _Override(msgspec.Struct, frozen=True):
    table: str
    key: str
    value: Any
    in_file: Any
    """Once a technician changes this in the file, the file wins again."""


class _Saved(messages.Message, frozen=True, kw_only=True):
    overrides: list[_Override]


@dataclass(frozen=True)
class Configuration:
    tables: dict[str, Any]
    settings: Settings
    overrides: tuple[_Override, ...] = ()

    @classmethod
    def load(cls, path: Path) -> "Configuration":
        try:
            tables = read_tables(path)
            plain = cls(tables, parse(tables))
        except (LeafwatchError, OSError) as error:
            raise SettingsError(f"{path}: {getattr(error, 'strerror', error)}") from None
        saved = plain.settings.state_folder / _FILE_NAME
        try:
            overrides = messages.decode(saved.read_bytes(), _Saved).overrides
            return plain._under(
                [o for o in overrides if plain._in_file(o.table, o.key) == o.in_file]
            )
        except FileNotFoundError:
            pass
        except (LeafwatchError, OSError) as error:
            log.error("%s is ignored: %s", saved, error)
        return plain

    def changed(self, changes: dict[str, Any]) -> "Configuration":
        """With these tables laid over it, unsaved. A null hands a key back to the file."""
        overrides = {(o.table, o.key): o for o in self.overrides}
        for table, values in normalized(changes).items():
            if table not in _LOCAL_ONLY:
                raise SettingsError(f"{table} can be changed only on the node itself")
            if not isinstance(values, dict):
                raise SettingsError(f"{table} is a table of settings, not one value")
            for key, value in values.items():
                if key in _LOCAL_ONLY[table]:
                    raise SettingsError(f"{table}.{key} can be changed only on the node itself")
                overrides[table, key] = _Override(table, key, value, self._in_file(table, key))
        return self._under([o for o in overrides.values() if o.value is not None])

    def save(self) -> None:
        content = messages.encode(_Saved(overrides=list(self.overrides)))
        write_atomically(self.settings.state_folder / _FILE_NAME, content, private=True)

    def _in_file(self, table: str, key: str) -> Any:
        return self.tables.get(table, {}).get(key)

    def _under(self, overrides: list[_Override]) -> "Configuration":
        tables = dict(self.tables)
        for override in overrides:
            tables[override.table] = {
                **tables.get(override.table, {}),
                override.key: override.value,
            }
        return replace(self, settings=parse(tables), overrides=tuple(overrides))
