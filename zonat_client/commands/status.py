"""The commands that look at studies: list, status and best."""

import dataclasses
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import click

from zonat_client import sentences
from zonat_client.causes import Cause, Causes
from zonat_client.client import Study
from zonat_client.commands.answer import (
    as_data,
    fetch,
    has_details,
    named_goal,
    print_answer,
    print_details,
    value_rows,
)
from zonat_client.commands.options import Target, json_option, name_argument, with_target
from zonat_client.commands.output import note, one_line, print_json, print_section, print_table, printable
from zonat_client.errors import NoAnswerError
from zonat_client.records import Best, Effect, Status, TrialState

EFFECTS_SHOWN, CAUSES_SHOWN = 5, 10
TRIALS_SEARCHED = 10_000  # the latest, for causes of failure: `status` must stay quick on a study of millions
OF_THE_ANSWER = ("outputs", "limits", "feasibility", "feasible")
NOT_ROWS = ("finished", "reason", "note", "until", "active_at")  # sentences say these


def iso(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def summary(status: Status) -> dict[str, Any]:
    return {
        "name": status.name,
        "state": status.state,
        "finished": status.finished,
        **{key: getattr(status.spec, key) for key in ("goal", "constraints", "scenarios", "confirm", "start_from")},
        "method": status.spec.method,
        "seed": status.spec.seed,
        **{key: getattr(status, key) for key in ("budget", "evaluations", "succeeded", "failed", "running")},
        "reissued": status.reissued,
        "imported": status.imported,
        **{key: iso(getattr(status, key)) for key in ("created_at", "active_at", "until")},
        "reason": status.reason,
        "note": status.note,
    }


def news(status: Status) -> list[str]:
    """Why the study is not moving, and when it is due."""
    now = time.time()
    return [str(verdict) for verdict in (sentences.state(status, now), sentences.deadline(status, now)) if verdict]


@click.command("list")
@json_option
@with_target
def list_studies(as_json: bool, target: Target) -> None:
    """List the studies."""
    with target.open() as client:
        summaries = list(map(summary, client.list_studies()))
    if as_json:
        print_json(summaries)
    elif summaries:
        columns = ("name", "state", "evaluations", "budget", "failed", "running", "method")
        print_table([columns, *([entry[column] for column in columns] for entry in summaries)])
    else:
        note("There are no studies.")


def _unsearched(status: Status) -> int:
    return max(status.evaluations + status.imported - TRIALS_SEARCHED, 0)


def _causes(study: Study, status: Status) -> list[Cause]:
    """Those of an objective that has since been mended are left out."""
    if not (status.failed or status.reason):
        return []
    states = {TrialState.FAILED, *[TrialState.REFUNDED] * bool(status.reason)}
    trials = study.trials(after=_unsearched(status))
    return Causes(trial for trial in trials if trial.state in states and trial.role != "imported").commonest()


def _rows(status: Status) -> list[tuple[str, object]]:
    rows: list[tuple[str, object]] = []
    for key, value in summary(status).items():
        if key in ("goal", "constraints"):
            rows += ((key.rstrip("s"), one_line(text)) for text in (status.spec.goals if key == "goal" else value))
        elif key not in NOT_ROWS and value not in (None, ()):
            rows.append((key, ", ".join(map(sentences.setting, value)) if key == "scenarios" else value))
    return rows


def _print_status(current: Status, answer: Best | None, effects: list[Effect], causes: list[Cause]) -> None:
    if answer and not answer.feasible:
        print(printable(answer.note), end="\n\n")
    print_table(_rows(current))
    for text in filter(None, (*news(current), current.note)):
        print(f"\n{printable(text)}")
    if answer and has_details(answer):
        print(f"\n{sentences.one_of_a_front(answer) or 'At the recommended parameters'}")
        print_details(answer)
        print()
        print_table(value_rows(answer, named_goal(current.spec)))
    print_section(
        "Strongest effects (how much the objective varies when each varies by one step)",
        ((" * ".join(e.parameters), sentences.figure(e.size, e.interval)) for e in effects[:EFFECTS_SHOWN]),
    )
    shown = causes[:CAUSES_SHOWN]
    rows = [(f"{c.count:,}", str(c.latest.failure), f"trial {c.latest.id}", c.headline) for c in shown]
    if rarer := sum(cause.count for cause in causes[CAUSES_SHOWN:]):
        rows.append((f"{rarer:,}", "", "", "of rarer causes"))
    among = f" in the last {TRIALS_SEARCHED:,} trials" * bool(_unsearched(current))
    print_section(f"Failures{among}, by cause (`zonat trial NAME ID` shows one)", rows)
    if current.reason:
        print(f"\n{printable(current.reason)}")


@click.command()
@name_argument
@json_option
@with_target
def status(name: str, as_json: bool, target: Target) -> None:
    """Show how far a study is, which parameters matter, and why runs fail."""
    with target.open() as client:
        study = client.study(name)
        current = study.status()
        effects, answer, causes = [], None, _causes(study, current)
        if current.succeeded or current.imported:
            effects = study.distribution().effects
            with suppress(NoAnswerError):
                answer = study.best()
    if not as_json:
        return _print_status(current, answer, effects, causes)
    known = as_data(answer) if answer else {}
    print_json(
        {
            **summary(current),
            **{key: known.get(key) for key in OF_THE_ANSWER},
            "options": current.spec.options,
            "parameters": {name: p.model_dump(exclude_none=True) for name, p in study.parameters.items()},
            "effects": [dataclasses.asdict(effect) for effect in effects if len(effect.parameters) == 1],
            "interactions": [dataclasses.asdict(effect) for effect in effects if len(effect.parameters) > 1],
            "failures": [
                {"count": cause.count, "failure": cause.latest.failure, "cause": cause.headline, "id": cause.latest.id}
                for cause in causes
            ],
        }
    )


@click.command()
@name_argument
@json_option
@with_target
def best(name: str, as_json: bool, target: Target) -> None:
    """Show the recommended parameters and how sure they are; with several goals, the front."""
    with target.open() as client:
        print_answer(fetch(client.study(name)), as_json)
