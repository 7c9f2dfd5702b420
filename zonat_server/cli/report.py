"""`zonat report`."""

import sys
from pathlib import Path

import click

from zonat_client.commands.exchange import save_lines
from zonat_client.commands.options import PATH, Target, name_argument, with_target
from zonat_client.commands.output import note
from zonat_client.errors import InvalidInputError


@click.command()
@name_argument
@click.option(
    "--output",
    "-o",
    type=PATH,
    default="report.html",
    metavar="FILE",
    help="By default report.html; - is standard output.",
)
@with_target
def report(name: str, output: Path, target: Target) -> None:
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
