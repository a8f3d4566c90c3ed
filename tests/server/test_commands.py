import io
import os
import re
import socket
import subprocess
import threading
import time
import zipfile

import httpx
import psutil
import pytest
from msgspec.structs import replace

from leafwatch import LeafwatchError, cli
from leafwatch_server import backup, reviewing
from leafwatch_server.collector.service import Collector
from leafwatch_server.settings import Broker, read_settings, write_settings
from leafwatch_server.site import Site
from leafwatch_server.store import accounts, commands, diagnoses, pictures
from tests.broker import Mosquitto, free_port, wait_until
from tests.server.field import (
    PASSWORD,
    address_of,
    ask,
    batch,
    both_databases,
    crop_and_mask,
    feed,
    pictured,
    record,
    running,
    stored,
)


def server(folder, *arguments):
    return cli.main(["server", *map(str, arguments), "--data", str(folder)])


def test_init_gives_a_login_and_a_broker_that_still_work_after_a_restore(tmp_path, capsys):
    first, second, port = tmp_path / "my data", tmp_path / "restored", free_port()
    ports = ["--broker-port", free_port(), "--local-port", port]
    assert server(first, "init", "--host", "localhost", *ports) == 0
    password = re.search(r"only now: (\S+)", capsys.readouterr().out)[1]
    assert server(first, "init") == 1
    assert server(first, "backup", "--out", tmp_path / "b.zip") == 0
    first.rename(tmp_path / "lost")
    assert server(second, "restore", tmp_path / "b.zip") == 0
    for private in ("server.toml", "leafwatch.db", "fleet/signing.key", "../b.zip"):
        assert (second / private).stat().st_mode & 0o077 == 0, private
    config = second / "broker/mosquitto.conf"
    assert "my data" not in config.read_text()
    with (
        Mosquitto(tmp_path / "log", port=port, config=config),
        Site.open(second) as site,
        Collector(site) as collector,
    ):
        assert accounts.log_in(site.database, "admin", password, "", time.time())
        wait_until(lambda: collector.problem is None)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_writes_nothing_in_a_service_users_folder(tmp_path, capsys):
    assert server(tmp_path, "init", "--host", "localhost") == 0
    os.chown(tmp_path / "server.toml", 65534, -1)
    logins = (tmp_path / "fleet/passwords").read_bytes()
    assert cli.main(["fleet", "enroll", "a", "--block", "North", "--data", str(tmp_path)]) == 1
    assert "sudo -u nobody" in capsys.readouterr().err
    assert (tmp_path / "fleet/passwords").read_bytes() == logins


def test_a_collector_whose_port_is_taken_never_reaches_the_broker(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as broker,
        socket.create_server(("127.0.0.1", 0)) as taken,
    ):
        ports = ["--broker-port", free_port(), "--local-port", broker.getsockname()[1]]
        assert server(tmp_path, "init", "--host", "localhost", *ports) == 0
        command = ["server", "run", "--data", tmp_path, "--port", taken.getsockname()[1]]
        with running(*command, stderr=subprocess.PIPE) as process:
            assert "cannot listen" in process.communicate(timeout=60)[1]
        broker.setblocking(False)
        with pytest.raises(BlockingIOError):
            broker.accept()


@both_databases
def test_a_backup_taken_during_ingest_is_one_moment_and_restores(site, tmp_path, request):
    write_settings(site.folder, site.settings)
    one, sent = pictured("a")
    feed(site, *sent)
    done = threading.Event()

    def ingest():
        while not done.wait(0.002):
            feed(site, batch("a", record(), record("rust")))

    (writer := threading.Thread(target=ingest)).start()
    try:
        wait_until(lambda: stored(site) > 10)
        file = backup.back_up(site)
    finally:
        done.set()
        writer.join()
    if not site.database.file:
        postgres, name = request.getfixturevalue("postgres"), site.database.engine.url.database
        with pytest.raises(LeafwatchError, match="already exists"):
            backup.restore(file, tmp_path / "new")
        postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")
        postgres.execute(f"CREATE DATABASE {name}")
    assert backup.restore(file, tmp_path / "new") == 1
    with Site.open(tmp_path / "new") as restored:
        assert stored(restored) == ask(restored, diagnoses.count_dated) > 10
        assert ask(restored, pictures.read, "a", one.id, "crop") == crop_and_mask()[0]
        assert b'"resend"' in ask(restored, commands.due, time.time())[0].payload
        feed(restored, batch("b", record()))


def test_restore_refuses_a_damaged_file_and_a_folder_in_use(site, tmp_path):
    write_settings(site.folder, site.settings)
    file = backup.back_up(site)
    assert "backups" not in "".join(zipfile.ZipFile(backup.back_up(site, tmp_path)).namelist())
    with pytest.raises(LeafwatchError, match="not empty"):
        backup.restore(file, site.folder)
    file.write_bytes(file.read_bytes()[:-50])
    with pytest.raises(LeafwatchError, match="not a whole"):
        backup.restore(file, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_users_tokens_and_corrections_from_the_command_line(site, tmp_path, capsys, monkeypatch):
    write_settings(site.folder, site.settings)
    monkeypatch.setattr("sys.stdin", io.StringIO(f"short\n{PASSWORD}\r\n{PASSWORD}\n"))
    assert server(site.folder, "user", "add", "Ann") == 1
    assert server(site.folder, "user", "add", "Ann", "--role", "admin") == 0
    assert server(site.folder, "user", "add", "ann") == 0
    session = accounts.log_in(site.database, "ann", PASSWORD, "", time.time())
    assert ask(site, accounts.holder, session, time.time()).role == "admin"
    capsys.readouterr()
    assert server(site.folder, "token", "add", "grafana") == 0
    assert ask(site, accounts.holder, capsys.readouterr().out.strip(), 0).role == "viewer"
    assert server(site.folder, "user", "remove", "nobody") == 1

    one, sent = pictured("a")
    feed(site, *sent)
    reviewing.answer(site, [(one.id, 0, "rust")], "ann")
    assert server(site.folder, "corrections", "--out", tmp_path / "out") == 0
    assert [file.parent.name for file in tmp_path.glob("out/*/*.jpg")] == ["rust"]
    assert server(site.folder, "corrections", "--out", tmp_path / "out") == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[web]\nprot = 80", "prot"),
        ("[web]\nport = 99999", r"web\.port"),
        ("[alerts.diseases.rust]\ncaptures = 0", "captures"),
        ('timezone = "Mars"', "Mars"),
        ("[web", "line 1"),
        ('database = "mysql://x"', "postgresql://"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, cause):
    (tmp_path / "server.toml").write_text(text + "\n")
    with pytest.raises(LeafwatchError, match=cause):
        Site.open(tmp_path)


def test_settings_saved_on_windows_are_read(tmp_path):
    (tmp_path / "server.toml").write_bytes(b"\xef\xbb\xbf[web]\r\nport = 81\r\n")
    assert read_settings(tmp_path).web.port == 81


def test_the_running_collector_keeps_nothing_of_an_export(site):
    write_settings(site.folder, replace(site.settings, broker=Broker(port=free_port())))
    feed(site, *(batch("a", *(record() for _ in range(100))) for _ in range(150)))
    with site.database.writing() as db:
        headers = {"Authorization": f"Bearer {accounts.add_token(db, 'sheet', 'viewer')}"}
    with (
        running("server", "run", "--data", site.folder, "--port", 0) as process,
        httpx.Client(base_url=address_of(process), headers=headers, trust_env=False) as client,
    ):

        def resident_after(exports):
            for _ in range(exports):
                assert client.get("/export/diagnoses.csv").text.count("\n") == 15_001
            return psutil.Process(process.pid).memory_info().rss

        settled = resident_after(4)
        assert resident_after(16) - settled < 20e6
