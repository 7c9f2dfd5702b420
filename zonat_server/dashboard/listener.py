"""The dashboard's HTTP listener, under the rules of the server that it shows."""

import ipaddress
import logging
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from typing import TYPE_CHECKING, Any

from zonat_client.addresses import is_loopback, split_address
from zonat_client.errors import ZonatError
from zonat_server.dashboard.markup import LIVE_POLICY
from zonat_server.dashboard.site import Site

if TYPE_CHECKING:
    from zonat_server.service.security import Security
    from zonat_server.service.server import Server

HEADERS = (
    ("Content-Security-Policy", LIVE_POLICY),
    ("X-Content-Type-Options", "nosniff"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "no-referrer"),
    ("Cache-Control", "no-store"),
)

logger = logging.getLogger(__name__)


class _Handler(BaseHTTPRequestHandler):
    """It has GET alone, so every other method is refused."""

    server: "_Listener"
    timeout = 30
    server_version, sys_version = "zonat", ""

    def do_GET(self) -> None:
        host, authorization = (self.headers.get(name, "") for name in ("Host", "Authorization"))
        reply = self.server.site.answer(self.path, host, authorization, self.server.security.admits(self.connection))
        body = reply.body.encode()
        self.send_response(reply.status)
        own = ("Content-Type", reply.content_type), ("Content-Length", str(len(body)))
        for header in (*HEADERS, *own, *reply.headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """An open page asks every few seconds, and its address holds the key."""


class _Listener(socketserver.ThreadingTCPServer):
    """Not `http.server`'s own, which looks its address up in the DNS."""

    allow_reuse_address = sys.platform != "win32"  # where it would let two servers share a port
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int, site: Site, security: "Security") -> None:
        self.security = security
        self.address_family, self.site = socket.AF_INET6 if ":" in host else socket.AF_INET, site
        super().__init__((host.strip("[]"), port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a reader who left, or who does not speak TLS
            logger.exception("the dashboard could not answer")


@contextmanager
def serve_page(server: "Server", listen: str, *, study: str | None = None, with_key: bool = True) -> Iterator[str]:
    """Serve the pages and `/metrics` on HOST:PORT, and give the address to open: that of `study`, if one is named.

    Where readers need one, the address holds a key that allows reading. An address for a log is given without.
    """
    host, port = split_address(listen)
    server.security.check_host(host)
    site, tls = Site(server, is_loopback(host)), server.security.ssl_context()
    try:
        listener = _Listener(host, port, site, server.security)
    except OSError as error:
        raise ZonatError(f"the dashboard cannot listen on {listen}: {error.strerror}") from None
    with listener:
        if tls:  # shaking hands in each request's own thread, so that a silent caller holds up nobody
            listener.socket = tls.wrap_socket(listener.socket, server_side=True, do_handshake_on_connect=False)
        bound, port = listener.socket.getsockname()[:2]
        if ipaddress.ip_address(bound).is_unspecified:
            host = socket.gethostname()
        query = site.link(site.key if with_key else "", **({"study": study} if study else {})).removesuffix("?")
        threading.Thread(target=listener.serve_forever, args=(0.2,), name="zonat-dashboard", daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://{host}:{port}/{query}"
        finally:
            listener.shutdown()
