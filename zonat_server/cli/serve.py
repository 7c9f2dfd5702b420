"""`zonat serve`."""

import logging
import queue
import signal
from contextlib import ExitStack
from typing import Annotated

import typer

from zonat_client.addresses import DEFAULT_ADDRESS, is_loopback, split_address
from zonat_client.commands.answer import counted
from zonat_client.commands.options import DEFAULT_DB, Db
from zonat_client.commands.output import start_logging
from zonat_server.cli.options import Dashboard, Guard

logger = logging.getLogger(__name__)


def serve(
    guard: Guard,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Port 0 takes a free one.")] = DEFAULT_ADDRESS,
    db: Db = None,
    dashboard: Dashboard = None,
) -> None:
    """Serve the studies of a database over gRPC. Prints its address once it is ready."""
    start_logging(timestamps=True)
    path, security = db or DEFAULT_DB, guard.security()
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()  # unlike an Event, safe to fill from a signal handler
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, lambda number, _: signals.put(number)))
        from zonat_server.service.server import Server

        server = stack.enter_context(Server(path, listen, security))
        logger.info(
            "serving %s on %s, %s TLS and %s a token",
            *(path.resolve(), server.address),
            *("with" if setting else "without" for setting in (security.tls_cert, security.token)),
        )
        if not (is_loopback(split_address(listen)[0]) or (security.token and security.tls_cert)):
            logger.warning("--insecure: others on this network may be able to read, change and delete studies")
        for status in server.client.list_studies():
            if not status.finished:
                done, budget = status.evaluations, counted(status.budget, "evaluation")
                logger.info("study %r: %s after %d of %s", status.name, status.state, done, budget)
        if dashboard:
            from zonat_server.dashboard import serve_page

            logger.info("dashboard at %s", stack.enter_context(serve_page(server, dashboard)))
        print(server.address, flush=True)
        logger.info("%s: answering the calls that have begun", _next_signal(signals).name)
    logger.info("stopped")


def _next_signal(signals: queue.SimpleQueue[int]) -> signal.Signals:
    while True:
        try:
            # A signal that reaches one of gRPC's threads does not wake this one, which alone runs the handler.
            return signal.Signals(signals.get(timeout=0.2))
        except queue.Empty:
            pass
