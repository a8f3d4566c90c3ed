"""A real PostgreSQL of the tests' own, on a free loopback port."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.broker import free_port, wait_until


class Postgres:
    def __enter__(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        assert found[-1], "PostgreSQL is not installed: run scripts/test"
        programs = Path(found[-1]).resolve().parent
        self.folder, self.port = tempfile.mkdtemp(prefix="leafwatch-postgres-"), free_port()
        how = {"cwd": self.folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self.folder, "postgres")
            how["user"] = "postgres"
        initdb = [
            programs / "initdb",
            "-A",
            "trust",
            "-U",
            "test",
            "-E",
            "UTF8",
            "--locale=C",
            "-N",
        ]
        subprocess.run([*initdb, "-D", self.folder], check=True, **how)
        where = ["-D", self.folder, "-k", self.folder, "-h", "127.0.0.1", "-p", str(self.port)]
        self.process = subprocess.Popen([programs / "postgres", "-F", *where], **how)
        ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        wait_until(lambda: subprocess.run(ready).returncode == 0, what="PostgreSQL")
        return self

    def __exit__(self, *error):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)

    def url(self, name):
        return f"postgresql://test@127.0.0.1:{self.port}/{name}"

    def execute(self, sql):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(sql)

    def new_database(self):
        name = f"d{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)
