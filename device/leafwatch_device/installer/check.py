"""`node check`: try each part as the daemon would use it, and name the remedy for what fails."""

import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from leafwatch import LeafwatchError, load_model, messages, topics
from leafwatch.bundle.known_answer import check_known_answer
from leafwatch.files import write_atomically
from leafwatch.messages import Receipt
from leafwatch.photos import find_photos
from leafwatch.pipeline.model import Model
from leafwatch.text import printable
from leafwatch.updates.trust import read_public_key
from leafwatch_device.board import Board
from leafwatch_device.cameras.live import LiveCamera
from leafwatch_device.clock import TOLERANCE_SECONDS, Clock
from leafwatch_device.gsm.modem import ModemError, ModemManager
from leafwatch_device.overrides import Configuration
from leafwatch_device.schedule import Schedule
from leafwatch_device.storage import database, outbox
from leafwatch_device.storage.card import LOW_MB, free_mb
from leafwatch_device.updates.store import Store
from leafwatch_device.uplink.courier import probe_payload
from leafwatch_device.uplink.link import Connected, Link

_WEAK_SIGNAL_PERCENT = 15
_HOT_CELSIUS = 75
_RECEIPT_SECONDS = 15

Verdict = Literal["ok", "warn", "FAIL"]
Finding = tuple[Verdict, str, str]
"""The verdict, what was found, and the remedy."""


@dataclass(frozen=True)
class Result:
    part: str
    verdict: Verdict
    found: str
    remedy: str = ""

    def __str__(self) -> str:
        line = f"{self.verdict:<5} {self.part:<10} {printable(self.found)}"
        return f"{line}\n{'':<17}Remedy: {self.remedy}" if self.remedy else line


def check(path: Path) -> Iterator[Result]:
    """Each part's result as it comes. One part's failure does not stop the others' checks."""
    try:
        configuration = Configuration.load(path)
    except LeafwatchError as error:
        yield Result("settings", "FAIL", str(error), "correct the file; see docs/node-settings.md")
        return
    parts = _Parts(configuration)
    checks: list[tuple[Callable[[], Finding], str]] = [
        (parts.settings, "copy [updates] public_key again from the node's enrolment file"),
        (parts.model, "set model to a name from `leafwatch models`, or copy the bundle again"),
        (parts.camera, "check the cable and the [camera] settings; stop `node aim` if it runs"),
        (parts.disk, "run as the node's user, or set state to a folder that it may write"),
        (parts.power, ""),
        (parts.modem, "see `mmcli -L`; check the modem's cable, power and SIM"),
        (parts.collector, "check the [broker] settings against the node's enrolment file"),
        (parts.clock, ""),
    ]
    for function, remedy in checks:
        try:
            yield Result(function.__name__, *function())
        except (LeafwatchError, OSError) as error:
            yield Result(function.__name__, "FAIL", str(error), remedy)


class _Parts:
    def __init__(self, configuration: Configuration) -> None:
        self._overrides, self._settings = configuration.overrides, configuration.settings
        self._clock = Clock(battery_backed=self._settings.schedule.battery_backed_clock)
        self._schedule = Schedule(self._settings)
        self._model: Model | None = None

    def settings(self) -> Finding:
        if key := self._settings.updates.public_key:
            read_public_key(key)
        every = self._schedule.interval_seconds(None)
        found = f"{self._settings.name} looks every {every:g} s, hours: {self._schedule.hours}"
        if remote := [f"{override.table}.{override.key}" for override in self._overrides]:
            found += f"; the collector has set {', '.join(remote)}"
        return "ok", found, ""

    def model(self) -> Finding:
        updated = self._settings.state_folder / "models"
        name = Store(updated, self._settings.model).model if updated.is_dir() else None
        model = load_model(name or self._settings.model)
        check_known_answer(model.bundle)
        self._model = model
        return "ok", f"{model.manifest.name} ({model.bundle.id}) passes its known-answer test", ""

    def camera(self) -> Finding:
        camera = self._settings.camera
        if camera.folder:
            if not Path(camera.folder).is_dir():
                return (
                    "FAIL",
                    f"there is no folder {camera.folder}",
                    "make it, or set camera.folder",
                )
            return "ok", f"{camera.folder} holds {len(find_photos(Path(camera.folder)))} photos", ""
        live = LiveCamera(camera)
        try:
            frame = live.capture()
        finally:
            live.rest()
        if not self._model:
            return "ok", "it gives a frame", ""
        diagnosis = self._model.diagnose(
            frame.content, leaves_across=camera.leaves_across, ignore=camera.ignore
        )
        found = f"a frame of {diagnosis.width} x {diagnosis.height} is {diagnosis.status}"
        if diagnosis.status.is_verdict:
            return "ok", found, ""
        return "warn", f"{found} ({diagnosis.reason})", "point it with `leafwatch node aim`"

    def disk(self) -> Finding:
        folder = self._settings.state_folder
        # Making the folder here, perhaps as root, could lock the node's own user out of it.
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        probe = existing / ".leafwatch-check"
        write_atomically(probe, bytes(4096))
        probe.unlink()
        free = free_mb(existing)
        if free < LOW_MB:
            return (
                "FAIL",
                f"only {free} MB are free for {folder}",
                "free some, or use a larger card",
            )
        if damaged := database.damaged_files(folder / outbox.FILE_NAME):
            return "warn", f"{damaged[0]} was set aside", "replace the card, or delete that file"
        return "ok", f"{free} MB are free for {folder}", ""

    def power(self) -> Finding:
        board = Board()
        battery, celsius = board.battery_percent(), board.temperature_celsius()
        if board.is_undervolted():
            return "FAIL", "the supply voltage is too low", "use a stronger supply, a shorter cable"
        if celsius is not None and celsius >= _HOT_CELSIUS:
            return "warn", f"the board is at {celsius:g} C", "shade and ventilate the box"
        if self._schedule.is_low(battery):
            return "warn", f"the battery is at {battery:g}%", "charge it, and check the panel"
        return (
            "ok",
            "no battery gauge" if battery is None else f"the battery is at {battery:g}%",
            "",
        )

    def modem(self) -> Finding:
        is_needed = bool(self._settings.sms.numbers)
        try:
            reception = ModemManager(timeout_seconds=15).reception()
        except ModemError:
            if is_needed:
                raise
            return "ok", "none answers, and with no sms.numbers none is needed", ""
        poor: Verdict = "FAIL" if is_needed else "warn"
        if reception.needs_pin:
            return poor, "the SIM is locked", "turn its PIN off in a phone"
        if not reception.is_registered:
            return poor, "it is on no network", "check the antenna, and that the SIM has credit"
        found = f"the signal is {reception.signal_percent:g}%"
        if reception.signal_percent < _WEAK_SIGNAL_PERCENT:
            return "warn", found, "raise the antenna above the canopy"
        return "ok", found, ""

    def collector(self) -> Finding:
        broker, clock = self._settings.broker, self._clock
        where, payload = "{}:{}".format(*broker.address), probe_payload()
        digest = messages.digest(topics.up(self._settings.name, topics.DIAGNOSES), payload)
        deadline = latest = clock.uptime() + broker.patience_seconds
        sent_at = None
        with closing(Link(self._settings, clock, visitor=True)) as link:
            link.start()
            while clock.uptime() < deadline and not (link.failure and sent_at is None):
                event = link.next_event(0.1)
                if isinstance(event, Connected):
                    sent_at = clock.uptime()
                    deadline = min(latest, sent_at + _RECEIPT_SECONDS)
                    link.publish(topics.DIAGNOSES, payload)
                elif event and sent_at and event.kind == topics.RECEIPT:
                    receipt = messages.decode(event.payload, Receipt)
                    if digest in receipt.stored:
                        clock.booted_at = receipt.now and receipt.now - event.uptime
                        found = f"answered through {where} in {event.uptime - sent_at:.1f} s"
                        return "ok", found + ("" if broker.encrypted else ", without TLS"), ""
        if sent_at is None:
            return "FAIL", f"{where}: {link.failure or 'no answer'}", _remedy(link.failure)
        return (
            "FAIL",
            f"the broker at {where} answers, but no collector does",
            "start `leafwatch server run`, and check that name is the one enrolled",
        )

    def clock(self) -> Finding:
        local = time.strftime("%Y-%m-%d %H:%M %Z")
        remedy = (
            "run `sudo timedatectl set-ntp true`; until then records are dated by the collector"
        )
        if abs(error := self._clock.error_seconds()) > TOLERANCE_SECONDS:
            return "warn", f"{local} is {error / 60:+.0f} minutes from the collector's", remedy
        if not self._clock.is_known():
            return "warn", f"nothing vouches for {local}", remedy
        return "ok", local, ""


def _remedy(failure: Exception | None) -> str:
    match failure:
        case ssl.SSLCertVerificationError():
            return "broker.host and broker.ca must be as in the node's enrolment file"
        case PermissionError():
            return "enrol the node again, and copy its new broker.username and broker.password"
        case socket.gaierror():
            return "check the spelling of broker.host, and the data link with `nmcli device`"
        case ConnectionRefusedError():
            return "start the broker, or correct broker.port"
        case ssl.SSLError() | ConnectionError():
            return "broker.tls and broker.port must match the broker: TLS is usually on 8883"
    return "check the data link with `nmcli device`, and that the broker's firewall opens its port"
