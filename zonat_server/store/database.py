"""Opening a database safely, and its transactions."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import TypeVar

from zonat_client.errors import DamagedStoreError, InvalidInputError, StorageError
from zonat_server.store.checkpointer import Checkpointer
from zonat_server.store.paths import (
    InUseError,
    check_path,
    check_whole,
    create_private,
    make_private,
    on_network,
    take_hold,
)
from zonat_server.store.schema import APPLICATION_ID, FORMAT, MIGRATIONS
from zonat_server.store.tables import Tables

T = TypeVar("T")

BUSY_SECONDS = 60
POLL_SECONDS = 0.005
PRIVATE_FORMAT = 2  # older files were made readable by all. The mode of a newer one is its user's choice


class BusyError(StorageError):
    """Another process, or a long transaction of this one, has the write lock."""


class SpoiltError(Exception):
    """A call that shares a transaction failed after it had written."""


def attempt(call: Callable[[], T]) -> T | Exception:
    try:
        return call()
    except Exception as error:
        return error


class Database:
    """One connection, which threads take in turn. Other processes may have the file open too.

    With no path the store is private: it lives in memory, spills to a nameless file when large, and ends with the
    process. With `hold`, as for a server, no other process can hold it at the same time.

    A file in an older format is migrated at once with `hold` or `create`, and otherwise read as it is until the first
    write. It is never migrated under an older server.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, *, create: bool = True, hold: bool = False) -> None:
        self.path = None if path is None else Path(path).resolve()
        self._turn = threading.Lock()
        self._owner: int | None = None  # the thread that is in a write
        self._spoilt = False
        self._hold = None
        self._checkpointer: Checkpointer | None = None
        if self.path:
            check_path(self.path, create)
            create_private(self.path)
            self._hold = take_hold(self.path) if hold else None
        try:
            with self._translated():
                self._connection = sqlite3.connect(
                    self.path or "", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
                )
                self._tables = Tables(self._connection)
                self._prepare(hold, create)
        except BaseException:
            self.close()
            raise

    def _prepare(self, hold: bool, create: bool) -> None:
        run = self._connection.execute
        with self.read():
            version = self._tables.format = self._format()
            if self.path:
                check_whole(self.path, run("PRAGMA page_size").fetchone()[0])
        if hold and (fault := run("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise DamagedStoreError(f"{self.path} is damaged ({fault}); restore it from a backup")
        # The journal is stored in the file. One that is local here may be on a network for whoever else has it open,
        # so only its maker or holder turns WAL on. A reader changes nothing.
        if self.path and on_network(self.path):
            if hold or create:
                run("PRAGMA journal_mode = DELETE")
        elif self.path and (hold or not version):
            run("PRAGMA journal_mode = WAL")
        run("PRAGMA synchronous = EXTRA")  # FULL, and in DELETE mode the folder is synced as well
        run("PRAGMA fullfsync = ON")
        run("PRAGMA foreign_keys = ON")
        run("PRAGMA cache_size = -16000")
        if self.path:
            self._checkpointer = Checkpointer(self.path, self._connection)
        if version < FORMAT and (hold or not version or (create and os.access(self.path or "", os.W_OK))):
            with suppress(InUseError):
                self._migrate()

    def _migrate(self) -> None:
        """In one transaction, so that a kill leaves the file as it was."""
        with ExitStack() as held, self._writing(BUSY_SECONDS) as tables:
            if self.path and 0 < tables.format < FORMAT and not self._hold:
                try:
                    held.callback(take_hold(self.path).release)
                except InUseError:
                    raise InUseError(
                        f"{self.path} is in use by an older zonat, so this one can only read it; "
                        "connect to that server, or stop it"
                    ) from None
            for statement in chain(*MIGRATIONS[tables.format :]):
                self._connection.execute(statement)
            self._connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            self._connection.execute(f"PRAGMA user_version = {FORMAT}")
            if self.path and tables.format < PRIVATE_FORMAT:
                make_private(self.path)
        self._tables.format = FORMAT

    def _format(self) -> int:
        owner, version, tables = self._connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if owner != APPLICATION_ID and (owner or version or tables):
            raise DamagedStoreError(f"{self.path} is another program's database")
        if version > FORMAT:
            raise DamagedStoreError(
                f"{self.path} has format {version}, and this zonat reads up to {FORMAT}: upgrade it"
            )
        return version

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise self._explained(error) from error

    def _explained(self, error: sqlite3.DatabaseError) -> Exception:
        where = self.path or "the temporary store"
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return DamagedStoreError(f"{where} is damaged or is not a database ({error}); restore it from a backup")
        return StorageError(f"cannot use {where}: {error}")

    def _current_tables(self) -> Tables:
        if self._tables.format < FORMAT:  # another process may have migrated it since
            self._tables.format = self._format()
        return self._tables

    @contextmanager
    def _reading(self) -> Iterator[Tables]:
        with self._turn, self._translated():
            try:
                self._connection.execute("BEGIN")
                yield self._current_tables()
            finally:
                self._connection.rollback()

    def _begin_write(self) -> bool:
        """False if another process is writing. SQLite's own wait for it would hold up this one's readers."""
        run = self._connection.execute
        run("PRAGMA busy_timeout = 0")
        try:
            run("BEGIN IMMEDIATE")
            if self._checkpointer and self._checkpointer.is_due():
                self._checkpointer.run()
                self._connection.rollback()  # only a transaction that begins after it starts the log afresh
                run("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
        finally:
            run(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
        return self._connection.in_transaction

    @contextmanager
    def _writing(self, patience: float) -> Iterator[Tables]:
        give_up = None
        while self._turn.acquire(timeout=-1 if patience else POLL_SECONDS):
            try:
                with self._translated():
                    try:
                        if self._begin_write():
                            self._owner, self._spoilt = threading.get_ident(), False
                            yield self._current_tables()
                            if self._spoilt:
                                raise SpoiltError
                            self._connection.commit()
                            return
                    finally:
                        self._owner = None
                        self._connection.rollback()
            finally:
                self._turn.release()
            give_up = give_up or time.monotonic() + patience
            if time.monotonic() >= give_up:
                break
            time.sleep(POLL_SECONDS)
        raise BusyError(f"cannot use {self.path}: another process keeps the database locked")

    @contextmanager
    def _joining(self) -> Iterator[Tables]:
        if self._spoilt:  # SQLite may have ended the transaction, and would commit each further statement
            raise SpoiltError
        changes = self._connection.total_changes
        try:
            yield self._tables
        except BaseException as error:
            self._spoilt = isinstance(error, sqlite3.DatabaseError) or self._connection.total_changes != changes
            raise

    def read(self) -> AbstractContextManager[Tables]:
        return self._joining() if self._owner == threading.get_ident() else self._reading()

    def write(self, patience: float = BUSY_SECONDS) -> AbstractContextManager[Tables]:
        """All or nothing, and on disk when the block ends. Inside another write, it is a part of that."""
        if self._owner == threading.get_ident():
            return self._joining()
        if self._tables.format < FORMAT:
            self._migrate()
        return self._writing(patience)

    def together(self, calls: Sequence[Callable[[], T]]) -> list[T | Exception]:
        """What each call returns or raises, as if they ran in turn, but for one commit. A call may be run twice.

        Raises BusyError rather than wait for the lock. There are no savepoints, which would cost every call two more
        statements: a bad call nearly always fails before it writes.
        """
        try:
            with self.write(patience=0):
                return [attempt(call) for call in calls]
        except BusyError:
            raise
        except (SpoiltError, StorageError, DamagedStoreError):
            return [attempt(call) for call in calls]

    def back_up(self, target: Path) -> None:
        """A consistent copy, made while others go on writing. It appears whole or not at all."""
        if target.exists():
            raise InvalidInputError(f"{target} exists already")
        partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
        try:
            create_private(partial)
            with self._turn, closing(sqlite3.connect(partial)) as copy:
                self._connection.backup(copy)
            partial.rename(target)
        except sqlite3.DatabaseError as error:
            raise StorageError(f"cannot copy {self.path} to {target}: {error}") from error
        finally:
            partial.unlink(missing_ok=True)

    def close(self) -> None:
        with self._turn:
            if self._checkpointer:
                self._checkpointer.close()
            if hasattr(self, "_connection"):
                self._connection.close()
            if self._hold:
                self._hold.release()
