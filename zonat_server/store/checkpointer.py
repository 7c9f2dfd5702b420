"""Moves the write-ahead log into the database, at moments when nobody can write.

SQLite before 3.51.3 can lose pages if one connection checkpoints while another commits, and its automatic checkpoints
run after the write lock is given up. So they are off, and a second connection checkpoints while the first holds that
lock, which binds every process. (The checkpoint of the last connection to close holds an exclusive lock.)
"""

import logging
import sqlite3
from pathlib import Path

LOG_BYTES = 4 << 20

logger = logging.getLogger(__name__)


class Checkpointer:
    def __init__(self, path: Path, writer: sqlite3.Connection) -> None:
        self._path, self._log, self._writer = path, Path(f"{path}-wal"), writer
        self._connection: sqlite3.Connection | None = None
        writer.execute("PRAGMA wal_autocheckpoint = 0")
        writer.execute(f"PRAGMA journal_size_limit = {LOG_BYTES}")  # so that the log's size says when it is due

    def is_due(self) -> bool:
        try:
            return self._log.stat().st_size > LOG_BYTES
        except FileNotFoundError:  # a rollback journal is in use
            return False

    def run(self) -> None:
        """The writer holds the write lock, and has changed nothing."""
        assert self._writer.in_transaction
        try:
            if not self._connection:
                self._connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
                self._connection.execute("PRAGMA synchronous = EXTRA")
                self._connection.execute("PRAGMA fullfsync = ON")
            self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        except sqlite3.DatabaseError as error:  # the log still has everything
            logger.debug("no checkpoint of %s: %s", self._path, error)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
