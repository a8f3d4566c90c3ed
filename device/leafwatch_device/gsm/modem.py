"""The cellular modem, through ModemManager, which also encodes and splits texts."""

import json
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from leafwatch import LeafwatchError

_SERVICE = "org.freedesktop.ModemManager1"
_MODEM = f"{_SERVICE}.Modem"
_LOCKED, _DISABLED, _REGISTERED = 2, 3, 8


class ModemError(LeafwatchError):
    """A modem that is absent, silent or refuses."""


@dataclass(frozen=True)
class Reception:
    signal_percent: float
    is_registered: bool
    needs_pin: bool = False


class Modem(Protocol):
    """Any call may take a minute, and may raise `ModemError`."""

    def reception(self) -> Reception: ...

    def send(self, number: str, text: str) -> None: ...

    def reset(self) -> None: ...


class ModemManager:
    """By systemd's `busctl`: mmcli's key=value syntax cannot carry every quote mark and comma."""

    def __init__(self, timeout_seconds: float = 60) -> None:
        self._timeout = timeout_seconds

    def reception(self) -> Reception:
        _, properties = self._find()
        state = properties["State"]["data"]
        signal, _ = properties["SignalQuality"]["data"]
        return Reception(signal, is_registered=state >= _REGISTERED, needs_pin=state == _LOCKED)

    def send(self, number: str, text: str) -> None:
        modem, properties = self._find()
        if properties["State"]["data"] == _DISABLED:  # as after a reset, with no data link to raise
            self._call(modem, _MODEM, "Enable", "b", "true")
        fields = ("2", "number", "s", number, "text", "s", text)
        (sms,) = self._call(modem, f"{_MODEM}.Messaging", "Create", "a{sv}", *fields)
        try:
            self._call(sms, f"{_SERVICE}.Sms", "Send")
        finally:
            with suppress(ModemError):
                self._call(modem, f"{_MODEM}.Messaging", "Delete", "o", sms)

    def reset(self) -> None:
        self._call(self._find()[0], _MODEM, "Reset")

    def _find(self) -> tuple[str, dict[str, Any]]:
        """A modem gets a new path whenever it comes back from a reset."""
        root = "/" + _SERVICE.replace(".", "/")
        (objects,) = self._call(root, "org.freedesktop.DBus.ObjectManager", "GetManagedObjects")
        for path, interfaces in objects.items():
            if _MODEM in interfaces:
                return path, interfaces[_MODEM]
        raise ModemError("ModemManager sees no modem")

    def _call(self, path: str, interface: str, method: str, *arguments: str) -> Any:
        command = ["busctl", "--json=short", f"--timeout={self._timeout:g}", "--", "call"]
        try:
            done = subprocess.run(
                [*command, _SERVICE, path, interface, method, *arguments],
                capture_output=True,
                timeout=self._timeout,
            )
        except subprocess.TimeoutExpired:
            raise ModemError(f"the modem was silent for {self._timeout:g} s") from None
        except (OSError, ValueError) as error:
            raise ModemError(f"ModemManager cannot be asked: {error}") from error
        if done.returncode:
            raise ModemError(f"ModemManager: {done.stderr.decode(errors='replace').strip()}")
        return json.loads(done.stdout)["data"] if done.stdout.strip() else []
