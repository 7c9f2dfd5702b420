"""Who may reach a server."""

import hmac
import secrets
import socket
import ssl
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import grpc

from zonat_client.addresses import is_loopback
from zonat_client.connection import check_token, read_credential
from zonat_client.errors import InvalidInputError
from zonat_server.service.key_types import check_key_type
from zonat_server.service.peers import PEERS_ARE_KNOWN, is_own_user

PRIVATE = (
    "this server is for the user who started it, and needs a token. That user's zonat finds it at the server's own "
    "address, unless ZONAT_TOKEN is set to another; `zonat token` prints it. To share a server, start it with "
    "--token-file or ZONAT_TOKEN"
)


@dataclass(frozen=True)
class Security:
    token: str | None = field(default=None, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    insecure: bool = False  # allows listening without a token, and off loopback without TLS
    private: bool = False  # the server made the token itself, for its user alone

    def __post_init__(self) -> None:
        if self.token is not None:
            check_token(self.token)
        if bool(self.tls_cert) != bool(self.tls_key):
            raise InvalidInputError("TLS needs both --tls-cert and --tls-key")
        if self.tls_cert:
            self.ssl_context()
            check_key_type(self.tls_cert)

    def in_force(self) -> Self:
        """A server that was given no token makes one."""
        if self.insecure or (self.token and not self.private):
            return self
        return replace(self, token=secrets.token_urlsafe(), private=True)

    def check_host(self, host: str) -> None:
        if not (is_loopback(host) or self.insecure or (self.token and not self.private and self.tls_cert)):
            raise InvalidInputError(
                f"listening on {host} opens the server to the network, so it needs a token (--token-file or "
                "ZONAT_TOKEN) and TLS (--tls-cert, --tls-key), or else --insecure"
            )

    def accepts(self, token: str) -> bool:
        return self.token is None or hmac.compare_digest(token.encode(errors="replace"), self.token.encode())

    def admits(self, connection: socket.socket) -> bool:
        """A browser cannot read the token's file, so the dashboard knows its own user by the connection."""
        return self.private and is_own_user(connection)

    @property
    def page_key(self) -> str:
        """For the dashboard's link, where `admits` will not do. It only reads, and lasts as long as the token."""
        if self.token is None or (self.private and PEERS_ARE_KNOWN):
            return ""
        return hmac.new(self.token.encode(), b"zonat dashboard", "sha256").hexdigest()[:32]

    def ssl_context(self) -> ssl.SSLContext | None:
        if not self.tls_cert:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.tls_cert, self.tls_key, password="")
        except OSError as error:
            raise InvalidInputError(
                f"{self.tls_cert} and {self.tls_key} must be a PEM certificate and its unencrypted key: {error}"
            ) from None
        return context

    def credentials(self) -> grpc.ServerCredentials | None:
        if not (self.tls_cert and self.tls_key):
            return None
        return grpc.ssl_server_credentials([(read_credential(self.tls_key), read_credential(self.tls_cert))])


class TokenCheck(grpc.aio.ServerInterceptor):
    """On every call, health checks and reflection too, before its message is read."""

    def __init__(self, security: Security) -> None:
        self._security = security

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        scheme, _, token = dict(handler_call_details.invocation_metadata).get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._security.accepts(token):
            return await continuation(handler_call_details)
        if self._security.private:
            cause = PRIVATE
        else:
            cause = f"{'the token is wrong' if token else 'this server needs a token'}: set ZONAT_TOKEN"

        async def refuse(requests: Any, context: Any) -> None:
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, cause)

        return grpc.stream_stream_rpc_method_handler(refuse)
