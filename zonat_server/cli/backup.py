"""`zonat backup`."""

import os
from contextlib import closing
from pathlib import Path

import click

from zonat_client.commands.options import DEFAULT_DB, db_option, file_argument
from zonat_client.commands.output import printable
from zonat_client.errors import InvalidInputError, NotFoundError


@click.command()
@file_argument
@db_option
def backup(file: Path, db: Path | None) -> None:
    """Copy a database to a new file, even while a server or a run writes to it."""
    from zonat_server.store.database import Database

    if db is None and os.environ.get("ZONAT_SERVER"):
        raise InvalidInputError("ZONAT_SERVER is set, but a backup is made on the server's machine: give --db FILE")
    if not file.parent.is_dir():
        raise NotFoundError(f"there is no folder {file.parent} for the copy")
    path = db or DEFAULT_DB
    with closing(Database(path, create=False)) as database:
        database.back_up(file)
    print(printable(f"{path} is copied to {file}"))
