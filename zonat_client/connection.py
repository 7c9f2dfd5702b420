"""How to reach a server: its address, its token and whether to use TLS."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from zonat_client.addresses import DEFAULT_ADDRESS, is_loopback, split_address
from zonat_client.errors import InvalidInputError
from zonat_client.tokens import pinned

if TYPE_CHECKING:
    from zonat_client.client import Client

C = TypeVar("C")


def check_token(token: str) -> str:
    if not (token.isascii() and token.isprintable() and 0 < len(token) <= 1000) or " " in token:
        raise InvalidInputError("a token has 1 to 1000 printable ASCII characters and no space")
    return token


def read_credential(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None


def _system_roots() -> bytes | None:
    """With None, gRPC trusts the file that its own variable names, or else a bundle that no company's CA is in."""
    import ssl

    if os.environ.get("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"):
        return None
    store = ssl.get_default_verify_paths()
    files = [
        *([Path(store.cafile)] if store.cafile else []),
        *(Path(store.capath).glob("*.[0-9]") if store.capath else []),
    ]
    return b"\n".join(file.read_bytes() for file in files if os.access(file, os.R_OK)) or None


def reach(
    kind: Callable[[str, str | None, bool, bytes | None, float], C],
    address: str | None = None,
    *,
    token: str | None = None,
    tls_ca: str | Path | None = None,
    insecure: bool = False,
    wait: float = 30.0,
) -> C:
    """A channel of this kind, by the rules of `connect`."""
    address = address or os.environ.get("ZONAT_SERVER") or DEFAULT_ADDRESS
    token = token or os.environ.get("ZONAT_TOKEN")
    tls_ca = tls_ca or os.environ.get("ZONAT_TLS_CA")
    host, _ = split_address(address)
    tls = bool(tls_ca or (token and not is_loopback(host) and not insecure))
    roots = read_credential(tls_ca) if tls_ca else _system_roots() if tls else None
    return kind(address if token or tls else pinned(address), check_token(token) if token else None, tls, roots, wait)


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    tls_ca: str | Path | None = None,
    insecure: bool = False,
    wait: float = 30.0,
) -> "Client":
    """A client of the server at `address`. Each call waits up to `wait` seconds for a server that is not up.

    The address, the token and the file of trusted certificates default to ZONAT_SERVER, ZONAT_TOKEN and
    ZONAT_TLS_CA. A server that this user started on this machine needs no token. A token leaves this machine only
    under TLS (checked against the system's certificates if no file is given), unless `insecure` is set.
    """
    from zonat_client.client import Client  # pydantic is slow to load, and `zonat ask` needs none
    from zonat_client.wire.transport import GrpcTransport  # so is gRPC, and a local store needs none

    return Client(reach(GrpcTransport, address, token=token, tls_ca=tls_ca, insecure=insecure, wait=wait))
