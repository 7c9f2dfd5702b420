"""A database as files: where they are, whether they are whole, and who may read them."""

import os
from contextlib import suppress
from pathlib import Path

import filelock
import psutil

from zonat_client.errors import DamagedStoreError, InvalidInputError, NotFoundError, StorageError, ZonatError

# WAL needs memory shared by all who open the file, which these cannot give across machines.
NETWORK_FILE_SYSTEMS = (
    *("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "afs", "panfs", "wekafs", "orangefs", "pvfs"),
    *("gfs", "ocfs", "glusterfs", "9p", "virtiofs", "vboxsf", "davfs", "webdav", "fuse"),
)


class InUseError(ZonatError):
    """Another process holds the database."""


def on_network(path: Path) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    # Of two mounts on one point, the later is in force.
    innermost = sorted(mounts, key=lambda mount: len(mount.mountpoint))[-1:]
    return any(mount.fstype.startswith(NETWORK_FILE_SYSTEMS) for mount in innermost)


def _size(path: Path, suffix: str = "") -> int:
    try:
        return Path(f"{path}{suffix}").stat().st_size
    except FileNotFoundError:
        return 0


def check_path(path: Path, create: bool) -> None:
    if path.is_dir():
        raise InvalidInputError(f"{path} is a folder; a database is a file")
    if not path.parent.is_dir():
        raise NotFoundError(f"there is no folder {path.parent} for the database")
    if not _size(path) and _size(path, "-wal"):
        raise DamagedStoreError(
            f"{path} is missing or empty, but its journal {path.name}-wal is there. "
            "Restore the database from a backup, or delete the journal to start afresh."
        )
    if not create and not path.exists():
        raise NotFoundError(f"there is no database at {path}")
    if path.exists() and not os.access(path, os.R_OK):
        raise StorageError(f"cannot read {path}: it is private to another user")


def check_whole(path: Path, page_bytes: int) -> None:
    """SQLite notices lost pages, but reads the lost end of a page as zeros.

    A checkpoint that was cut short may leave part of a page too, but then the log has all of it.
    """
    if (part := _size(path) % page_bytes) and not _size(path, "-wal"):
        raise DamagedStoreError(
            f"{path} is damaged (its last page has {part} of {page_bytes} bytes, as in a copy that was cut short); "
            "restore it from a backup"
        )


def create_private(path: Path) -> None:
    """SQLite gives its journals the mode of the database. If this fails, so will SQLite, which says why."""
    with suppress(OSError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def make_private(path: Path) -> None:
    for suffix in ("", "-wal", "-shm", "-journal", ".lock"):
        with suppress(OSError):  # it is absent or another user's, or the file system has no modes
            file = Path(f"{path}{suffix}")
            file.chmod(file.stat().st_mode & 0o700)


def take_hold(path: Path) -> filelock.BaseFileLock:
    try:
        lock = filelock.FileLock(f"{path}.lock", mode=path.stat().st_mode & 0o666 | 0o600, thread_local=False)
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise InUseError(f"{path} is in use by another server or run; connect to it, or use another file") from None
    except FileNotFoundError:
        raise StorageError(f"cannot create {path}: its folder cannot be written") from None
    except OSError as error:
        raise StorageError(f"cannot lock {path}: {error.strerror}") from None
    return lock
