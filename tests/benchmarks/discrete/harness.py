"""Runs zonat as a user would, and keeps results so that a long benchmark can be run in pieces."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from zonat_server import open_local


def zonat(
    parameters: dict,
    objective: Callable[..., float],
    budget: int,
    seed: int,
    seeded: bool = False,
    rules: tuple[str, ...] = (),
    **options: Any,
) -> dict:
    """The recommended parameters of a study with default settings. Its confirmation runs come out of `budget`."""
    with open_local() as client:
        study = client.create_study(
            "benchmark", parameters, budget=budget, seed=seed, options=options, constraints=rules
        )
        while trials := study.ask(1):
            study.tell(trials[0], objective(trials[0].params, *[trials[0].seed] * seeded))
        return study.best().params


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--seeds", type=int, default=10)
    arguments.add_argument("--solvers", nargs="+", help="run only these")
    arguments.add_argument("--results", type=Path, help="keep results in this file, and skip those that it holds")
    return arguments


class Results:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.rows = list(map(json.loads, path.read_text().splitlines())) if path and path.exists() else []

    def where(self, **key: Any) -> list[dict]:
        return [row for row in self.rows if key.items() <= row.items()]

    def measure(self, run: Callable[[], dict[str, float]], **key: Any) -> None:
        """`run` gives the regret of each answer that the solver offers."""
        started = time.process_time()
        self.rows.append({**key, "regrets": run(), "seconds": time.process_time() - started})
        if self.path:
            with self.path.open("a") as file:
                print(json.dumps(self.rows[-1]), file=file)

    def regrets(self, summary: Callable[[list[float]], float], **key: Any) -> list[float]:
        """By seed, of whichever of the solver's answers has the lower `summary`: peers get the benefit of hindsight."""
        rows = [row["regrets"] for row in self.where(**key)]
        return min(([row[answer] for row in rows] for answer in rows[0]), key=summary) if rows else []


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print()
    for row in header, ["---"] * len(header), *rows:
        print("|", " | ".join(row), "|")
