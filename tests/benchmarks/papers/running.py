"""What the benchmarks share: a fast serial driver, and writing their tables into the docs."""

import re
from pathlib import Path

import numpy as np

from zonat_server.optimizers.base import Results
from zonat_server.optimizers.domain import Domain
from zonat_server.optimizers.registry import build

DOCS = Path(__file__).parents[3] / "docs"


def iterate(method, options, size, sample, budget, seed):
    """Yields (evaluations, recommended point) after each batch. The search starts at the origin and has no bounds.

    It skips the study and its store, and `sample(points, rng)` takes a whole batch, so millions of queries are cheap.
    """
    optimizer = build(method, options, Domain.box(np.full(size, -np.inf), np.full(size, np.inf)), budget)
    state, rng, spent = optimizer.start(), np.random.default_rng([seed, 1]), 0
    while spent + optimizer.due(state) <= budget:
        batch = optimizer.propose(state, rng, None)
        values = sample(batch.points, rng)
        results = Results(batch.points, values, batch.seeds, batch.groups + spent, batch.roles, tuple(batch.memos))
        state, spent = optimizer.update(state, results, rng), spent + len(values)
        yield spent, optimizer.recommend(state).point


def publish(name, header, rows):
    """Prints a table, and puts it between the page's two markers of that name."""
    table = "\n".join("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows])
    print(table, end="\n\n")
    page = DOCS / "paper-benchmarks.md"
    pattern = f"(<!-- {name} -->\n).*?(<!-- /{name} -->)"
    text = re.sub(pattern, lambda found: f"{found[1]}{table}\n{found[2]}", page.read_text("utf-8"), flags=re.DOTALL)
    page.write_text(text, "utf-8")
