"""`zonat run`: the whole job, with a server and a Ray of its own unless it is given others."""

import dataclasses
import logging
import os
import secrets
import sys
import time
from contextlib import ExitStack, redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from zonat_client import limits
from zonat_client.client import Client, Study
from zonat_client.commands.answer import print_best
from zonat_client.commands.options import Json, SameObjective, StudyPath, Target
from zonat_client.commands.output import note
from zonat_client.commands.work import Lease, join, open_target
from zonat_client.errors import InvalidInputError
from zonat_client.farm.leases import (
    CALL_SECONDS,
    LEASE_SECONDS,
    LONGEST_PAUSE,
    WAIT_SECONDS,
    Leases,
    patiently,
    unique_name,
)
from zonat_client.farm.loop import raise_if_stopped
from zonat_client.farm.signals import Interrupted, interruptible
from zonat_client.records import TrialState
from zonat_client.study_file import read_study_file
from zonat_server.cli.options import Dashboard, Guard
from zonat_server.cli.progress import showing_progress

if TYPE_CHECKING:
    from zonat_server.service.server import Server

FIRST_WAIT = 30.0  # at the start someone is watching, and an address may be mistyped
OWN_NAME = "run"  # the worker's name where this process holds the database, so that no other can be using it
OWN_HOSTS = {"0.0.0.0": "127.0.0.1", "[::]": "127.0.0.1"}
LINGER_SECONDS = 3 * LONGEST_PAUSE  # for workers that joined to hear that the study is finished


def _is_a_bug(record: logging.LogRecord) -> bool:
    return bool(record.exc_info)


def _embed(stack: ExitStack, target: Target, guard: Guard, listen: str | None) -> tuple["Server", Client]:
    from zonat_client.wire.transport import GrpcTransport
    from zonat_server.service.server import Server

    # The pool reports a full disk once; the server would report each retry.
    refusals = logging.getLogger("zonat_server.service.dispatch")
    refusals.addFilter(_is_a_bug)
    stack.callback(refusals.removeFilter, _is_a_bug)
    # Unless others are to join, nobody else on this machine has any business with the port.
    security = guard.security()
    if not listen:
        security = dataclasses.replace(security, token=security.token or secrets.token_urlsafe())
    server = stack.enter_context(Server(target.path, listen or "127.0.0.1:0", security))
    if listen:
        note(f"Listening on {server.address}, where `zonat work` can join.")
    if security.tls_cert:  # its certificate need not name an address that this process can reach it by
        return server, server.client
    host, _, port = server.address.rpartition(":")
    address = f"{OWN_HOSTS.get(host, host)}:{port}"
    return server, stack.enter_context(Client(GrpcTransport(address, security.token, False, None, CALL_SECONDS)))


def _settle_budget(study: Study, in_file: int, given: int | None) -> None:
    stored = study.status().budget
    if given and given != stored:
        study.set_budget(given)
    elif not given and in_file < stored:
        note(f"The study keeps its budget of {stored:,}. The file says {in_file:,}; only --budget lowers it.")


def _name_trials_held(study: Study) -> None:
    held = [str(trial.id) for trial in study.trials() if trial.state == TrialState.RUNNING]
    note(
        f"Other clients hold trials {', '.join(held[:10])}{', ...' * (len(held) > 10)}. The study waits for each until "
        "its lease ends (a day, after `zonat ask`); `zonat tell NAME ID --failed REASON` gives one up."
    )


def run(
    file: StudyPath,
    target: Target,
    guard: Guard,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Join this Ray cluster.", show_default="start a local one")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=limits.BATCH, help="Trials at a time.", show_default="as many as fit"),
    ] = None,
    budget: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=limits.BUDGET, help="Evaluations, in place of the file's.")
    ] = None,
    same_objective: SameObjective = False,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Let `zonat work` and other clients join here.")
    ] = None,
    dashboard: Dashboard = None,
    lease: Lease = LEASE_SECONDS,
    as_json: Json = False,
) -> None:
    """Run a study to its end and print the recommendation. Run it again to resume."""
    study_file = read_study_file(file, to_run=True)
    assert study_file.objective
    spec = study_file.spec.model_copy(update={"budget": budget} if budget else {})
    wanted = study_file.workers.model_copy(update={"count": workers} if workers else {})
    if target.address and (listen or dashboard):
        raise InvalidInputError(f"--listen and --dashboard are for a run's own server, not for {target.address}")
    if ray == "":
        raise InvalidInputError("--ray is empty; it takes auto, HOST:PORT or ray://HOST:PORT")
    first_wait, wait = (FIRST_WAIT, WAIT_SECONDS) if target.wait is None else (target.wait, target.wait)
    # Ray forks as it starts, and gRPC's fork handlers may abort a child while a call is in flight.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    try:
        with interruptible(), ExitStack() as stack:
            server, client = (None, open_target(target)) if target.address else _embed(stack, target, guard, listen)
            if not server:
                stack.enter_context(client)
            elif dashboard:
                from zonat_server.dashboard import serve_page

                page = stack.enter_context(serve_page(server, dashboard, study=spec.name))
            study = join(client, spec, same_objective, first_wait)
            if dashboard:  # only now, as the link leads nowhere until the study exists
                note(f"Dashboard: {page}")
            _settle_budget(study, spec.budget, budget)
            if server:
                study.release(worker=OWN_NAME)  # what a killed run held
            if not (status := study.status()).finished:
                verb, where = "Resuming" if status.evaluations else "Starting", target.address or target.path
                note(f"{verb} {spec.name!r} at {where}: {status.evaluations:,} of {status.budget:,} done.")
                if status.note:
                    note(status.note)
                if server and status.running:
                    _name_trials_held(study)
                with redirect_stdout(sys.stderr), showing_progress(study):
                    from zonat_client.farm.pool import run_pool

                    with Leases(study, OWN_NAME if server else unique_name(), lease, wait) as leases:
                        run_pool(leases, study_file.objective, wanted, ray, first_wait)
                        status = leases.status()
                if listen:
                    stack.callback(time.sleep, LINGER_SECONDS)
            raise_if_stopped(status)
            print_best(patiently(study.best, wait), as_json)
            sys.stdout.flush()
    except Interrupted as interruption:
        note("Interrupted. Finished trials are stored, and the same command resumes.")
        raise typer.Exit(128 + interruption.number) from None
