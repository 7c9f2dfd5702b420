import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.server.study.support import SPACE, spend
from zonat_client import Client, DamagedStoreError, InvalidInputError, NotFoundError, StorageError, ZonatError
from zonat_server import open_local
from zonat_server.store import checkpointer
from zonat_server.store import database as module
from zonat_server.store.database import BusyError, Database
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


@pytest.mark.parametrize("lost", [1, 100, 4096, 5000])
@pytest.mark.parametrize("hold", [False, True])
def test_a_backup_that_was_cut_short_is_refused(path, lost, hold):
    with closing(Database(path)) as database:
        database.back_up(copy := path.with_name("copy.db"))
    copy.write_bytes(cut := copy.read_bytes()[:-lost])
    with pytest.raises(DamagedStoreError, match="damaged"):
        Database(copy, create=False, hold=hold)
    assert copy.read_bytes() == cut


def test_a_checkpoint_that_was_cut_short_is_no_damage(path):
    copy = path.with_name("copy.db")
    with open_local(path) as client:
        spend(client.study("demo"), most=200, batch=100)
        copy.write_bytes(path.read_bytes() + bytes(100))
        Path(f"{copy}-wal").write_bytes(Path(f"{path}-wal").read_bytes())
    with Client(Studies(Database(copy, hold=True), time.time)) as client:
        assert client.study("demo").status().succeeded == 700


def modes(folder):
    return {file.name: file.stat().st_mode & 0o777 for file in folder.iterdir()}


def test_every_file_is_private_unless_its_user_shares_it(tmp_path):
    umask = os.umask(0)
    try:
        with closing(Database(tmp_path / "a.db", hold=True)) as database:
            database.back_up(tmp_path / "copy.db")
            assert modes(tmp_path) == dict.fromkeys(["a.db", "a.db-wal", "a.db-shm", "a.db.lock", "copy.db"], 0o600)
    finally:
        os.umask(umask)
    for file in tmp_path.glob("a.db*"):
        file.chmod(0o660)
    with closing(Database(tmp_path / "a.db", hold=True)):
        assert {mode for name, mode in modes(tmp_path).items() if name != "copy.db"} == {0o660}


def test_a_released_database_becomes_private_when_it_is_migrated(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a.db")) as connection:
        connection.executescript((Path(__file__).parent / "formats/1.sql").read_text())
    path.chmod(0o644)
    Database(path, create=False).close()
    assert modes(tmp_path) == {"a.db": 0o644}
    with closing(Database(path, hold=True)):
        assert set(modes(tmp_path).values()) == {0o600}


def test_checkpoints_keep_the_log_short_and_nobody_can_write_during_one(tmp_path, monkeypatch):
    path, run, refusals = tmp_path / "a.db", checkpointer.Checkpointer.run, []

    def watched(self):
        with closing(sqlite3.connect(path, timeout=0)) as other, pytest.raises(sqlite3.OperationalError) as refusal:
            other.execute("BEGIN IMMEDIATE")
        refusals.append(refusal.value.sqlite_errorname)
        run(self)

    monkeypatch.setattr(checkpointer, "LOG_BYTES", 200_000)
    monkeypatch.setattr(checkpointer.Checkpointer, "run", watched)
    with Client(Studies(database := Database(path), time.time)) as client:
        assert pragma(database, "wal_autocheckpoint") == 0
        study = client.create_study("demo", SPACE, budget=1000, method="random")
        for _ in range(40):
            spend(study, most=1)
            assert Path(f"{path}-wal").stat().st_size < 300_000
    assert 3 <= len(refusals) <= 20
    assert set(refusals) == {"SQLITE_BUSY"}


@pytest.mark.parametrize("writes_first", [False, True])
def test_calls_share_a_commit_and_a_bad_one_fails_alone(path, writes_first):
    def bad():
        with database.write() as tables:
            if writes_first:
                tables.delete_study(1)
            raise KeyError

    with Client(Studies(database := Database(path), time.time)) as client:
        study, statements = client.study("demo"), []
        first, last = study.ask(2)
        database._connection.set_trace_callback(statements.append)
        outcomes = database.together([lambda: study.tell(first, 1.0), bad, lambda: study.tell(last, 2.0)])
        assert (outcomes[0], type(outcomes[1]), outcomes[2]) == ("accepted", KeyError, "accepted")
        assert statements.count("COMMIT") == (2 if writes_first else 1)
        assert study.status().succeeded == 502


def test_a_full_disk_fails_only_the_call_that_does_not_fit(path):
    with Client(Studies(database := Database(path), time.time)) as client:
        study = client.study("demo")
        first, large, last = study.ask(3)
        pragma(database, "max_page_count = 1")
        calls = (
            lambda: study.renew([first]),
            lambda: study.fail(large, "\N{SNOWMAN}" * 9000),
            lambda: study.renew([last]),
        )
        held, refusal, also_held = database.together(calls)
        assert (held, type(refusal), also_held, study.status().failed) == ([True], StorageError, [True], 0)


def test_a_write_gives_up_on_a_lock_that_is_never_released(path):
    with closing(Database(path)) as database, closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(BusyError, match="locked"), database.write(patience=0.02):
            pass
