"""Enrol nodes, and roll models out to them and back."""

import argparse
from collections.abc import Callable

from leafwatch_server.commands.data_folder import add_data_option
from leafwatch_server.fleet.commands import members, rollouts


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("leafwatch fleet", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Callable[..., int | None]) -> argparse.ArgumentParser:
        one = commands.add_parser(name, help=action.__doc__, description=action.__doc__)
        one.set_defaults(action=action)
        if action is not rollouts.sign:
            add_data_option(one)
        return one

    members.add_commands(command)
    rollouts.add_commands(command)
    options = parser.parse_args(argv or ["--help"])
    return options.action(options) or 0
