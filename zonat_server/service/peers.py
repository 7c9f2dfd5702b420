"""Which user of this machine is at the other end of a connection. Only Linux says."""

import ipaddress
import os
import socket
import struct
from pathlib import Path

TABLES = {4: Path("/proc/net/tcp"), 16: Path("/proc/net/tcp6")}  # by the bytes in an address
PEERS_ARE_KNOWN = TABLES[4].exists()
ESTABLISHED = "01"  # a socket that its program has closed is listed as root's


def _listed(address: bytes, port: int) -> str:
    words = struct.unpack(f"={len(address) // 4}I", address)
    return f"{''.join(f'{word:08X}' for word in words)}:{port:04X}"


def is_own_user(connection: socket.socket) -> bool:
    (far, far_port, *_), (near, near_port, *_) = connection.getpeername(), connection.getsockname()
    ends = ipaddress.ip_address(far), ipaddress.ip_address(near)
    if not ends[0].is_loopback:
        return False
    # An IPv6 socket can reach an IPv4 address too.
    for prefix in (b"", bytes(10) + b"\xff\xff") if ends[0].version == 4 else (b"",):
        source, target = (prefix + end.packed for end in ends)
        wanted, table = [_listed(source, far_port), _listed(target, near_port), ESTABLISHED], TABLES[len(source)]
        for row in map(str.split, table.read_text().splitlines() if table.exists() else ()):
            if row[1:4] == wanted:
                return int(row[7]) == os.geteuid()
    return False
