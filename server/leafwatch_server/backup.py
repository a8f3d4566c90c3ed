"""Back a running server up into one file, and restore it."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

import msgspec
from sqlalchemy import URL

from leafwatch.errors import LeafwatchError
from leafwatch.files import sync_folder
from leafwatch.messages import Resend
from leafwatch_server.days import HOUR
from leafwatch_server.fleet.folder import FleetFolder
from leafwatch_server.fleet.setup import readdress
from leafwatch_server.settings import FILE_NAME, read_settings
from leafwatch_server.site import DATABASE_FILE, Site
from leafwatch_server.store import commands, orchard
from leafwatch_server.store.database import postgresql_url

FOLDER = "backups"
_FORMAT = 1
_LABEL, _DUMP = "backup.json", "postgresql.dump"
_LIVE_FILES = ("leafwatch.*", "mosquitto.db*", "*.log", "*.draft")


class _Label(msgspec.Struct):
    format: int
    began_at: float


def back_up(site: Site, out: Path | None = None) -> Path:
    """Write a zip of one moment of the database, with the settings, keys and models."""
    out = out or site.folder / FOLDER
    if out.is_dir() or out.suffix == "":
        out /= time.strftime("leafwatch-%Y%m%d-%H%M%S.zip")
    if out.exists():
        raise LeafwatchError(f"{out} exists already: choose another name with --out")
    out.parent.mkdir(parents=True, exist_ok=True)
    label = _Label(_FORMAT, time.time())
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
        snapshot, draft = _snapshot(site, Path(scratch)), Path(scratch, "draft")
        draft.touch(0o600)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(_LABEL, msgspec.json.encode(label))
            archive.write(snapshot, snapshot.name)
            for file in sorted(site.folder.rglob("*")):
                name = file.relative_to(site.folder)
                if file.is_file() and _is_kept(name):
                    archive.write(file, name)
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(out)
    sync_folder(out.parent)
    return out


def restore(file: Path, folder: Path) -> int:
    """Unpack into an empty folder. Nodes, whose number it gives, are asked for what came since."""
    if folder.exists() and any(folder.iterdir()):
        raise LeafwatchError(f"{folder} is not empty: move it aside, or restore to a new folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        draft = Path(scratch, "data")
        label = _unpack(file, draft)
        if (dump := draft / _DUMP).exists():
            url = postgresql_url(read_settings(draft).database)
            _run("pg_restore", url, "--single-transaction", "--no-owner", str(dump))
            dump.unlink()
        with Site.open(draft) as site, site.database.writing() as db:
            nodes = orchard.list_nodes(db)
            for node in nodes:
                commands.queue(db, node.name, Resend(label.began_at - HOUR), time.time())
        if folder.exists():  # it may be a mount point, or belong to the service's user
            for part in list(draft.iterdir()):
                shutil.move(part, folder)
        else:
            draft.rename(folder)
    if (fleet := FleetFolder(folder)).address_file.exists():
        readdress(fleet, None, None)  # the broker's configuration names the folder
    os.sync()
    return len(nodes)


def _is_kept(name: Path) -> bool:
    aside = name.parts[0] == FOLDER or any(part.startswith(".") for part in name.parts)
    live = name.suffix != ".leafwatch" and any(map(name.match, _LIVE_FILES))
    return not (aside or live or name.suffix == ".zip")


def _snapshot(site: Site, scratch: Path) -> Path:
    if not site.database.file:
        _run("pg_dump", site.database.engine.url, "--format=custom", f"--file={scratch / _DUMP}")
        return scratch / _DUMP
    copy = scratch / DATABASE_FILE
    copy.touch(0o600)
    with (
        closing(sqlite3.connect(site.database.file)) as source,
        closing(sqlite3.connect(copy)) as target,
    ):
        source.backup(target)  # in one step, so one moment; the collector writes on meanwhile
    return copy


def _unpack(file: Path, folder: Path) -> _Label:
    try:
        with zipfile.ZipFile(file) as archive:
            label = msgspec.json.decode(archive.read(_LABEL), type=_Label)
            if label.format != _FORMAT:
                raise LeafwatchError(f"{file} has format {label.format}: upgrade Leafwatch")
            archive.getinfo(FILE_NAME)
            folder.mkdir(0o700)
            for member in archive.infolist():
                if member.filename != _LABEL:
                    os.chmod(archive.extract(member, folder), member.external_attr >> 16 & 0o777)
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, msgspec.DecodeError) as error:
        raise LeafwatchError(f"{file} is not a whole Leafwatch backup ({error})") from error
    return label


def _run(program: str, url: URL, *arguments: str) -> None:
    if not shutil.which(program):
        raise LeafwatchError(f"{program} is missing: install PostgreSQL's client programs")
    # The password goes in the environment, where other users' `ps` does not show it.
    bare = URL.create("postgresql", url.username, None, url.host, url.port, url.database, url.query)
    environment = os.environ | ({"PGPASSWORD": url.password} if url.password else {})
    command = [program, f"--dbname={bare}", "--no-password", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise LeafwatchError(f"{program} failed: {done.stderr.strip()}")
