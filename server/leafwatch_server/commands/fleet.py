"""Enrol nodes, and roll models out to them and back."""

import argparse
from collections.abc import Callable
from pathlib import Path

from leafwatch_server.fleet.commands import members, rollouts


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("leafwatch fleet", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Callable[..., int | None]) -> argparse.ArgumentParser:
        one = commands.add_parser(name, help=action.__doc__, description=action.__doc__)
        one.set_defaults(action=action)
        if action is not rollouts.sign:
            one.add_argument(
                "--data", type=Path, required=True, metavar="DIR", help="the server's data folder"
            )
        return one

    members.add_commands(command)
    rollouts.add_commands(command)
    options = parser.parse_args(argv)
    return options.action(options) or 0
