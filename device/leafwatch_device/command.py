"""Run a camera node, check it, or aim its camera."""

import argparse
import logging
import signal
from pathlib import Path

from leafwatch_device import daemon
from leafwatch_device.clock import Clock
from leafwatch_device.overrides import Configuration


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("leafwatch node", description=__doc__)
    actions = parser.add_subparsers(required=True, metavar="run|check|aim")
    run, check, aim = (
        actions.add_parser(name, help=summary, description=summary)
        for name, summary in (
            ("run", "capture, diagnose and report until stopped"),
            ("check", "test each part, and say how to mend what fails"),
            ("aim", "serve a live view to a phone, for pointing and focusing the camera"),
        )
    )
    for action, function in ((run, _run), (check, _check), (aim, _aim)):
        action.add_argument("--config", type=Path, required=True, metavar="FILE", help="settings")
        action.set_defaults(function=function)
    run.add_argument("--once", action="store_true", help="capture once, deliver, and exit")
    aim.add_argument("--host", default="0.0.0.0", help="address to listen on (default: all)")
    aim.add_argument("--port", type=int, default=8765, help="(default: 8765)")
    options = parser.parse_args(argv or ["--help"])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return int(options.function(options))


def _run(options: argparse.Namespace) -> int:
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    configuration = Configuration.load(options.config)
    clock = Clock(battery_backed=configuration.settings.schedule.battery_backed_clock)
    try:
        return 0 if daemon.run(configuration, daemon.Hardware(clock), once=options.once) else 1
    except KeyboardInterrupt:
        return 0


def _check(options: argparse.Namespace) -> int:
    from leafwatch_device.installer.check import check

    logging.disable()
    failed = False
    for result in check(options.config):
        print(result, flush=True)
        failed |= result.verdict == "FAIL"
    return int(failed)


def _aim(options: argparse.Namespace) -> int:
    from leafwatch_device.installer.aim import AimServer

    settings = Configuration.load(options.config).settings
    with AimServer(settings, options.host, options.port) as server:
        print("Open one of these on a phone on the same network. The link works once.")
        print(*server.links(), "Ctrl-C stops.", sep="\n", flush=True)
        server.serve_forever()
    return 0
