"""HOST:PORT addresses."""

import ipaddress

from zonat_client.errors import InvalidInputError, brief

DEFAULT_ADDRESS = "127.0.0.1:50051"


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise InvalidInputError(f"an address is HOST:PORT, as in {DEFAULT_ADDRESS}, not {brief(address)}")
    return host, int(port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
