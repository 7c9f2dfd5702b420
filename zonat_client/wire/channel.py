"""A connection to a server, with retries. It imports little, as `zonat ask` is started once for every trial."""

import random
import time
from typing import Any

import grpc

from zonat_client import limits
from zonat_client.errors import InvalidInputError, UnavailableError, ZonatError
from zonat_client.tokens import find_token
from zonat_client.wire.codes import ERRORS
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb
from zonat_client.wire.zonat.v1.zonat_pb2_grpc import ZonatServiceStub

# Calls have no deadline, as an ask may wait for a long fit. Pings find a server that died without a word.
PING_MS = 15_000
CHANNEL_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.keepalive_time_ms", PING_MS),
    ("grpc.keepalive_timeout_ms", PING_MS),
    ("grpc.http2.ping_timeout_ms", PING_MS),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_send_message_length", limits.REQUEST_BYTES),
)
# A server that is shutting down cancels the calls that it has not begun.
RETRIED = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.DEADLINE_EXCEEDED)
SHORTEST_GREETING = 2.0  # seconds: with a `wait` of 0, a server that is up must still have time to answer


class Channel:
    def __init__(self, address: str, token: str | None, tls: bool, roots: bytes | None, wait: float) -> None:
        if tls:
            self._channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(roots), CHANNEL_OPTIONS)
        else:
            self._channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)
        self.stub = ZonatServiceStub(self._channel)
        self._token_given, self._token = bool(token), token or find_token(address)
        self.address, self._tls, self._wait = address, tls, wait
        self.revision = 0  # the server's; 0 until it has answered, and again once it has been out of reach

    def call(self, method: Any, request: Any) -> Any:
        give_up, pause = None if self.revision else time.monotonic() + self._wait, 0.05
        while True:
            metadata = (("authorization", f"Bearer {sent}"),) if (sent := self._token) else ()
            try:
                if give_up is not None:
                    # Only this call has a deadline: gRPC would wait 20 s at a port that is open but silent.
                    timeout = min(max(give_up - time.monotonic(), SHORTEST_GREETING), 86_400)
                    self.ask_revision(pb.GetRevisionRequest(), timeout=timeout, metadata=metadata)
                return method(request, metadata=metadata)
            except grpc.RpcError as error:
                code, details = error.code(), error.details() or ""
            if code == grpc.StatusCode.UNAUTHENTICATED and not self._token_given:
                self._token = find_token(self.address) or sent  # a local server makes a new one at each start
                if self._token != sent:
                    continue
            if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
                raise InvalidInputError(f"a request may hold {limits.REQUEST_BYTES >> 20} MiB at most: {details}")
            if code not in RETRIED:
                raise ERRORS.get(code, ZonatError)(details)
            self.revision, give_up = 0, give_up or time.monotonic() + self._wait
            if (left := give_up - time.monotonic()) <= 0:
                cause = self._cause(code, details)
                raise UnavailableError(f"no server answered at {self.address} in {self._wait:g} s: {cause}")
            time.sleep(min(pause * random.uniform(0.5, 1), left))
            pause = min(2 * pause, 1.0)

    def ask_revision(self, request: pb.GetRevisionRequest, **options: Any) -> int:
        try:
            revision = self.stub.GetRevision(request, **options).revision
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNIMPLEMENTED:
                raise
            revision = 1
        self.revision = revision
        return revision

    def _cause(self, code: grpc.StatusCode, details: str) -> str:
        if code == grpc.StatusCode.DEADLINE_EXCEEDED or "refused" in details:
            return "it is not up yet, or the address is wrong."
        return f"{details}." + ("" if self._tls else " If it uses TLS, set ZONAT_TLS_CA to its certificate.")

    def close(self) -> None:
        self._channel.close()
