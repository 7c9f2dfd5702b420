"""`zonat serve`."""

import logging
import queue
import signal
from contextlib import ExitStack
from pathlib import Path

import click

from zonat_client.addresses import DEFAULT_ADDRESS, is_loopback, split_address
from zonat_client.commands.options import DEFAULT_DB, db_option, insecure_option, token_option
from zonat_client.commands.output import start_logging
from zonat_client.sentences import counted
from zonat_server.cli.options import listener_options, page_link, security_of

logger = logging.getLogger(__name__)


@click.command()
@click.option(
    "--listen",
    default=DEFAULT_ADDRESS,
    metavar="HOST:PORT",
    help=f"By default {DEFAULT_ADDRESS}; port 0 takes a free one.",
)
@db_option
@listener_options
@token_option
@insecure_option
def serve(
    listen: str,
    db: Path | None,
    dashboard: str | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    token_file: Path | None,
    insecure: bool,
) -> None:
    """Serve the studies of a database over gRPC. Prints its address once it is ready."""
    start_logging(timestamps=True)
    path, security = db or DEFAULT_DB, security_of(token_file, tls_cert, tls_key, insecure)
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()  # unlike an Event, safe to fill from a signal handler
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, lambda number, _: signals.put(number)))
        from zonat_server.service.server import Server

        server = stack.enter_context(Server(path, listen, security))
        security = server.security
        whom = "for this user only" if security.private else "with a token" if security.token else "without a token"
        tls = "with" if security.tls_cert else "without"
        logger.info("serving %s on %s, %s TLS and %s", path.resolve(), server.address, tls, whom)
        is_local = is_loopback(split_address(listen)[0])
        if not (security.token and (is_local or security.tls_cert)):
            others = "other users of this machine" if is_local else "others on this network"
            logger.warning("--insecure: %s may be able to read, change and delete studies", others)
        for status in server.client.list_studies():
            if not status.finished:
                done, budget = status.evaluations, counted(status.budget, "evaluation")
                logger.info("study %r: %s after %d of %s", status.name, status.state, done, budget)
        if dashboard:
            logger.info("dashboard at %s", stack.enter_context(page_link(server, dashboard)))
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
