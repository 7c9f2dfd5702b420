"""The commands that look at studies: list, status and best."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from zonat_client.commands.answer import as_data, has_details, one_line, print_best, print_details, value_rows
from zonat_client.commands.options import Json, Name, Target
from zonat_client.commands.output import note, print_json, print_table, printable
from zonat_client.errors import NoAnswerError
from zonat_client.records import Best, Status

EFFECTS_SHOWN = 5
OF_THE_ANSWER = ("outputs", "limits", "feasibility", "feasible")


def summary(status: Status) -> dict[str, Any]:
    return {
        "name": status.name,
        "state": status.state,
        "finished": status.finished,
        "goal": status.spec.goal,
        "constraints": status.spec.constraints,
        "method": status.spec.method,
        "seed": status.spec.seed,
        "budget": status.budget,
        "evaluations": status.evaluations,
        "succeeded": status.succeeded,
        "failed": status.failed,
        "running": status.running,
        "reissued": status.reissued,
        "imported": status.imported,
        "created_at": datetime.fromtimestamp(status.created_at, UTC).isoformat(timespec="seconds"),
        "reason": status.reason,
        "note": status.note,
    }


def list_studies(target: Target, as_json: Json = False) -> None:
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


def _print_status(current: Status, answer: Best | None) -> None:
    if answer and not answer.feasible:
        print(printable(answer.note), end="\n\n")
    rows: list[tuple[str, object]] = []
    for key, value in summary(current).items():
        if key == "constraints":
            rows += (("constraint", one_line(text)) for text in value)
        elif key not in ("finished", "reason", "note"):
            rows.append((key, one_line(value) if key == "goal" else value))
    print_table(rows)
    if current.note:
        print(f"\n{printable(current.note)}")
    if answer and has_details(answer):
        print("\nAt the recommended parameters", end="\n\n")
        print_details(answer)
        print_table(value_rows(answer))


def status(name: Name, target: Target, as_json: Json = False) -> None:
    """Show how far a study is, how its limits stand, and which parameters matter."""
    with target.open() as client:
        study = client.study(name)
        current = study.status()
        terms, answer = [], None
        if current.succeeded or current.imported:
            terms = study.distribution().effects
            with suppress(NoAnswerError):
                answer = study.best()
    if as_json:
        known = as_data(answer) if answer else {}
        listed = [{"parameters": term.parameters, "size": term.size} for term in terms]
        print_json(
            {
                **summary(current),
                **{key: known.get(key) for key in OF_THE_ANSWER},
                "options": current.spec.options,
                "parameters": {name: p.model_dump(exclude_none=True) for name, p in study.parameters.items()},
                "effects": [term for term in listed if len(term["parameters"]) == 1],  # type: ignore[arg-type]
                "interactions": [term for term in listed if len(term["parameters"]) > 1],  # type: ignore[arg-type]
            }
        )
        return
    _print_status(current, answer)
    if terms:
        print("\nStrongest effects (how much the objective varies when each varies by one step)")
        print_table(((" * ".join(term.parameters), f"{term.size:.3g}") for term in terms[:EFFECTS_SHOWN]), indent="  ")
    if current.reason:
        print(f"\n{printable(current.reason)}")


def best(name: Name, target: Target, as_json: Json = False) -> None:
    """Show the recommended parameters, their value, outputs and limits, and the gain over the start."""
    with target.open() as client:
        print_best(client.study(name).best(), as_json)
