"""Arguments and options that several commands share."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from zonat_client.client import Client
from zonat_client.connection import check_token, connect, read_credential
from zonat_client.errors import InvalidInputError

DEFAULT_DB = Path("zonat.db")
WHERE, SECURITY = "Where the study is", "Security"  # panels of the help

Name = Annotated[str, typer.Argument(metavar="NAME", help="The study's name.")]
StudyPath = Annotated[Path, typer.Argument(metavar="FILE", help="The study file, in TOML.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
SameObjective = Annotated[
    bool, typer.Option("--same-objective", help="Take a changed objective to give the same values as before.")
]
Db = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The database.", show_default=str(DEFAULT_DB), rich_help_panel=WHERE)
]
TokenFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Holds the token.", show_default="$ZONAT_TOKEN", rich_help_panel=SECURITY),
]
Insecure = Annotated[
    bool, typer.Option("--insecure", help="Allow traffic off this machine without TLS.", rich_help_panel=SECURITY)
]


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

    context: typer.Context  # its `obj` opens a database, which the client cannot do by itself
    db: Db = None
    server: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="A server.", show_default="$ZONAT_SERVER", rich_help_panel=WHERE),
    ] = None
    wait: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0, help="How long to wait for the server.", rich_help_panel=WHERE),
    ] = None
    token_file: TokenFile = None
    tls_ca: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Use TLS, and trust this.", show_default="$ZONAT_TLS_CA", rich_help_panel=SECURITY
        ),
    ] = None
    insecure: Insecure = False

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

    def open(self, *, create: bool = False, wait: float = 30.0) -> Client:
        """With `create`, a missing database is made. `wait` holds unless the user gave --wait."""
        if not self.address:
            return self.context.obj(self.path, create=create)
        token, wait = read_token(self.token_file), wait if self.wait is None else self.wait
        return connect(self.address, token=token, tls_ca=self.tls_ca, insecure=self.insecure, wait=wait)


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass parameter as options. Fields of one name are one option."""
    own = inspect.signature(command, eval_str=True).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = {name: parameter for name, parameter in own.items() if name not in groups}
    for parameters in fields.values():
        flat |= parameters

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        given |= {name: group(**{field: given[field] for field in fields[name]}) for name, group in groups.items()}
        command(**{name: given[name] for name in own})

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in flat.values()]
    gathered.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    gathered.__annotations__ = {name: parameter.annotation for name, parameter in flat.items()}
    return gathered
