"""Runs slow handlers off the event loop, so that each holds up only the calls that must follow it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import grpc

from zonat_client.errors import DamagedStoreError, StorageError, ZonatError
from zonat_client.wire.codes import CODES
from zonat_server.service.handlers import Handlers
from zonat_server.service.metrics import Metrics
from zonat_server.study.studies import NeedsFitError

# These may wait for a fit. A study's wait their turn on the event loop, where waiting takes no thread.
NEED_THE_MODEL = {"Ask", "GetBest", "GetDistribution"}
# These are one transaction each, and run on the event loop, as does an ask that needs no fit. Transactions take turns
# in any case, and threads that vie for the interpreter would cost more than the calls do.
BRIEF = {"Tell", "Fail", "RenewLeases", "ReleaseLeases", "GetStudy", "GetRevision"}
DETAILS_BYTES = 2000  # a status travels percent-encoded in headers, which clients limit to 8 KiB

logger = logging.getLogger(__name__)


def _details(message: str) -> str:
    data, half = message.encode(errors="replace"), DETAILS_BYTES // 2
    return (data if len(data) <= DETAILS_BYTES else data[:half] + b" [...] " + data[-half:]).decode(errors="ignore")


class Dispatcher:
    """The servicer: each of its attributes is a method of the protocol."""

    def __init__(self, handlers: Handlers, metrics: Metrics) -> None:
        self._handlers, self._metrics = handlers, metrics
        self._threads = ThreadPoolExecutor(64, "zonat-slow")
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def __getattr__(self, method: str) -> Callable[[Any, Any], Awaitable[Any]]:
        handler, threads = getattr(self._handlers, method), self._threads
        seconds, succeeded = self._metrics.seconds.labels(method), self._metrics.calls.labels(method, "OK")

        async def run(request: Any) -> Any:
            if method in BRIEF:
                return handler(request)
            if method not in NEED_THE_MODEL:
                return await asyncio.get_running_loop().run_in_executor(threads, handler, request)
            async with self._turns.setdefault(request.study, asyncio.Lock()):
                if method == "Ask" and request.count <= 1:  # a batch mostly needs a fit
                    with suppress(NeedsFitError):
                        return handler(request, may_fit=False)
                return await asyncio.get_running_loop().run_in_executor(threads, handler, request)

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
        if not isinstance(error, ZonatError):
            logger.error("%s failed", method, exc_info=error)
            return grpc.StatusCode.INTERNAL, f"the server failed ({error!r}); its log has more"
        grave = isinstance(error, StorageError | DamagedStoreError)
        logger.log(logging.ERROR if grave else logging.DEBUG, "%s refused: %r", method, str(error))
        return CODES.get(type(error), grpc.StatusCode.UNKNOWN), str(error)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
