"""The options of commands that listen."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zonat_client.commands.options import SECURITY, Insecure, TokenFile, read_token

if TYPE_CHECKING:
    from zonat_server.service.security import Security

Dashboard = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Also serve a live, read-only page, and /metrics, here.")
]


@dataclass(frozen=True)
class Guard:
    """Who may reach what the command serves."""

    token_file: TokenFile = None
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Serve TLS with this certificate.", rich_help_panel=SECURITY)
    ] = None
    tls_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The certificate's key.", rich_help_panel=SECURITY)
    ] = None
    insecure: Insecure = False

    def security(self) -> "Security":
        from zonat_server.service.security import Security

        return Security(read_token(self.token_file), self.tls_cert, self.tls_key, self.insecure)
