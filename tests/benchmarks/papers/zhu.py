"""Zhu's two experiments: Stein-Newton against 2SPSA at the paper's settings, and zonat's default beside them.

    python -m tests.benchmarks.papers.zhu --phishing FILE.arff [--rows default] [--only skew-quartic]

Rows that are not run keep their stored results. The tables and the plot in docs/ are rewritten from all of them.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from tests.benchmarks.papers.problems import PHISHING_LEAST_LOSS, phishing, skew_quartic
from tests.benchmarks.papers.running import DOCS, iterate, publish
from zonat_server import minimize

RESULTS = Path(__file__).with_name("zhu.json")
# a_k = (k + 1001)^-0.602, c_k = (k + 1)^-0.101, w_k = 1 / (k + 1); 12 queries an iteration is the default.
GAINS = {"a": 1, "stability": 1000, "c": 1, "w": 1}


@dataclass(frozen=True)
class Row:
    label: str
    method: str
    options: dict
    budget: int
    replicates: int
    published: str = ""


EXPERIMENTS = {
    "skew-quartic": [
        Row("Stein (7d), ε = 0.0001", "stein-newton", GAINS | {"epsilon": 1e-4}, 120_000, 25, "0.056"),
        Row("2SPSA, ε = 0.0001", "2spsa", GAINS | {"epsilon": 1e-4}, 120_000, 25, "0.13"),
        Row("Stein (7d), ε from the data", "stein-newton", GAINS, 120_000, 10, "0.056"),
        Row("2SPSA, ε from the data", "2spsa", GAINS, 120_000, 10, "0.13"),
        Row("Stein (7d), calibrated gains", "stein-newton", {}, 12_000, 10),
        Row("default, 1/50 of the queries", "auto", {}, 2400, 10),
    ],
    "phishing": [
        Row("Stein (7d), ε from the data", "stein-newton", GAINS, 60_000, 8, "1.8"),
        Row("2SPSA, ε from the data", "2spsa", GAINS, 60_000, 8, "2.8"),
        Row("Stein (7d), calibrated gains", "stein-newton", {}, 60_000, 4),
        Row("default, 1/10 of the queries", "auto", {}, 6000, 3),
        Row("default", "auto", {}, 60_000, 3),
    ],
}


def run(row, problem, seed):
    """The loss by number of queries. The default goes through a whole study, so confirmation runs count."""
    if row.method == "auto":
        rng = np.random.default_rng([seed, 1])
        bounds = [(-problem.bound, problem.bound)]
        answer = minimize(
            lambda x: problem.sample(x, rng), problem.start, bounds, problem.step, budget=row.budget, seed=seed
        )
        return {row.budget: problem.loss(answer.x)}
    marks = set(12 * np.geomspace(10, row.budget / 12, 25).round())

    def sample(points, rng):
        return problem.sample(problem.start + points, rng)

    steps = iterate(row.method, row.options, len(problem.start), sample, row.budget, seed)
    return {spent: problem.loss(problem.start + point) for spent, point in steps if spent in marks}


def measure(row, problem_of):
    curves = [run(row, problem_of(seed), seed) for seed in range(row.replicates)]
    losses = np.array([list(curve.values()) for curve in curves])
    return {
        "queries": list(curves[0]),
        "mean": [float(f"{loss:.5g}") for loss in losses.mean(axis=0)],
        "final": [float(f"{loss:.5g}") for loss in losses[:, -1]],
    }


def tabulate(name, results):
    table, digits = [], 3 if name == "skew-quartic" else 4
    for row in EXPERIMENTS[name]:
        if final := results.get(row.label, {}).get("final"):
            mean = f"{np.mean(final):.{digits}f} ± {np.std(final, ddof=1) / np.sqrt(len(final)):.{digits}f}"
            figures = [mean, f"{np.median(final):.{digits}f}", row.published]
            table.append([row.label, f"{row.budget:,}", str(len(final)), *figures])
    publish(name, ["method", "queries", "runs", "mean loss", "median", "published"], table)


def draw(axes, name, results):
    rows = [row for row in EXPERIMENTS[name] if row.label in results]
    colours = {"stein-newton": "tab:blue", "2spsa": "tab:orange"}
    for row in rows:
        if row.method in colours:
            style = "--" if "epsilon" in row.options else "-" if row.options else ":"
            curve = results[row.label]
            axes.loglog(curve["queries"], curve["mean"], style, color=colours[row.method], label=row.label)
    for row in {row.method: row for row in rows if row.published}.values():
        label = f"published {row.label.split(',')[0]}"
        axes.plot(row.budget, float(row.published), "X", color=colours[row.method], label=label)
    if defaults := [(row.budget, results[row.label]["mean"][0]) for row in rows if row.method == "auto"]:
        axes.loglog(*zip(*defaults, strict=True), "o", color="tab:green", label="zonat's default")
    if name == "phishing":
        axes.axhline(PHISHING_LEAST_LOSS, color="grey", linewidth=0.8, label="least loss")
    axes.set(title=name, xlabel="queries", ylabel="mean loss" if name == "phishing" else "mean normalised loss")
    axes.legend(fontsize=8, frameon=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--phishing", type=Path, help="the UCI Phishing Websites ARFF file; without it, not run")
    parser.add_argument("--rows", default="", help="run only the rows whose label holds this text")
    parser.add_argument("--only", choices=EXPERIMENTS)
    arguments = parser.parse_args()
    problems = {"skew-quartic": skew_quartic}
    if arguments.phishing:
        data = phishing(arguments.phishing)
        problems["phishing"] = lambda seed: data
    results = json.loads(RESULTS.read_text("utf-8"))
    for name, problem_of in problems.items():
        for row in EXPERIMENTS[name] if arguments.only in (None, name) else []:
            if arguments.rows in row.label:
                results[name][row.label] = measure(row, problem_of)
                RESULTS.write_text(json.dumps(results, ensure_ascii=False) + "\n", "utf-8")
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), EXPERIMENTS, strict=True):
        tabulate(name, results[name])
        draw(axes, name, results[name])
    figure.savefig(DOCS / "images" / "zhu.png", dpi=80)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
