"""How to reach a server: its address, its token and whether to use TLS."""

import os
from pathlib import Path

from zonat_client.addresses import DEFAULT_ADDRESS, is_loopback, split_address
from zonat_client.client import Client
from zonat_client.errors import InvalidInputError


def check_token(token: str) -> str:
    if not (token.isascii() and token.isprintable() and 0 < len(token) <= 1000) or " " in token:
        raise InvalidInputError("a token has 1 to 1000 printable ASCII characters and no space")
    return token


def read_credential(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    tls_ca: str | Path | None = None,
    insecure: bool = False,
    wait: float = 30.0,
) -> Client:
    """A client of the server at `address`. Each call waits up to `wait` seconds for a server that is not up.

    The address, the token and the file of trusted certificates default to ZONAT_SERVER, ZONAT_TOKEN and
    ZONAT_TLS_CA. A token leaves this machine only under TLS (checked against the system's certificates if no file
    is given), unless `insecure` is set.
    """
    from zonat_client.wire.transport import GrpcTransport  # gRPC is slow to load, and a local store needs none

    address = address or os.environ.get("ZONAT_SERVER") or DEFAULT_ADDRESS
    token = token or os.environ.get("ZONAT_TOKEN")
    tls_ca = tls_ca or os.environ.get("ZONAT_TLS_CA")
    host, _ = split_address(address)
    tls = bool(tls_ca or (token and not is_loopback(host) and not insecure))
    roots = read_credential(tls_ca) if tls_ca else None
    return Client(GrpcTransport(address, check_token(token) if token else None, tls, roots, wait))
