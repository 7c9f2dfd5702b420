"""Each worker's connection is an open file, and a process may often have only 1,024."""

import asyncio
import logging
import os
import sys
from contextlib import suppress

if HAS_A_LIMIT := sys.platform != "win32":
    import resource

WANTED = 65_536
SPARE = 128  # for the database, the dashboard and modules that are loaded late
CHECK_SECONDS, QUIET_SECONDS = 1, 600

logger = logging.getLogger(__name__)


def _limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] if HAS_A_LIMIT else WANTED


def _connections() -> int:
    return min(max(_limit() - SPARE, _limit() // 2), 2**31 - 1)


def make_room() -> int:
    """Raise the limit as far as a user may. Returns how many connections it allows."""
    if HAS_A_LIMIT:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = WANTED if hard == resource.RLIM_INFINITY else min(WANTED, hard)
        with suppress(ValueError):  # macOS has a lower bound of its own
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return _connections()


def complaint() -> str:
    return (
        f"the server is at its limit of {_limit():,} open files, so clients past about {_connections():,} must wait: "
        "raise the hard limit (`ulimit -Hn`; LimitNOFILE under systemd) and start it again"
    )


def _is_full() -> bool:
    try:
        os.close(lowest_free := os.open(os.devnull, os.O_RDONLY))
    except OSError:
        return True
    return lowest_free >= _connections()


async def watch() -> None:
    """gRPC turns connections away in silence."""
    while True:
        if full := _is_full():
            logger.warning(complaint())
        await asyncio.sleep(QUIET_SECONDS if full else CHECK_SECONDS)
