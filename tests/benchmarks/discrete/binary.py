"""Mean regret on problems of switches, in percent, and in brackets the runs that found the optimum."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from tests.benchmarks.discrete import harness
from tests.benchmarks.discrete.binary_peers import PEERS, Objective
from tests.benchmarks.discrete.binary_problems import KINDS, MAIN_KINDS, BinaryProblem, load
from zonat_client import Bool
from zonat_server.estimators.regression import ESTIMATORS

OUTLIER_SHARE, OUTLIER_SIZE = 0.05, 10  # in standard deviations of the objective
USUAL = ("zonat", "annealing", "umda", "nevergrad")


@dataclass(frozen=True)
class Suite:
    noise: str
    runs_per_switch: int
    problems: tuple[str, ...] = MAIN_KINDS
    solvers: tuple[str, ...] = USUAL
    size: int | None = None


SUITES = {
    "noiseless-30n": Suite("none", 30),
    "noisy-30n": Suite("gaussian", 30),
    "noisy-10n": Suite("gaussian", 10),
    "outliers-10n": Suite("outliers", 10, ("glass6",)),
    "others-10n": Suite("gaussian", 10, tuple(KINDS)[len(MAIN_KINDS) :]),
    "nonadditive-10n": Suite("gaussian", 10, ("knapsack", "product"), ("zonat", "annealing", "tpe")),
    "small-6n": Suite("gaussian", 6, ("glass6", "qubo"), (*USUAL, "optuna_gp"), size=16),
    "estimators-10n": Suite("gaussian", 10, ("linear", "glass6", "qubo"), ("zonat", "sngd", *ESTIMATORS), size=25),
}


def objective(problem: BinaryProblem, noise: str, seed: int) -> Objective:
    rng = np.random.default_rng([seed, 77])

    def run(spins: np.ndarray) -> float:
        wild = rng.choice([-1, 1]) * OUTLIER_SIZE if noise == "outliers" and rng.random() < OUTLIER_SHARE else 0
        return float(problem.f(spins) + (noise != "none") * problem.noise * rng.normal() + wild * problem.spread)

    return run


def solve(solver: str, problem: BinaryProblem, suite: Suite, seed: int) -> dict[str, float]:
    f, budget = objective(problem, suite.noise, seed), suite.runs_per_switch * problem.size
    if solver in PEERS:
        answers = PEERS[solver](f, problem.size, budget, seed, problem.spread, suite.noise != "none")
        return {name: problem.regret(spins) for name, spins in answers.items()}
    named = {"zonat": {}, "sngd": {"estimator": "least-squares", "update": "plain"}}
    options = named.get(solver, {"estimator": solver})
    space = {"s": Bool(size=problem.size)}
    best = harness.zonat(space, lambda p: f(np.where(p["s"], 1, -1)), budget, seed, rules=problem.rules, **options)
    return {"best": problem.regret(np.where(best["s"], 1, -1))}


def report(results: harness.Results, name: str) -> None:
    def cell(regrets: list[float]) -> str:
        return f"{100 * np.mean(regrets):.2f} ({np.sum(np.array(regrets) < 1e-9)}/{len(regrets)})" if regrets else ""

    suite, rows = SUITES[name], []
    for solver in suite.solvers:
        columns = [results.regrets(np.mean, suite=name, problem=problem, solver=solver) for problem in suite.problems]
        if any(columns):
            rows.append([solver, *map(cell, columns), cell([regret for column in columns for regret in column])])
    harness.print_table([name, *suite.problems, "all"], rows)


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES)[:4])
    arguments = parser.parse_args()
    results, instance = harness.Results(arguments.results), cache(load)
    for seed in range(arguments.seeds):
        for name in arguments.suites:
            suite = SUITES[name]
            for problem in suite.problems:
                for solver in arguments.solvers or suite.solvers:
                    key = {"suite": name, "problem": problem, "solver": solver, "seed": seed}
                    if not results.where(**key):
                        results.measure(partial(solve, solver, instance(problem, seed, suite.size), suite, seed), **key)
    for name in arguments.suites:
        report(results, name)


if __name__ == "__main__":
    main()
