"""Set up, run and look after the collector and its dashboard."""

import argparse
import gc
import getpass
import logging
import secrets
import shlex
import sys
from ipaddress import ip_address
from pathlib import Path
from typing import get_args

from leafwatch.errors import LeafwatchError
from leafwatch.text import table
from leafwatch.watchdog import notify
from leafwatch_server import backup
from leafwatch_server.commands.data_folder import add_data_option
from leafwatch_server.fleet import setup
from leafwatch_server.settings import FILE_NAME, Broker, Settings, write_settings
from leafwatch_server.site import Site
from leafwatch_server.stopping import stop_signal
from leafwatch_server.store import accounts
from leafwatch_server.store.accounts import Role

log = logging.getLogger(__name__)

# The commands that need the web framework, Apprise or OpenCV import them, so the rest start fast.


def main(argv: list[str]) -> int:
    options = _parser().parse_args(argv or ["--help"])
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("leafwatch_server").setLevel(logging.INFO)
    if options.action in (_init, _restore):
        options.action(options)
    else:
        with Site.open(options.data) as site:
            options.action(site, options)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("leafwatch server", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: object) -> argparse.ArgumentParser:
        one = commands.add_parser(name, help=action.__doc__, description=action.__doc__)
        add_data_option(one)
        one.set_defaults(action=action)
        return one

    init = command("init", _init)
    init.add_argument("--database", default="", metavar="URL", help="PostgreSQL, not SQLite")
    setup.add_arguments(init)
    run = command("run", _run)
    run.add_argument("--host", help="the address to serve on (default: 127.0.0.1)")
    run.add_argument("--port", type=int, help="the dashboard's port (default: 8000)")
    command("backup", _back_up).add_argument(
        "--out", type=Path, metavar="FILE", help="a zip file or a folder (default: DIR/backups)"
    )
    command("restore", _restore).add_argument("file", type=Path)
    for name, action in (("user", _user), ("token", _token)):
        one = command(name, action)
        one.add_argument("change", choices=["list", "add", "remove"])
        one.add_argument("name", nargs="?", default="")
        one.add_argument("--role", choices=get_args(Role), help="default: viewer")
    command("add-model", _add_model).add_argument("file", type=Path)
    corrections = command("corrections", _corrections)
    corrections.add_argument("--out", type=Path, required=True, metavar="DIR")
    corrections.add_argument("--crop", help="only from nodes whose model is for this crop")
    command("test-alert", _test_alert)
    return parser


def _init(options: argparse.Namespace) -> None:
    """Make a data folder with settings, keys, the broker's configuration and an admin."""
    folder: Path = options.data
    if (folder / FILE_NAME).exists():
        raise LeafwatchError(f"{folder} is set up already: edit {folder / FILE_NAME} to change it")
    folder.mkdir(parents=True, exist_ok=True)
    made = setup.initialise(folder, options)
    ca_file = str(made.ca_file.relative_to(folder.absolute())) if made.ca_file else ""
    broker = Broker(made.host, made.port, made.tls, ca_file, made.username, made.password)
    password = secrets.token_urlsafe(12)
    with Site.open(folder, Settings(options.database)) as site, site.database.writing() as db:
        if is_new := not accounts.list_users(db):
            accounts.set_user(db, "admin", "admin", password)
    write_settings(folder, Settings(options.database, broker=broker))
    print(f"Settings are in {folder / FILE_NAME}.")
    print(made.instructions)
    print(f"Start the collector with: leafwatch server run --data {shlex.quote(str(folder))}")
    if is_new:
        print(f"Log in as admin with this password, which is shown only now: {password}")


def _run(site: Site, options: argparse.Namespace) -> None:
    """Collect from the nodes, raise alerts and serve the dashboard."""
    from leafwatch_server.collector.service import Collector
    from leafwatch_server.web.app import create_app
    from leafwatch_server.web.serving import listen, serving

    stop, web = stop_signal(), site.settings.web
    # The port comes first: a second collector, started by mistake, must not take the first's place.
    with (
        listen(
            options.host or web.host, web.port if options.port is None else options.port
        ) as port,
        Collector(site) as collector,
        serving(create_app(site, lambda: collector.problem), port) as address,
    ):
        gc.freeze()  # what the imports made need never be searched for cycles
        print(f"The dashboard is at {address}", flush=True)
        if not ip_address(port.getsockname()[0]).is_loopback:
            log.warning("Passwords cross the network unencrypted: put an HTTPS proxy in front")
        with site.database.reading() as db:
            if not accounts.list_users(db):
                log.warning("Nobody can log in yet: see `leafwatch server user --help`")
        notify("READY=1")
        stop.wait()
        notify("STOPPING=1")


def _back_up(site: Site, options: argparse.Namespace) -> None:
    """Write the database, settings and keys to one file; the collector may be running."""
    print(backup.back_up(site, options.out))


def _restore(options: argparse.Namespace) -> None:
    """Unpack a backup into an empty data folder."""
    nodes = backup.restore(options.file, options.data)
    print(f"Restored to {options.data}. {nodes} nodes will be asked for what they sent since.")


def _user(site: Site, options: argparse.Namespace) -> None:
    """List, add or remove logins. Adding one again sets a new password."""
    password = ""
    if options.change == "add" and options.name:
        password = getpass.getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    with site.database.writing() as db:
        if options.change == "add":
            role = options.role or accounts.role_of(db, options.name) or "viewer"
            accounts.set_user(db, options.name, role, password)
        elif options.change == "remove":
            accounts.remove_user(db, options.name)
        print(table([("user", "role"), *accounts.list_users(db)]))


def _token(site: Site, options: argparse.Namespace) -> None:
    """List, add or remove API tokens. A new token is printed once."""
    with site.database.writing() as db:
        if options.change == "add":
            print(accounts.add_token(db, options.name, options.role or "viewer"))
            return
        if options.change == "remove":
            accounts.remove_token(db, options.name)
        print(table([("token", "role"), *accounts.list_tokens(db)]))


def _add_model(site: Site, options: argparse.Namespace) -> None:
    """Offer a bundle on the photo check, and its labels on the review page."""
    from leafwatch_server import catalogue

    print(catalogue.add(site, options.file))


def _corrections(site: Site, options: argparse.Namespace) -> None:
    """Write the reviewed crops as a folder for `leafwatch train`."""
    from leafwatch_server import reviewing

    counts = reviewing.export(site, options.out, options.crop)
    print(table([("label", "crops"), *sorted(counts.items())]))


def _test_alert(site: Site, _: argparse.Namespace) -> None:
    """Send a trial notice to each URL under `notify`."""
    from leafwatch_server.alerts.delivery import Courier

    results = Courier(site).test()
    if not results:
        raise LeafwatchError(f"there is no URL under `notify` in {site.folder / FILE_NAME}")
    if failed := [str(number) for number, sent in enumerate(results, 1) if not sent]:
        raise LeafwatchError(f"URL number {', '.join(failed)} under `notify` did not take it")
    print(f"Sent to all {len(results)}.")
