"""The real ModemManager and busctl on a private bus, with only the modem's AT port faked."""

import os
import secrets
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, suppress

import pytest

from leafwatch_device.gsm.modem import ModemError, ModemManager
from tests.broker import wait_until

SERVICE = "org.freedesktop.ModemManager1"
ANSWERS = {
    "AT+GCAP": "+GCAP: +CGSM",
    "AT+CGSN": "123456789012345",
    "AT+CPIN?": "+CPIN: READY",
    "AT+CFUN?": "+CFUN: 1",
    "AT+CIMI": "001010123456789",
    "AT+WS46=?": "+WS46: (12)",
    "AT+CSCS=?": '+CSCS: ("UCS2")',
    "AT+CSCS?": '+CSCS: "UCS2"',
    "AT+CREG?": '+CREG: 2,1,"1234","001122BB"',
    "AT+CSQ": "+CSQ: 17,99",
    "AT+CNMI=?": "+CNMI: (0-2),(0-3),(0),(0-2),(0,1)",
    "AT+CMGF=?": "+CMGF: (0,1)",
    "AT+CPMS=?": '+CPMS: ("ME"),("ME"),("ME")',
    "AT+CPMS?": '+CPMS: "ME",0,9,"ME",0,9,"ME",0,9',
}


class AtPort:
    def __init__(self):
        self.name, self.pdus, self.is_silent = (
            f"abstract:leafwatch-{secrets.token_hex(4)}",
            [],
            False,
        )
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(f"\0{self.name}")
        self.listener.listen()
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with suppress(OSError):
            while True:
                with self.listener.accept()[0] as port:
                    line = ""
                    while character := port.recv(1).decode():
                        line += character
                        if character in "\r\x1a":
                            if not self.is_silent:
                                port.sendall(self._answer(line.lstrip().rstrip("\r")).encode())
                            line = ""

    def _answer(self, line):
        if line.startswith("AT+CMGS"):
            return "\r\n> "
        if line.endswith("\x1a"):
            self.pdus.append(bytes.fromhex(line[:-1]))
            return "\r\n+CMGS: 1\r\n\r\nOK\r\n"
        return f"\r\n{ANSWERS.get(line, '')}\r\n\r\nOK\r\n"


@pytest.fixture
def port(tmp_path, monkeypatch):
    program = shutil.which("ModemManager", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (program and shutil.which("dbus-daemon")):
        pytest.skip("ModemManager is absent: apt install modemmanager dbus-daemon")
    with ExitStack() as stack:

        def start(*command):
            log = stack.enter_context(open(tmp_path / "modem.log", "ab"))
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(process.kill)

        bus = f"unix:abstract=leafwatch-bus-{secrets.token_hex(4)}"
        for name in ("DBUS_SYSTEM_BUS_ADDRESS", "DBUS_SESSION_BUS_ADDRESS"):
            monkeypatch.setenv(name, bus)
        start("dbus-daemon", "--session", "--nofork", f"--address={bus}")
        wait_until(lambda: subprocess.run(["busctl", "list"], capture_output=True).returncode == 0)
        start(
            program,
            "--test-session",
            "--test-enable",
            "--no-auto-scan",
            "--test-no-udev",
            "--debug",
        )
        port = AtPort()
        stack.callback(port.listener.close)
        plug = ["busctl", "call", SERVICE, "/" + SERVICE.replace(".", "/"), f"{SERVICE}.Test"]
        plug += ["SetProfile", "ssas", "fake", "generic", "1", port.name]
        wait_until(lambda: subprocess.run(plug, capture_output=True).returncode == 0, 20)

        def is_found():
            with suppress(ModemError):
                return ModemManager().reception()

        wait_until(is_found, 30, "the modem")
        yield port


def test_a_long_hindi_text_leaves_the_modem_whole_and_silence_is_an_error(port):
    text = "-- \"बाग़ 7\", आम के पत्तों पर 'धब्बा रोग' दिखा है। [कृपया] आज ही जाँच करें। " * 2
    ModemManager().send("+915550100", text)
    # After the addresses comes a 6-byte header that numbers the parts, then UTF-16.
    parts = [pdu[pdu.index(b"\x05\x00\x03") + 6 :] for pdu in port.pdus]
    assert len(parts) == 3 and b"".join(parts).decode("utf-16-be") == text
    assert bytes.fromhex("91" + "19550501f0") in port.pdus[0]
    assert wait_until(lambda: ModemManager().reception().signal_percent) == 54
    assert ModemManager().reception().is_registered

    port.is_silent = True
    with pytest.raises(ModemError, match=r"silent|timed out"):
        ModemManager(timeout_seconds=1).send("+915550100", "x")
