"""The commands that look at studies: list, status and best."""

from datetime import UTC, datetime
from typing import Any

from zonat_client.commands.answer import print_best
from zonat_client.commands.options import Json, Name, Target
from zonat_client.commands.output import note, print_json, print_table, printable
from zonat_client.records import Status

EFFECTS_SHOWN = 5


def summary(status: Status) -> dict[str, Any]:
    return {
        "name": status.name,
        "state": status.state,
        "finished": status.finished,
        "goal": status.spec.goal,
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


def status(name: Name, target: Target, as_json: Json = False) -> None:
    """Show how far a study is, and which parameters matter."""
    with target.open() as client:
        study = client.study(name)
        current = study.status()
        terms = study.distribution().effects if current.succeeded or current.imported else []
    if as_json:
        listed = [{"parameters": term.parameters, "size": term.size} for term in terms]
        print_json(
            {
                **summary(current),
                "options": current.spec.options,
                "parameters": {name: p.model_dump(exclude_none=True) for name, p in study.parameters.items()},
                "effects": [term for term in listed if len(term["parameters"]) == 1],  # type: ignore[arg-type]
                "interactions": [term for term in listed if len(term["parameters"]) > 1],  # type: ignore[arg-type]
            }
        )
        return
    print_table((key, value) for key, value in summary(current).items() if key not in ("finished", "reason"))
    if terms:
        print("\nStrongest effects (how much the objective varies when each varies by one step)")
        print_table(((" * ".join(term.parameters), f"{term.size:.3g}") for term in terms[:EFFECTS_SHOWN]), indent="  ")
    if current.reason:
        print(f"\n{printable(current.reason)}")


def best(name: Name, target: Target, as_json: Json = False) -> None:
    """Show the recommended parameters, their value and interval, and the gain over the start."""
    with target.open() as client:
        print_best(client.study(name).best(), as_json)
