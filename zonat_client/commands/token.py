"""`zonat token`."""

import os

import click

from zonat_client.addresses import DEFAULT_ADDRESS
from zonat_client.errors import NotFoundError
from zonat_client.tokens import find_token


@click.command()
@click.option("--server", metavar="HOST:PORT", help=f"By default $ZONAT_SERVER, or {DEFAULT_ADDRESS}.")
def token(server: str | None) -> None:
    """Print the token of a server that you started on this machine, for clients in other languages."""
    address = server or os.environ.get("ZONAT_SERVER") or DEFAULT_ADDRESS
    if not (found := find_token(address)):
        raise NotFoundError(f"you have no server at {address} that made its own token")
    print(found)
