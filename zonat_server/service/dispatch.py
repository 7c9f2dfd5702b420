"""Runs each call where it holds up only the calls that must follow it."""

import asyncio
import errno
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import grpc

from zonat_client.errors import DamagedStoreError, StorageError, ZonatError
from zonat_client.wire.codes import CODES
from zonat_server.service import open_files
from zonat_server.service.commits import Commits
from zonat_server.service.handlers import Handlers
from zonat_server.service.lines import Asks, Lines
from zonat_server.service.metrics import Metrics

# Brief calls run on the event loop. Transactions take turns in any case, and threads that vie for the interpreter would
# cost more than the calls do.
BRIEF_READS = {"GetStudy", "GetRevision", "ListFiles"}
BRIEF_WRITES = {"Fail", "RenewLeases", "ReleaseLeases"}  # and Tell
# These may wait for a fit, as may Ask. A study's wait their turn on the event loop, where waiting takes no thread.
# Any other call gets a thread at once, so that pausing a study, say, never waits behind its fits.
NEED_THE_MODEL = {"GetBest", "GetFront", "GetDistribution", "Compare"}
DETAILS_BYTES = 2000  # a status travels percent-encoded in headers, which clients limit to 8 KiB

logger = logging.getLogger(__name__)


def _details(message: str) -> str:
    data, half = message.encode(errors="replace"), DETAILS_BYTES // 2
    return (data if len(data) <= DETAILS_BYTES else data[:half] + b" [...] " + data[-half:]).decode(errors="ignore")


class Dispatcher:
    """The servicer: each of its attributes is a method of the protocol."""

    def __init__(self, handlers: Handlers, commits: Commits, metrics: Metrics) -> None:
        self._handlers, self._commits, self._metrics = handlers, commits, metrics
        self._threads = ThreadPoolExecutor(64, "zonat-slow")
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def _in_a_thread(self, handler: Callable[[Any], Any], request: Any) -> Awaitable[Any]:
        return asyncio.get_running_loop().run_in_executor(self._threads, handler, request)

    async def _in_turn(self, handler: Callable[[Any], Any], request: Any) -> Any:
        async with self._turns.setdefault(request.study, asyncio.Lock()):
            return await self._in_a_thread(handler, request)

    def _runner(self, method: str) -> Callable[[Any], Awaitable[Any]]:
        if method == "Tell":
            return Lines(self._handlers.tell_together, self._commits).answer
        handler = getattr(self._handlers, method)

        async def at_once(request: Any) -> Any:
            return handler(request)

        if method == "Ask":
            return Asks(self._handlers.ask_without_fit, partial(self._in_turn, handler), self._commits).answer
        if method in BRIEF_WRITES:
            return lambda request: self._commits.submit(partial(handler, request))
        if method in BRIEF_READS:
            return at_once
        return partial(self._in_turn if method in NEED_THE_MODEL else self._in_a_thread, handler)

    def __getattr__(self, method: str) -> Callable[[Any, Any], Awaitable[Any]]:
        run = self._runner(method)
        seconds, succeeded = self._metrics.seconds.labels(method), self._metrics.calls.labels(method, "OK")

        async def call(request: Any, context: Any) -> Any:
            began = time.perf_counter()
            try:
                reply = await run(request)
            except Exception as error:
                code, message = self._refusal(method, error)
                self._metrics.calls.labels(method, code.name).inc()
                await context.abort(code, _details(message))
            seconds.observe(time.perf_counter() - began)
            succeeded.inc()
            return reply

        return call

    @staticmethod
    def _refusal(method: str, error: Exception) -> tuple[grpc.StatusCode, str]:
        if isinstance(error, OSError) and error.errno == errno.EMFILE:
            logger.error("%s refused: %s", method, open_files.complaint())
            return grpc.StatusCode.UNAVAILABLE, open_files.complaint()  # which clients retry
        if not isinstance(error, ZonatError):
            logger.error("%s failed", method, exc_info=error)
            return grpc.StatusCode.INTERNAL, f"the server failed ({error!r}); its log has more"
        grave = isinstance(error, StorageError | DamagedStoreError)
        logger.log(logging.ERROR if grave else logging.DEBUG, "%s refused: %r", method, str(error))
        return CODES.get(type(error), grpc.StatusCode.UNKNOWN), str(error)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
