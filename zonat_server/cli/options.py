"""The options of commands that listen."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from zonat_client.commands.options import PATH, read_token

if TYPE_CHECKING:
    from zonat_server.service.security import Security
    from zonat_server.service.server import Server


def listener_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--tls-key", type=PATH, metavar="FILE", help="The certificate's key."),
        click.option("--tls-cert", type=PATH, metavar="FILE", help="Serve TLS with this certificate."),
        click.option("--dashboard", metavar="HOST:PORT", help="Also serve a live, read-only page, and /metrics, here."),
    ):
        command = option(command)
    return command


def security_of(token_file: Path | None, tls_cert: Path | None, tls_key: Path | None, insecure: bool) -> "Security":
    from zonat_server.service.security import Security

    return Security(read_token(token_file), tls_cert, tls_key, insecure)


def page_link(server: "Server", address: str, study: str | None = None) -> AbstractContextManager[str]:
    """Serves the dashboard. Its link holds a key only for a terminal, so that none reaches a log."""
    from zonat_server.dashboard import serve_page

    return serve_page(server, address, study=study, with_key=sys.stderr.isatty())
