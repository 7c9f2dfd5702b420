"""`zonat ask`. A shell loop starts it for every trial, so it loads as little as it can."""

import time
from contextlib import closing

import click

from zonat_client import limits
from zonat_client.commands.asking import FromDatabase, FromServer, Request
from zonat_client.commands.options import Target, name_argument, with_target
from zonat_client.commands.output import note, print_json, printable
from zonat_client.errors import ZonatError

POLL_SECONDS = 0.5


@click.command()
@name_argument
@click.option("--count", "-n", type=click.IntRange(1, limits.BATCH), default=1, metavar="N", help="At most this many.")
@click.option("--block", is_flag=True, help="Wait for a trial, so that no output means a finished study.")
@click.option("--lease", type=float, metavar="SECONDS", help="Issue a trial again if untold by then; by default a day.")
@click.option("--worker", default="", help="Who runs the trials, for the record.")
@click.option("--request-id", default="", help="The same id gives the same trials again.")
@with_target
def ask(name: str, count: int, block: bool, lease: float | None, worker: str, request_id: str, target: Target) -> None:
    """Take trials to run, as JSON lines with id, params, seed and any scenario."""
    # An argument may hold bytes that are not text.
    request = Request(printable(name), count, lease, printable(worker), printable(request_id))
    source = FromServer(target, request) if target.address else FromDatabase(target, request)
    with closing(source):
        lines, finished = source.take()
        while block and not (lines or finished):
            time.sleep(POLL_SECONDS)
            lines, finished = source.take()
        if not lines:
            paused, reason = source.standing()
            if finished and reason:
                raise ZonatError(f"study {name!r} stopped: {reason}\n`zonat create` starts it again.")
            idle = "until `zonat resume`: the study is paused" if paused else "until more results are in"
            note("The study is finished." if finished else f"Nothing to give {idle}. Wait, and ask again.")
    for line in lines:
        print_json(line)
