"""`zonat report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from zonat_client.commands.exchange import save_lines
from zonat_client.commands.options import Name, Target
from zonat_client.commands.output import note
from zonat_client.errors import InvalidInputError


def report(
    name: Name,
    target: Target,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.html", help="Where to write it; - is standard output.")
    ] = Path("report.html"),
) -> None:
    """Write a study's page as one HTML file that needs nothing else."""
    from zonat_server.dashboard.view import View

    # A slip such as `-o study.toml` or `-o zonat.db` must not cost the file.
    if output.is_file() and output.stat().st_size and output.suffix.lower() not in (".html", ".htm"):
        raise InvalidInputError(f"{output} exists and is not an HTML file; give the report another name")
    with target.open() as client:
        page = View(client, name).html()
    if str(output) == "-":
        sys.stdout.buffer.write(page.encode())
    else:
        save_lines([page], output)
        note(f"Wrote {output}")
