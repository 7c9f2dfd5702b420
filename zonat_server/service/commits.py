"""Brief writes that arrive together share one commit, and each is answered only once that is on disk."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from zonat_server.store.database import BUSY_SECONDS, POLL_SECONDS, BusyError, Database

T = TypeVar("T")

MOST = 64  # calls in a commit, which the event loop's other work waits for
QUIET_ROUNDS = 6  # gRPC hands over one call at a time, a few rounds of the event loop apart
QUIET_SECONDS, GATHER_SECONDS = 0.001, 0.01
SIGN_OF_A_CROWD, CROWD, ENOUGH = 3, 8, 16  # new calls since the last commit


class _Write(NamedTuple):
    call: Callable[[], Any]
    answer: asyncio.Future[Any]
    arrived: float


def settle(answer: asyncio.Future[Any], outcome: Any) -> None:
    if answer.done():  # its caller left
        return
    if isinstance(outcome, Exception):
        answer.set_exception(outcome)
    else:
        answer.set_result(outcome)


class Commits:
    """It lives on the event loop, and never blocks that to wait for the write lock."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[_Write] = []
        self._task: asyncio.Task[None] | None = None
        self._new, self._crowded = 0, False
        self.locked_out = False

    def note_arrival(self) -> None:
        self._new += 1

    def submit(self, call: Callable[[], T]) -> asyncio.Future[T]:
        """As for `Database.together`, the call may be run twice."""
        loop = asyncio.get_running_loop()
        self._waiting.append(write := _Write(call, loop.create_future(), time.monotonic()))
        self.note_arrival()
        self._task = self._task or loop.create_task(self._commit_all())
        return write.answer

    async def _gather(self) -> None:
        """Until no more calls come. Only a crowd waits on a timer, which would halve the pace of a lone client."""
        quiet, give_up = 0, time.monotonic() + GATHER_SECONDS
        while quiet < (1 if self._crowded else QUIET_ROUNDS) and self._new < ENOUGH and time.monotonic() < give_up:
            before = self._new
            await asyncio.sleep(QUIET_SECONDS if self._crowded else 0)
            quiet = quiet + 1 if self._new == before else 0
        self._crowded, self._new = self._new >= (CROWD if self._crowded else SIGN_OF_A_CROWD), 0

    async def _commit_all(self) -> None:
        while self._waiting:
            await self._gather()
            writes = self._waiting[:MOST]
            try:
                outcomes = self._database.together([write.call for write in writes])
                self.locked_out = False
            except BusyError as error:
                outcomes = [error for write in writes if time.monotonic() - write.arrived > BUSY_SECONDS]
                self.locked_out = True
            except Exception as error:
                outcomes = [error] * len(writes)
            for write, outcome in zip(writes, outcomes, strict=False):
                settle(write.answer, outcome)
            del self._waiting[: len(outcomes)]
            if self.locked_out:
                await asyncio.sleep(POLL_SECONDS)
        self._task, self.locked_out = None, False
