"""`zonat run`: the whole job, with a server and a Ray of its own unless it is given others."""

import logging
import os
import sys
import time
from contextlib import ExitStack, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from zonat_client import limits
from zonat_client.client import Client, Study
from zonat_client.commands import joining
from zonat_client.commands.answer import fetch, print_answer
from zonat_client.commands.options import Target, file_argument, json_option, same_objective_option, with_target
from zonat_client.commands.output import note
from zonat_client.commands.until import Until, until_option
from zonat_client.commands.work import lease_option, open_target
from zonat_client.errors import InvalidInputError
from zonat_client.farm.leases import (
    CALL_SECONDS,
    LONGEST_PAUSE,
    WAIT_SECONDS,
    Leases,
    patiently,
    unique_name,
)
from zonat_client.farm.loop import raise_if_stopped
from zonat_client.farm.signals import Interrupted, interruptible
from zonat_client.records import Status, StudyState, TrialState
from zonat_client.sentences import deadline
from zonat_client.spec import StudySpec
from zonat_client.study_file import read_study_file
from zonat_server.cli.options import listener_options, page_link, security_of
from zonat_server.cli.progress import showing_progress

if TYPE_CHECKING:
    from zonat_server.service.security import Security
    from zonat_server.service.server import Server

OWN_NAME = "run"  # the worker's name where this process holds the database, so that no other can be using it
OWN_HOSTS = {"0.0.0.0": "127.0.0.1", "[::]": "127.0.0.1"}
LINGER_SECONDS = 3 * LONGEST_PAUSE  # for workers that joined to hear that the study is finished


def _is_a_bug(record: logging.LogRecord) -> bool:
    return bool(record.exc_info)


def _embed(stack: ExitStack, target: Target, security: "Security", listen: str | None) -> tuple["Server", Client]:
    from zonat_client.wire.transport import GrpcTransport
    from zonat_server.service.server import Server

    # The pool reports a full disk once; the server would report each retry.
    refusals = logging.getLogger("zonat_server.service.dispatch")
    refusals.addFilter(_is_a_bug)
    stack.callback(refusals.removeFilter, _is_a_bug)
    server = stack.enter_context(Server(target.path, listen or "127.0.0.1:0", security))
    if listen:
        note(f"Listening on {server.address}, where `zonat work` can join.")
    if security.tls_cert:  # its certificate need not name an address that this process can reach it by
        return server, server.client
    host, _, port = server.address.rpartition(":")
    address = f"{OWN_HOSTS.get(host, host)}:{port}"
    return server, stack.enter_context(Client(GrpcTransport(address, server.security.token, False, None, CALL_SECONDS)))


def _open_study(
    client: Client, spec: StudySpec, budget: int | None, until: Until | None, same_objective: bool
) -> Study:
    before = joining.stored_status(client, spec.name)
    study = joining.join(client, joining.with_budget(spec, budget or spec.budget), same_objective, before)
    if budget and budget < spec.budget and not before:
        client.register(spec)  # so that the file's budget, which workers will offer, is known and raises nothing
    status = study.status()
    if budget and status.evaluations < budget < joining.own_budget(status) and status.state != StudyState.CONFIRMING:
        status = study.set_budget(budget + status.compare_runs)
    joining.note_kept_budget(status, budget or spec.budget)
    joining.settle_deadline(study, until, before)
    return study


def _announce(status: Status, target: Target) -> None:
    verb, where = "Resuming" if status.evaluations else "Starting", target.address or target.path
    note(f"{verb} {status.name!r} at {where}: {status.evaluations:,} of {status.budget:,} done.")
    for text in filter(None, (status.note, deadline(status, time.time()))):
        note(str(text))


def _name_trials_held(study: Study) -> None:
    held = [str(trial.id) for trial in study.trials() if trial.state == TrialState.RUNNING]
    note(
        f"Other clients hold trials {', '.join(held[:10])}{', ...' * (len(held) > 10)}. The study waits for each until "
        "its lease ends (a day, after `zonat ask`); `zonat tell NAME ID --failed REASON` gives one up."
    )


@click.command()
@file_argument
@click.option("--ray", metavar="ADDRESS", help="Join this Ray cluster; by default a local one is started.")
@click.option(
    "--workers", type=click.IntRange(1, limits.BATCH), metavar="N", help="Trials at a time; by default as many as fit."
)
@click.option(
    "--budget", type=click.IntRange(1, limits.BUDGET), metavar="N", help="Evaluations, in place of the file's."
)
@until_option
@joining.from_option
@same_objective_option
@click.option("--listen", metavar="HOST:PORT", help="Let `zonat work` and other clients join here.")
@listener_options
@lease_option
@json_option
@with_target
def run(
    file: Path,
    ray: str | None,
    workers: int | None,
    budget: int | None,
    until: Until | None,
    old: str | None,
    same_objective: bool,
    listen: str | None,
    dashboard: str | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    lease: float,
    as_json: bool,
    target: Target,
) -> None:
    """Run the study of a study file to its end, and print the answer. Run it again to resume."""
    study_file = read_study_file(file, to_run=True)
    assert study_file.objective
    spec = joining.starting_from(study_file.spec, old)
    wanted = study_file.workers.model_copy(update={"count": workers} if workers else {})
    if target.address and (listen or dashboard):
        raise InvalidInputError(f"--listen and --dashboard are for a run's own server, not for {target.address}")
    if ray == "":
        raise InvalidInputError("--ray is empty; it takes auto, HOST:PORT or ray://HOST:PORT")
    first_wait, wait = target.patience(), target.patience(WAIT_SECONDS)  # at the start, an address may be mistyped
    # Ray forks as it starts, and gRPC's fork handlers may abort a child while a call is in flight.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    try:
        with interruptible(), ExitStack() as stack:
            if target.address:
                server, client = None, stack.enter_context(open_target(target))
            else:
                # Unless others are to join, nobody else on this machine has any business with the port.
                insecure = target.insecure and bool(listen or dashboard)
                security = security_of(target.token_file, tls_cert, tls_key, insecure)
                server, client = _embed(stack, target, security, listen)
                page = dashboard and stack.enter_context(page_link(server, dashboard, spec.name))
            opening = partial(_open_study, client, spec, budget, until, same_objective)
            study = patiently(opening, first_wait, for_storage=False)
            if dashboard:  # only now, as the link leads nowhere until the study exists
                note(f"Dashboard: {page}")
            if server:
                study.release(worker=OWN_NAME)  # what a killed run held
            if not (status := study.status()).finished:
                _announce(status, target)
                if server and status.running:
                    _name_trials_held(study)
                with redirect_stdout(sys.stderr), showing_progress(study):
                    from zonat_client.farm.driver import run_pool

                    with Leases(study, OWN_NAME if server else unique_name(), lease, wait) as leases:
                        run_pool(leases, study_file.objective, wanted, ray, first_wait)
                        status = leases.status()
                if listen:
                    stack.callback(time.sleep, LINGER_SECONDS)
            raise_if_stopped(status)
            if ended := deadline(status, time.time()):
                note(str(ended))
            print_answer(patiently(partial(fetch, study), wait), as_json)
            sys.stdout.flush()
    except Interrupted as interruption:
        note("Interrupted. Finished trials are stored, and the same command resumes.")
        raise click.exceptions.Exit(128 + interruption.number) from None
