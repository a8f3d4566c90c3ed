"""The server's settings file, `server.toml`."""

from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, Struct

from leafwatch.confirmation import Rule
from leafwatch.errors import LeafwatchError
from leafwatch.files import read_toml, write_atomically

FILE_NAME = "server.toml"

Port = Annotated[int, Meta(ge=1, le=65535)]
Percent = Annotated[float, Meta(ge=0, le=100)]
Count = Annotated[int, Meta(ge=1, le=200)]
Days = Annotated[float, Meta(gt=0, le=36500)]


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Broker(_Table, frozen=True):
    """`ca_file` is relative to the data folder."""

    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Port = 1883
    tls: bool = False
    """Implied by `ca_file`; alone, it trusts the system's authorities."""
    ca_file: str = ""
    user: str = ""
    password: str = ""


class Web(_Table, frozen=True):
    host: str = "127.0.0.1"
    port: Port = 8000
    address: str = ""
    """The dashboard as people reach it, for links in alerts."""


class Threshold(_Table, frozen=True):
    """What a disease needs for an alert; a disease's own table overrides only what it sets."""

    captures: Count | None = None
    observations: Count | None = None
    window_hours: Annotated[float, Meta(gt=0, le=24 * 30)] | None = None
    incidence_percent: Percent | None = None


class Alerts(Threshold, frozen=True):
    notify: tuple[str, ...] = ()
    """Apprise URLs."""
    quiet_days: Days = 7
    battery_percent: Percent = 20
    diseases: dict[str, Threshold] = {}

    def threshold(self, label: str) -> tuple[Rule, float]:
        """The confirming rule for a disease, and the least incidence in percent."""
        own = [table for name, table in self.diseases.items() if plain(name) == plain(label)]
        chosen = {
            name: value
            for table in (self, *own)
            for name in Threshold.__struct_fields__
            if (value := getattr(table, name)) is not None
        }
        incidence = chosen.pop("incidence_percent", 0)
        return Rule(**chosen), incidence


class Pictures(_Table, frozen=True):
    keep_days: Days = 90
    keep_mb: Annotated[float, Meta(gt=0, le=10**9)] = 2000


class HomeAssistant(_Table, frozen=True):
    discovery: bool = True
    prefix: Annotated[str, Meta(pattern=r"^[\w-]+(/[\w-]+)*\Z")] = "homeassistant"


class Settings(_Table, frozen=True):
    database: str = ""
    """A PostgreSQL URL; empty for SQLite in the data folder."""
    timezone: str = ""
    """Where the orchard's days begin; empty for this machine's zone."""
    broker: Broker = Broker()
    web: Web = Web()
    alerts: Alerts = msgspec.field(default_factory=Alerts)
    pictures: Pictures = Pictures()
    home_assistant: HomeAssistant = HomeAssistant()

    def __post_init__(self) -> None:
        try:
            if self.timezone:
                ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"timezone {self.timezone!r} is unknown: try 'Asia/Kolkata'") from None


def plain(label: str) -> str:
    """A label as people say it, however it was typed: `Leaf_Spot` is `leaf spot`."""
    return " ".join(label.replace("_", " ").replace("-", " ").casefold().split())


def read_settings(folder: Path) -> Settings:
    path = folder / FILE_NAME
    if not path.is_file():
        raise LeafwatchError(f"{path} is missing: run `leafwatch server init --data {folder}`")
    try:
        return msgspec.convert(read_toml(path), Settings, strict=False)
    except (ValueError, msgspec.ValidationError) as error:
        raise LeafwatchError(f"{path}: {error}") from error


def toml_value(value: object) -> str:
    """JSON spells strings, numbers and booleans as TOML does."""
    return msgspec.json.encode(value).decode()


def write_settings(folder: Path, settings: Settings) -> None:
    """A first settings file, for people to edit. It holds passwords, so it is private."""

    def line(name: str, value: object) -> str:
        return f"{name} = {toml_value(value)}"

    def table(values: Struct) -> str:
        return "\n".join(line(*item) for item in msgspec.structs.asdict(values).items())

    rule = Rule()
    text = f"""\
# Leafwatch's server. Restart `leafwatch server run` after a change.
{line("database", settings.database)}  # empty for SQLite, or postgresql://user:password@host/name
{line("timezone", settings.timezone)}  # empty for this machine's, or a name such as Asia/Kolkata

[broker]
{table(settings.broker)}

[web]
{table(settings.web)}

[alerts]
notify = []  # Apprise URLs, such as "mailtos://user:password@example.org"
# captures = {rule.captures}
# observations = {rule.observations}
# window_hours = {rule.window_hours}
# incidence_percent = 0

# [alerts.diseases.sooty_mould]
# incidence_percent = 20

[pictures]
{table(settings.pictures)}
"""
    write_atomically(folder / FILE_NAME, text.encode(), private=True)
