"""Arguments and options that several commands share."""

import dataclasses
import functools
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from zonat_client.commands.installs import of_the_server
from zonat_client.connection import check_token, connect, read_credential
from zonat_client.errors import InvalidInputError

if TYPE_CHECKING:
    from zonat_client.client import Client

DEFAULT_DB = Path("zonat.db")
WAIT_SECONDS = 30.0  # for a server, by a command that somebody is watching
PATH = click.Path(path_type=Path, readable=False)  # whoever opens it says what is wrong with it


class Seconds(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if math.isnan(seconds := super().convert(value, param, ctx)):  # which is outside no range
            self.fail("nan is not a number of seconds.", param, ctx)
        return seconds


name_argument = click.argument("name")
file_argument = click.argument("file", type=PATH)
id_argument = click.argument("number", metavar="ID", type=int)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
same_objective_option = click.option(
    "--same-objective", is_flag=True, help="Take a changed objective to give the same values as before."
)
db_option = click.option("--db", type=PATH, metavar="FILE", help=f"The database; by default {DEFAULT_DB}.")
token_option = click.option(
    "--token-file", type=PATH, metavar="FILE", help="Holds the token; by default it is $ZONAT_TOKEN."
)
insecure_option = click.option(
    "--insecure", is_flag=True, help="Serve without a token, or send traffic off this machine without TLS."
)


def read_token(token_file: Path | None) -> str | None:
    """A token is never an argument, which others on the machine could read."""
    if token_file is None:
        return os.environ.get("ZONAT_TOKEN") or None
    try:
        return check_token(read_credential(token_file).decode("utf-8-sig", errors="replace").strip())
    except InvalidInputError as error:
        raise InvalidInputError(f"--token-file: {error}") from None


@dataclass(frozen=True)
class Target:
    """The server or the database that a command works on."""

    db: Path | None
    server: str | None
    wait: float | None
    token_file: Path | None
    tls_ca: Path | None
    insecure: bool

    def __post_init__(self) -> None:
        if self.db and self.server is not None:
            raise InvalidInputError("give --db or --server, not both")
        if self.server == "":  # an unset shell variable must not send results to a local file
            raise InvalidInputError("--server is empty; it takes HOST:PORT")

    @property
    def address(self) -> str | None:
        """None if the target is the database at `path`."""
        return None if self.db else self.server or os.environ.get("ZONAT_SERVER") or None

    @property
    def path(self) -> Path:
        return self.db or DEFAULT_DB

    def patience(self, default: float = WAIT_SECONDS) -> float:
        return default if self.wait is None else self.wait

    def access(self) -> dict[str, Any]:
        """The keywords of `connect`."""
        token = read_token(self.token_file)
        return {"token": token, "tls_ca": self.tls_ca, "insecure": self.insecure, "wait": self.patience()}

    def open(self, *, create: bool = False) -> "Client":
        """With `create`, a missing database is made."""
        if self.address:
            return connect(self.address, **self.access())
        local = of_the_server("zonat_server.local", "a database", "Give --server HOST:PORT, or set ZONAT_SERVER.")
        return local.open_local(self.path, create=create)


TARGET_OPTIONS = (
    db_option,
    click.option("--server", metavar="HOST:PORT", help="A server, in place of a database; by default $ZONAT_SERVER."),
    click.option("--wait", type=Seconds(min=0), metavar="SECONDS", help="How long to wait for the server."),
    token_option,
    click.option("--tls-ca", type=PATH, metavar="FILE", help="Use TLS, and trust this; by default $ZONAT_TLS_CA."),
    insecure_option,
)


def with_target(command: Callable[..., None]) -> Callable[..., None]:
    """Give the command the options that say where the study is, as its argument `target`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        target = Target(*[given.pop(field.name) for field in dataclasses.fields(Target)])
        command(target=target, **given)

    decorated: Callable[..., None] = gathered
    for option in reversed(TARGET_OPTIONS):
        decorated = option(decorated)
    return decorated
