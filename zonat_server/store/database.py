"""Opening a database safely, and its transactions."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from itertools import chain
from pathlib import Path

import filelock
import psutil

from zonat_client.errors import DamagedStoreError, InvalidInputError, NotFoundError, StorageError, ZonatError
from zonat_server.store.schema import APPLICATION_ID, FORMAT, MIGRATIONS
from zonat_server.store.tables import Tables

# WAL needs memory shared by all who open the file, which these cannot give across machines.
NETWORK_FILE_SYSTEMS = (
    *("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "afs", "panfs", "wekafs", "orangefs", "pvfs"),
    *("gfs", "ocfs", "glusterfs", "9p", "virtiofs", "vboxsf", "davfs", "webdav", "fuse"),
)
BUSY_SECONDS = 60


class InUseError(ZonatError):
    """Another process holds the database."""


def on_network(path: Path) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    # Of two mounts on one point, the later is in force.
    innermost = sorted(mounts, key=lambda mount: len(mount.mountpoint))[-1:]
    return any(mount.fstype.startswith(NETWORK_FILE_SYSTEMS) for mount in innermost)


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
        self._hold = None
        if self.path:
            self._check_path(self.path, create)
            self._hold = self._take_hold(self.path) if hold else None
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

    @staticmethod
    def _check_path(path: Path, create: bool) -> None:
        if path.is_dir():
            raise InvalidInputError(f"{path} is a folder; a database is a file")
        if not path.parent.is_dir():
            raise NotFoundError(f"there is no folder {path.parent} for the database")
        journal = path.with_name(f"{path.name}-wal")
        if not (path.exists() and path.stat().st_size) and journal.exists() and journal.stat().st_size:
            raise DamagedStoreError(
                f"{path} is missing or empty, but its journal {journal.name} is there. "
                "Restore the database from a backup, or delete the journal to start afresh."
            )
        if not create and not path.exists():
            raise NotFoundError(f"there is no database at {path}")

    @staticmethod
    def _take_hold(path: Path) -> filelock.BaseFileLock:
        lock = filelock.FileLock(f"{path}.lock", thread_local=False)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise InUseError(f"{path} is in use by another server or run; connect to it, or use another file") from None
        except OSError as error:
            raise StorageError(f"cannot lock {path}: {error.strerror}") from None
        return lock

    def _prepare(self, hold: bool, create: bool) -> None:
        run = self._connection.execute
        version = self._tables.format = self._format()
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
        if version < FORMAT and (hold or not version or (create and os.access(self.path or "", os.W_OK))):
            with suppress(InUseError):
                self._migrate()

    def _migrate(self) -> None:
        """In one transaction, so that a kill leaves the file as it was."""
        with ExitStack() as held, self._transaction("BEGIN IMMEDIATE") as tables:
            if self.path and 0 < tables.format < FORMAT and not self._hold:
                try:
                    held.callback(self._take_hold(self.path).release)
                except InUseError:
                    raise InUseError(
                        f"{self.path} is in use by an older zonat, so this one can only read it; "
                        "connect to that server, or stop it"
                    ) from None
            for statement in chain(*MIGRATIONS[tables.format :]):
                self._connection.execute(statement)
            self._connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            self._connection.execute(f"PRAGMA user_version = {FORMAT}")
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

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Tables]:
        with self._turn:
            try:
                try:
                    self._connection.execute(begin)
                    if self._tables.format < FORMAT:  # another process may have migrated it since
                        self._tables.format = self._format()
                    yield self._tables
                    self._connection.commit()
                finally:
                    self._connection.rollback()
            except sqlite3.DatabaseError as error:
                raise self._explained(error) from error

    def read(self) -> AbstractContextManager[Tables]:
        return self._transaction("BEGIN")

    def write(self) -> AbstractContextManager[Tables]:
        """All or nothing, and on disk when the block ends."""
        if self._tables.format < FORMAT:
            self._migrate()
        return self._transaction("BEGIN IMMEDIATE")

    def back_up(self, target: Path) -> None:
        """A consistent copy, made while others go on writing. It appears whole or not at all."""
        if target.exists():
            raise InvalidInputError(f"{target} exists already")
        partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
        try:
            with self._turn, closing(sqlite3.connect(partial)) as copy:
                self._connection.backup(copy)
            partial.rename(target)
        except sqlite3.DatabaseError as error:
            raise StorageError(f"cannot copy {self.path} to {target}: {error}") from error
        finally:
            partial.unlink(missing_ok=True)

    def close(self) -> None:
        with self._turn:
            if hasattr(self, "_connection"):
                self._connection.close()
            if self._hold:
                self._hold.release()
