import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.server.study.support import SPACE, spend
from zonat_client import Client, DamagedStoreError, InvalidInputError, NotFoundError, StorageError, ZonatError
from zonat_server import open_local
from zonat_server.store import database as module
from zonat_server.store.database import Database
from zonat_server.study.studies import Studies


@pytest.fixture
def path(tmp_path):
    with open_local(tmp_path / "a.db") as client:
        spend(client.create_study("demo", SPACE, budget=2000, method="random"), most=500, batch=100)
    return tmp_path / "a.db"


def pragma(database, name):
    return database._connection.execute(f"PRAGMA {name}").fetchone()[0]


def test_one_holder_at_a_time_and_any_number_of_others(path):
    (link := path.with_name("link.db")).symlink_to(path)
    with closing(Database(path, hold=True)), open_local(path) as other:
        with pytest.raises(ZonatError, match="in use by another server"):
            Database(link, hold=True)
        assert other.study("demo").status().succeeded == 500
    Database(path, hold=True).close()


@pytest.mark.parametrize(("file_system", "mode"), [("ext4", "wal"), ("nfs4", "delete"), ("fuse.sshfs", "delete")])
def test_a_network_file_system_gets_no_wal(path, monkeypatch, file_system, mode):
    mounts = [("/", "ext4"), (str(path.parent), file_system), (str(path.parent / "a"), "nfs")]
    listing = [SimpleNamespace(mountpoint=point, fstype=kind) for point, kind in mounts]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: listing)
    with closing(Database(path)) as database:
        assert pragma(database, "journal_mode") == mode
        assert pragma(database, "synchronous") >= 2


@pytest.mark.parametrize("holder_on_network", [True, False])
def test_a_reader_on_another_machine_leaves_the_journal_alone(path, monkeypatch, holder_on_network):
    monkeypatch.setattr(module, "on_network", lambda _: holder_on_network)
    with closing(Database(path, hold=True)):
        before = path.read_bytes()
        monkeypatch.setattr(module, "on_network", lambda _: not holder_on_network)
        with open_local(path, create=False) as client:
            assert client.study("demo").status().succeeded == 500
        assert path.read_bytes() == before


def test_only_a_holder_turns_wal_on_again(path, monkeypatch):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = DELETE")
    monkeypatch.setattr(module, "on_network", lambda _: False)
    for hold, mode in ((False, "delete"), (True, "wal")):
        with closing(Database(path, hold=hold)) as database:
            assert pragma(database, "journal_mode") == mode


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"notes" * 100, lambda data: data[: len(data) // 2], lambda data: data[:-20000] + bytes(20000)],
    ids=["text", "truncated", "zeroed"],
)
def test_a_damaged_file_is_refused_and_left_alone(path, damage):
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(DamagedStoreError, match="damaged"):
        Database(path, hold=True)
    assert path.read_bytes() == damaged


def test_a_journal_without_its_database_is_no_fresh_start(tmp_path):
    (tmp_path / "a.db-wal").write_bytes(b"results")
    with pytest.raises(DamagedStoreError, match="journal"):
        Database(tmp_path / "a.db")


@pytest.mark.parametrize(
    ("change", "cause"), [("user_version = 999", "upgrade"), ("application_id = 0", "another program")]
)
def test_a_foreign_or_newer_database_is_refused(path, change, cause):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA {change}")
    with pytest.raises(DamagedStoreError, match=cause):
        Database(path)


def test_a_migration_keeps_the_studies_or_does_not_happen(path, monkeypatch):
    def open_with(*statements):
        monkeypatch.setattr(module, "MIGRATIONS", (*released, statements))
        monkeypatch.setattr(module, "FORMAT", len(released) + 1)
        return open_local(path)

    released = module.MIGRATIONS
    with pytest.raises(StorageError):
        open_with("CREATE TABLE notes (text)", "DELETE FROM trials", "not SQL")
    with open_with("CREATE TABLE notes (text)") as client:
        assert len(list(client.study("demo").trials())) == 500


def test_a_wrong_path_is_named(tmp_path):
    with pytest.raises(NotFoundError, match="no database"):
        Database(tmp_path / "a.db", create=False)
    with pytest.raises(NotFoundError, match="no folder"):
        Database(tmp_path / "missing" / "a.db")
    with pytest.raises(InvalidInputError, match="is a folder"):
        Database(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_acknowledges_nothing_and_the_call_can_be_repeated(path):
    database = Database(path)
    with Client(Studies(database, time.time)) as client:
        study = client.study("demo")
        (trial,) = study.ask()
        pragma(database, "max_page_count = 1")  # no larger than it is
        with pytest.raises(StorageError, match="full"):
            study.fail(trial, "\N{SNOWMAN}" * 9000)
        assert study.status().failed == 0
        pragma(database, "max_page_count = 100000")
        study.fail(trial, "\N{SNOWMAN}" * 9000)
        assert study.status().failed == 1


def test_a_backup_holds_results_that_are_still_in_the_journal(path):
    copy = path.with_name("copy.db")
    with open_local(path) as client, closing(Database(path)) as database:
        spend(client.study("demo"), most=3)
        database.back_up(copy)
        with pytest.raises(InvalidInputError, match="exists already"):
            database.back_up(copy)
        with open_local(copy) as restored:
            assert list(restored.study("demo").trials()) == list(client.study("demo").trials())
