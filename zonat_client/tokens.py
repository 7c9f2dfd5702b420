"""The token that a server on loopback makes for itself, and leaves where only its user's clients can read it.

It is new at each start and is filed under the exact address, once the server holds that address. So whoever else
listens there, before or after, is only ever sent a token that opens nothing.
"""

import ipaddress
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zonat_client.addresses import is_loopback, split_address
from zonat_client.errors import ZonatError


def _folders() -> Iterator[Path]:
    with suppress(RuntimeError):  # a user with no home
        yield Path.home() / ".zonat"
    with suppress(FileNotFoundError):  # for a home that cannot be written
        yield Path(tempfile.gettempdir()) / f"zonat-{os.getuid() if os.name == 'posix' else 'tokens'}"


def _check_private(folder: Path) -> None:
    status = folder.lstat()
    if folder.is_symlink() and os.name == "posix" and status.st_uid == os.getuid():
        status = folder.stat()
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(0, "another user owns it or can write in it")


def pinned(address: str) -> str:
    """`localhost` is two addresses, and another user may hold the same port on the second."""
    host, port = split_address(address)
    return f"127.0.0.1:{port}" if host == "localhost" else address


def _file_name(address: str) -> str:
    """It names the machine, as several may share a home."""
    host, port = split_address(pinned(address))
    return f"{socket.gethostname()}-{ipaddress.ip_address(host.strip('[]'))}-{port}".replace(":", "_")


def find_token(address: str) -> str | None:
    """The token of the server that this user last started at `address`. None for any address but loopback."""
    if not is_loopback(split_address(address)[0]):
        return None
    found = []
    for folder in _folders():
        with suppress(OSError):
            _check_private(folder)
            path = folder / _file_name(address)
            found.append((path.stat().st_mtime, path.read_text()))
    return max(found)[1] if found else None  # a killed server leaves its file behind


def _write(address: str, token: str) -> Path:
    refusals = []
    for folder in _folders():
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            _check_private(folder)
            descriptor, partial = tempfile.mkstemp(dir=folder)  # only its owner can read it
            with os.fdopen(descriptor, "w") as file:
                file.write(token)
            return Path(partial).replace(folder / _file_name(address))
        except OSError as error:
            refusals.append(f"{folder}: {error.strerror}")
    raise ZonatError(
        f"the server cannot leave its token for your clients ({'; '.join(refusals)}). "
        "Give it and them one with ZONAT_TOKEN or --token-file"
    )


@contextmanager
def publishing(address: str, token: str) -> Iterator[None]:
    path = _write(address, token)
    try:
        yield
    finally:
        with suppress(OSError):
            if path.read_text() == token:  # else the next server has the port already
                path.unlink()
