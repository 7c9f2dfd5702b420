"""A gRPC server on a database, run by a thread of its own."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from contextlib import ExitStack, closing
from typing import Any, Self, TypeVar

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from zonat_client import limits
from zonat_client.addresses import split_address
from zonat_client.client import Client
from zonat_client.errors import ZonatError
from zonat_client.tokens import pinned, publishing
from zonat_client.wire.zonat.v1 import zonat_pb2, zonat_pb2_grpc
from zonat_server.service import open_files
from zonat_server.service.clock import Clock
from zonat_server.service.commits import Commits
from zonat_server.service.dispatch import Dispatcher
from zonat_server.service.handlers import Handlers
from zonat_server.service.metrics import Metrics
from zonat_server.service.security import Security, TokenCheck
from zonat_server.store.database import Database
from zonat_server.study.studies import Studies

T = TypeVar("T")

SERVICE = zonat_pb2.DESCRIPTOR.services_by_name["ZonatService"].full_name
GRACE_SECONDS = 5
OPTIONS = (
    ("grpc.so_reuseport", 0),  # else a second server would share the port in silence
    ("grpc.max_receive_message_length", limits.REQUEST_BYTES),
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.keepalive_permit_without_calls", 1),
    # Past these, calls that arrive together are turned away. A whole farm may start at once.
    ("grpc.server.max_pending_requests", 100_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
)


class Server:
    """Serves from when it is made until `close`. With port 0, `address` says which port it got."""

    def __init__(
        self, path: str | os.PathLike[str] | None, listen: str = "127.0.0.1:0", security: Security | None = None
    ) -> None:
        self.security = (security or Security()).in_force()
        self.security.check_host(split_address(listen)[0])
        with ExitStack() as stack:
            clock = Clock()
            studies = Studies(Database(path, hold=True), clock.now)
            self.client = stack.enter_context(Client(studies))  # in process, past the token
            self.metrics = Metrics(self.client)
            commits = Commits(studies.database)
            dispatcher = Dispatcher(Handlers(studies), commits, self.metrics)
            stack.callback(dispatcher.close)
            clock.start(studies)
            self._loop = stack.enter_context(closing(asyncio.new_event_loop()))
            thread = threading.Thread(target=self._loop.run_forever, name="zonat-server", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(self._loop.call_soon_threadsafe, self._loop.stop)
            token_file = stack.enter_context(ExitStack())  # there before the first call, and gone after the last
            listen = pinned(listen) if self.security.private else listen
            self.address = f"{split_address(listen)[0]}:{self._wait_for(self._bind(listen, dispatcher))}"
            stack.callback(lambda: self._wait_for(self._stop()))
            try:
                if self.security.private and self.security.token:
                    token_file.enter_context(publishing(self.address, self.security.token))
            finally:  # gRPC lets go of a port only if it has started
                self._wait_for(self._start(clock.keep(studies, commits), open_files.watch()))
            self._stack = stack.pop_all()

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _bind(self, listen: str, dispatcher: Dispatcher) -> int:
        guards = [TokenCheck(self.security)] if self.security.token else []
        room = ("grpc.max_allowed_incoming_connections", open_files.make_room())
        self._server = server = grpc.aio.server(interceptors=guards, options=(*OPTIONS, room))
        zonat_pb2_grpc.add_ZonatServiceServicer_to_server(dispatcher, server)
        self._health = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        await self._health.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        reflection.enable_server_reflection((SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME), server)
        credentials = self.security.credentials()
        try:
            return server.add_secure_port(listen, credentials) if credentials else server.add_insecure_port(listen)
        except RuntimeError:
            raise ZonatError(f"cannot listen on {listen}: the port is taken, or the host is not this machine") from None

    async def _start(self, *duties: Coroutine[Any, Any, None]) -> None:
        self._duties = [asyncio.create_task(duty) for duty in duties]
        await self._server.start()

    async def _stop(self) -> None:
        await self._health.enter_graceful_shutdown()
        await self._server.stop(GRACE_SECONDS)
        unfinished = asyncio.all_tasks() - {asyncio.current_task()}
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)

    def close(self) -> None:
        """Answer the calls that have begun, then let go of the port and the database."""
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
