"""What Linux says of the board: battery, temperature, supply voltage and serial number."""

import hashlib
from pathlib import Path


class Board:
    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root

    def battery_percent(self) -> float | None:
        """The emptiest battery that powers the board; one in a mouse or a keyboard does not."""
        levels = [
            _number(supply / "capacity")
            for supply in self._root.glob("sys/class/power_supply/*")
            if _text(supply / "type") in ("Battery", "UPS") and _text(supply / "scope") != "Device"
        ]
        return min((level for level in levels if level is not None), default=None)

    def temperature_celsius(self) -> float | None:
        thousandths = _number(self._root / "sys/class/thermal/thermal_zone0/temp")
        return None if thousandths is None else round(thousandths / 1000, 1)

    def is_undervolted(self) -> bool:
        return any(
            _text(monitor / "name") == "rpi_volt" and _text(monitor / "in0_lcrit_alarm") == "1"
            for monitor in self._root.glob("sys/class/hwmon/*")
        )

    def hardware_id(self) -> str:
        """From the Pi's serial number, which a cloned card does not carry with it."""
        serial = _text(self._root / "sys/firmware/devicetree/base/serial-number")
        identity = serial or _text(self._root / "etc/machine-id")
        return hashlib.sha256(identity.encode()).hexdigest()[:12] if identity else ""


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:  # absent, or a gauge that does not answer on its bus
        return ""


def _number(path: Path) -> float | None:
    text = _text(path)
    return float(text) if text.removeprefix("-").isdecimal() else None
