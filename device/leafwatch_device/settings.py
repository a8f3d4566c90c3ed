"""The node's settings: every key with its default, and the TOML file that holds them."""

import difflib
import ipaddress
import os
import re
import ssl
from datetime import time
from pathlib import Path
from string import Template
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, Struct, inspect

from leafwatch import LeafwatchError, topics
from leafwatch.files import read_toml
from leafwatch.pipeline.regions import MOST_LEAVES_ACROSS

_DAY = 24 * 3600
_HOURS = re.compile(r"(\d\d?)[:.](\d\d) *[-\u2013] *(\d\d?)[:.](\d\d)")

Share = Annotated[float, Meta(ge=0, le=1)]
Wait = Annotated[float, Meta(ge=0.01, le=7 * _DAY)]
Hours = Annotated[float, Meta(ge=0, le=24 * 365)]
Megabytes = Annotated[float, Meta(ge=0, le=10**6)]
Side = Annotated[int, Meta(ge=64, le=10_000)]


class SettingsError(LeafwatchError):
    """A setting that is unknown, mistyped or out of range."""


class BrokerSettings(Struct, frozen=True, kw_only=True):
    host: Annotated[str, Meta(min_length=1, max_length=253)]
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    tls: bool | None = None
    ca: str | None = None
    """PEM text; without it, the system's authorities are trusted."""
    username: str | None = None
    password: str | None = None
    keepalive_seconds: Annotated[int, Meta(ge=5, le=65535)] = 600
    heartbeat_seconds: Annotated[int, Meta(ge=1, le=_DAY)] = 3600
    longest_retry_seconds: Wait = 900
    patience_seconds: Wait = 60
    """How long `--once`, or a change of settings on trial, waits for the collector."""

    def __post_init__(self) -> None:
        if re.search(r"[/\s]", self.host) or self.host.count(":") == 1:
            raise ValueError('host is a bare name or address, such as "farm.example"; see port')
        if self.ca is not None:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=self.ca)
            except (ssl.SSLError, TypeError, ValueError):
                raise ValueError(
                    'ca is the certificate itself, from -----BEGIN to END-----, between """ marks'
                ) from None

    @property
    def encrypted(self) -> bool:
        """TLS is the default, except to this same machine."""
        if self.tls is not None:
            return self.tls
        try:
            return bool(self.ca) or not ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return bool(self.ca) or self.host.lower() != "localhost"

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.encrypted else 1883)


class CameraSettings(Struct, frozen=True, kw_only=True):
    kind: Literal["picamera2", "usb", "folder"] = "picamera2"
    folder: str | None = None
    device: Annotated[int, Meta(ge=0, le=255)] | str = 0
    width: Side = 2304
    height: Side = 1296
    rotation: Literal[0, 90, 180, 270] = 0
    focus_metres: Annotated[float, Meta(ge=0.02, le=1000)] | None = None
    usb_focus: Annotated[int, Meta(ge=0, le=65535)] | None = None
    exposure_ms: Annotated[float, Meta(ge=0.01, le=10_000)] | None = None
    gain: Annotated[float, Meta(ge=1, le=64)] = 1
    deadline_seconds: Annotated[float, Meta(ge=0.1, le=240)] = 60
    retries: Annotated[int, Meta(ge=0, le=10)] = 2
    leaves_across: Annotated[float, Meta(ge=1, le=MOST_LEAVES_ACROSS)] | None = None
    ignore: tuple[tuple[Share, Share, Share, Share], ...] = ()
    drawn: bool = False

    def __post_init__(self) -> None:
        if (self.kind == "folder") != bool(self.folder):
            raise ValueError('kind = "folder" and folder = "PATH" go together')
        if self.kind == "picamera2" and isinstance(self.device, str):
            raise ValueError("device is the camera's number, such as 0")
        if self.kind == "usb" and self.focus_metres:
            raise ValueError("focus_metres is for picamera2; a USB camera takes usb_focus")
        if any(left >= right or top >= bottom for left, top, right, bottom in self.ignore):
            raise ValueError("each area in ignore is [left, top, right, bottom], from 0 to 1")


class ScheduleSettings(Struct, frozen=True, kw_only=True):
    interval_seconds: Wait | None = None
    hours: str | None = None
    """One of "always", "daylight", or a span such as "06:00-18:00"."""
    latitude: Annotated[float, Meta(ge=-90, le=90)] | None = None
    longitude: Annotated[float, Meta(ge=-180, le=180)] | None = None
    timezone: str | None = None
    battery_backed_clock: bool = False
    low_battery_percent: Annotated[float, Meta(ge=0, le=100)] = 30
    low_battery_slowdown: Annotated[float, Meta(ge=1, le=100)] = 4

    def __post_init__(self) -> None:
        placed = [self.latitude is not None, self.longitude is not None]
        if (any(placed) or self.hours == "daylight") and not all(placed):
            raise ValueError("daylight needs both latitude and longitude")
        if self.hours not in (None, "always", "daylight"):
            span(self.hours)
        if self.timezone is not None:
            try:
                ZoneInfo(self.timezone)
            except (KeyError, ValueError, OSError):
                raise ValueError('timezone is a name such as "Asia/Kolkata"') from None


def span(hours: str) -> tuple[time, time]:
    """The two ends of "06:00-18:00"."""
    if match := _HOURS.fullmatch(hours.strip()):
        h1, m1, h2, m2 = map(int, match.groups())
        if max((h1, m1), (h2, m2)) <= (24, 0) and max(m1, m2) < 60:
            return time(h1 % 24, m1), time(h2 % 24, m2)
    raise ValueError('hours is "always", "daylight" or a span such as "06:00-18:00"')


class DataSettings(Struct, frozen=True, kw_only=True):
    monthly_mb: Megabytes = 50
    crops: Literal["findings", "all", "none"] = "findings"
    stored_pictures_mb: Megabytes = 500


class SmsSettings(Struct, frozen=True, kw_only=True):
    numbers: tuple[str, ...] = ()
    template: Annotated[str, Meta(min_length=1, max_length=500)] = (
        "Leafwatch $node: $disease seen in $captures photos. Please send a scout."
    )
    diseases: dict[str, str] = {}
    """The grower's word for each of the model's labels."""
    after_hours: Hours = 6
    repeat_hours: Hours = 72
    most_per_day: Annotated[int, Meta(ge=1, le=100)] = 3

    def __post_init__(self) -> None:
        if not all(re.fullmatch(r"\+?[0-9][0-9 -]{2,24}", number) for number in self.numbers):
            raise ValueError('numbers is a list such as ["+91 98765 43210"]')
        template = Template(self.template)
        known = {"node", "disease", "captures"}
        is_braced = re.search(r"(?<!\$)\{\w+\}", self.template)
        if is_braced or not template.is_valid() or set(template.get_identifiers()) - known:
            raise ValueError("template may hold $node, $disease and $captures; $$ is a dollar")


class UpdateSettings(Struct, frozen=True, kw_only=True):
    public_key: str | None = None
    """PEM text. Without it, the node takes no model over the air."""


class Settings(Struct, frozen=True, kw_only=True):
    name: str
    model: str = "any"
    state: str | None = None
    broker: BrokerSettings
    camera: CameraSettings = CameraSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    data: DataSettings = DataSettings()
    sms: SmsSettings = SmsSettings()
    updates: UpdateSettings = UpdateSettings()

    @property
    def state_folder(self) -> Path:
        return Path(self.state or Path.home() / ".local/state/leafwatch" / self.name)


def read_tables(path: Path) -> dict[str, Any]:
    """The file's keys and tables, with its paths made relative to the file's own folder."""
    try:
        tables = normalized(read_toml(path))
    except ValueError as error:
        raise SettingsError(str(error)) from None
    for table, key in ((tables, "state"), (tables, "model"), (tables.get("camera"), "folder")):
        if isinstance(table, dict) and isinstance(table.get(key), str) and table[key]:
            beside = path.absolute().parent / os.path.expanduser(table[key])
            if key != "model" or beside.is_file():
                table[key] = str(beside)
    return tables


def normalized(tables: dict[str, Any], kind: type[Struct] = Settings) -> dict[str, Any]:
    """The tables with keys and choices in lower case. An unknown key raises `SettingsError`."""
    fields = _fields(kind)
    found: dict[str, Any] = {}
    for written, value in tables.items():
        key = written.lower().replace("-", "_")
        if key not in fields:
            raise SettingsError(_unknown(written, kind))
        if key in found:
            raise SettingsError(f"the setting {key} is given twice")
        field = fields[key]
        if isinstance(field, inspect.StructType) and isinstance(value, dict):
            value = normalized(value, field.cls)
        elif isinstance(value, str) and (isinstance(field, inspect.LiteralType) or key == "hours"):
            value = value.strip().lower()
        found[key] = value
    return found


def parse(tables: dict[str, Any]) -> Settings:
    """Checked settings from normalized tables."""
    try:
        settings = msgspec.convert(tables, Settings, strict=False)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        where = where.rstrip("`")
        field: inspect.Type | None = inspect.type_info(Settings)
        for key in where.split("."):
            field = _fields(field.cls).get(key) if isinstance(field, inspect.StructType) else None
        if isinstance(field, inspect.LiteralType):
            problem += f"; allowed: {', '.join(map(repr, field.values))}"
        problem = problem.replace("Object missing required field", "needs the setting")
        raise SettingsError(f"{where or 'the file'}: {problem.replace(' | null', '')}") from None
    topics.check_node_name(settings.name)
    return settings


def _fields(kind: type[Struct]) -> dict[str, inspect.Type]:
    return {field.name: inspect.type_info(field.type) for field in msgspec.structs.fields(kind)}


def _unknown(written: str, kind: type[Struct]) -> str:
    tables: dict[str, type[Struct]] = {"at the top of the file": Settings}
    for name, field in _fields(Settings).items():
        if isinstance(field, inspect.StructType):
            tables[f"under [{name}]"] = field.cls
    places = {table: place for place, table in tables.items()}
    allowed = kind.__struct_fields__
    homes = [place for place, table in tables.items() if written in table.__struct_fields__]
    hint = ""
    if homes:
        hint = f" It belongs {homes[0]}."
    elif close := difflib.get_close_matches(written.lower(), allowed, 1):
        hint = f" Did you mean {close[0]}?"
    return f"there is no setting {written!r} {places[kind]}.{hint} Allowed: {', '.join(allowed)}"
