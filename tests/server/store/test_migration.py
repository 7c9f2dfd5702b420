"""A file in format 1 under this release: read as it is, migrated whole, or left whole."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import filelock
import pytest

from tests.server.store.test_formats import FOLDER, contents
from zonat_client import ZonatError
from zonat_server import open_local
from zonat_server.store.database import Database
from zonat_server.store.schema import FORMAT, MIGRATIONS

# Dies as SQLite begins the statement named.
KILLED = """
import os, signal, sqlite3, sys
from zonat_server.store.database import Database

def connect(*arguments, connect=sqlite3.connect, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(lambda text: text == sys.argv[2] and os.kill(os.getpid(), signal.SIGKILL))
    return connection

sqlite3.connect = connect
Database(sys.argv[1], hold=True)
"""


@pytest.fixture
def path(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.executescript((FOLDER / "1.sql").read_text() + "PRAGMA journal_mode = WAL;")
    return tmp_path / "a.db"


def stored(path):
    """The format, and every row of every table."""
    with closing(sqlite3.connect(path)) as connection:
        run = connection.execute
        assert run("PRAGMA integrity_check").fetchall() == [("ok",)]
        names = [name for (name,) in run("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return run("PRAGMA user_version").fetchone()[0], {n: run(f"SELECT * FROM {n}").fetchall() for n in names}


@pytest.mark.parametrize("statement", [MIGRATIONS[1][-1], "COMMIT"], ids=["halfway", "at the end"])
def test_a_killed_migration_leaves_the_old_file_and_the_next_loses_nothing(path, statement):
    _, before = stored(path)
    assert subprocess.run([sys.executable, "-c", KILLED, path, statement], check=False).returncode == -signal.SIGKILL
    assert stored(path) == (1, before)
    Database(path, hold=True).close()
    version, after = stored(path)
    assert version == FORMAT
    for table, rows in before.items():
        assert [new[: len(old)] for old, new in zip(rows, after[table], strict=True)] == rows


def test_reading_and_copying_change_nothing_and_the_first_write_migrates(path):
    before, copy = path.read_bytes(), path.with_name("copy.db")
    with open_local(path, create=False) as client, closing(Database(path, create=False)) as database:
        seen = contents(client)
        client.study("mixed").best()
        database.back_up(copy)
    assert path.read_bytes() == before
    assert stored(copy) == stored(path)

    with open_local(path, create=False) as reader, open_local(path, create=False) as writer:
        assert contents(reader) == seen
        study = writer.study("mixed")
        study.tell(trial := next(t for t in study.trials() if t.state == "running"), {"value": 1, "late": 2})
        assert next(reader.study("mixed").trials(trial.id - 1)).outputs == {"value": 1, "late": 2}
    assert stored(path)[0] == FORMAT


@pytest.mark.parametrize("create", [True, False])
def test_an_older_servers_file_can_be_read_and_is_not_migrated_under_it(path, create):
    before = stored(path)
    with filelock.FileLock(f"{path}.lock") as server, open_local(path, create=create) as client:
        assert client.study("finished").best().confirmed
        with pytest.raises(ZonatError, match="in use by an older zonat"):
            client.study("mixed").set_budget(50)
        assert stored(path) == before
        server.release()
        assert client.study("mixed").set_budget(50).budget == 50
