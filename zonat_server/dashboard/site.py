"""What each address of the dashboard answers, and to whom."""

import base64
import hmac
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from prometheus_client.exposition import generate_latest

from zonat_client.addresses import is_loopback
from zonat_client.errors import InvalidInputError, NotFoundError, ZonatError
from zonat_client.records import Status
from zonat_server.dashboard.markup import render
from zonat_server.dashboard.rationing import Rationed

if TYPE_CHECKING:
    from zonat_server.dashboard.view import View
    from zonat_server.service.server import Server

VIEWS = 16  # studies whose trials and pictures are kept


class Reply(NamedTuple):
    status: HTTPStatus
    body: str
    content_type: str = "text/plain; charset=utf-8"
    headers: tuple[tuple[str, str], ...] = ()


def _page(html: str, status: HTTPStatus = HTTPStatus.OK) -> Reply:
    return Reply(status, html, "text/html; charset=utf-8")


def _offered_token(authorization: str) -> str:
    """A program sends it as a bearer token; a browser asks its user, and sends it as a password."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() != "basic":
        return credentials if scheme.lower() == "bearer" else ""
    try:
        return base64.b64decode(credentials).decode().partition(":")[2]
    except ValueError:
        return ""


class Site:
    """The key opens the pages without the token, which could also change studies. It stays in the address and not in
    a cookie, as a browser sends a host's cookies to all of its ports, and so to the machine's other users.
    """

    def __init__(self, server: "Server", on_loopback: bool) -> None:
        self._server, self._on_loopback = server, on_loopback
        self.key = server.security.page_key
        self._view: Callable[[str, str], View] = lru_cache(VIEWS)(self._new_view)
        self._verdicts: dict[str, Rationed[bool]] = {}  # by uid
        self._lock, self._list_lock = threading.Lock(), threading.Lock()

    def _new_view(self, name: str, uid: str) -> "View":
        from zonat_server.dashboard.view import View  # SciPy is slow to load, and the page may never be opened

        return View(self._server.client, name)

    def _is_infeasible(self, status: Status) -> bool:
        try:
            return not self._server.client.study(status.name).best().feasible
        except ZonatError:  # its own page says why
            return False

    def _infeasible(self, statuses: list[Status]) -> set[str]:
        """The uids of those with no feasible answer. An answer may take a fit, so these are rationed too."""
        limited = [status for status in statuses if status.spec.problem.limits and status.succeeded + status.imported]
        with self._list_lock:
            self._verdicts = {s.uid: self._verdicts.get(s.uid) or Rationed(self._is_infeasible) for s in limited}
            return {status.uid for status in limited if self._verdicts[status.uid].get(status.state, status)}

    @staticmethod
    def link(key: str, **query: str) -> str:
        return f"?{urlencode(query | ({'key': key} if key else {}))}"

    def answer(self, target: str, host: str, authorization: str, own: bool) -> Reply:
        """`own`: the reader is known to be the user who started the server."""
        try:
            address, hostname = urlsplit(target), urlsplit(f"//{host}").hostname
        except ValueError:
            return Reply(HTTPStatus.BAD_REQUEST, "The address is malformed.")
        # Any site can point its own name at 127.0.0.1, and so have a browser read this page for it.
        if self._on_loopback and not is_loopback(hostname or ""):
            return Reply(HTTPStatus.MISDIRECTED_REQUEST, "This page answers only to localhost and loopback addresses.")
        query = dict(parse_qsl(address.query))
        key = self.key if hmac.compare_digest(query.get("key", "").encode(), self.key.encode()) else ""
        if not (own or key or self._server.security.accepts(_offered_token(authorization))):
            return Reply(
                HTTPStatus.UNAUTHORIZED,
                "This page is for the user who started the server. "
                "Give the server's token as the password (`zonat token` prints it), with any user name.",
                headers=(("WWW-Authenticate", 'Basic realm="zonat: the password is the token"'),),
            )
        try:
            return self._route(address.path, query, key)
        except (NotFoundError, InvalidInputError):
            name = query.get("study") if address.path == "/" else None
            home = ("" if address.path == "/" else "/") + self.link(key, show="all")
            return _page(render("missing.html", name=name, home=home), HTTPStatus.NOT_FOUND)
        except ZonatError as error:
            return Reply(HTTPStatus.SERVICE_UNAVAILABLE, str(error))

    def _route(self, path: str, query: dict[str, str], key: str) -> Reply:
        client = self._server.client
        if path == "/metrics":
            metrics = generate_latest(self._server.metrics.registry)
            return Reply(HTTPStatus.OK, metrics.decode(), "text/plain; version=0.0.4; charset=utf-8")
        if path != "/":
            raise NotFoundError("There is no such page.")
        home = self.link(key, show="all")
        if name := query.get("study"):
            with self._lock:
                view = self._view(name, client.study(name).status().uid)
            return _page(view.html(home))
        studies = [(status, self.link(key, study=status.name)) for status in client.list_studies()]
        if len(studies) == 1 and "show" not in query:
            return Reply(HTTPStatus.FOUND, "", headers=(("Location", studies[0][1]),))
        infeasible = self._infeasible([status for status, _ in studies])
        return _page(render("studies.html", studies=studies, infeasible=infeasible, home=home, now=time.time()))
