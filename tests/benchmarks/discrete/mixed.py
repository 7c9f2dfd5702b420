"""Geometric-mean regret on COCO's bbob-mixint (10 parameters) and on two problems with floats, ints and choices."""

from functools import partial

import numpy as np

from tests.benchmarks.discrete import harness
from tests.benchmarks.discrete.mixed_peers import PEERS
from tests.benchmarks.discrete.mixed_problems import NOISES, Axis, MixedProblem, load
from zonat_client import Choice, Float, Int

PROBLEMS = [*(f"f{number}" for number in range(1, 25)), "modes", "categories"]
FLOOR = 1e-3  # of a regret, so that no single run decides a mean


def parameter(axis: Axis) -> Choice | Float | Int:
    if axis.kind == "choice":
        return Choice(range(int(axis.high) + 1))
    return (Int if axis.kind == "int" else Float)(float(axis.low), float(axis.high), log=axis.log)


def solve(solver: str, problem: MixedProblem, budget: int, seed: int) -> dict[str, float]:
    f = problem.objective(seed)
    if solver in PEERS:
        return {name: problem.regret(x) for name, x in PEERS[solver](problem.axes, f, budget, seed).items()}
    parameters = {f"x{i}": parameter(axis) for i, axis in enumerate(problem.axes)}

    def vector(params: dict) -> np.ndarray:
        return np.array([params[name] for name in parameters], float)

    return {"best": problem.regret(vector(harness.zonat(parameters, lambda params: f(vector(params)), budget, seed)))}


def geometric_mean(regrets: list[float]) -> float:
    return float(np.exp(np.mean(np.log(np.maximum(regrets, FLOOR)))))


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--problems", nargs="+", default=PROBLEMS)
    parser.add_argument("--budget", type=int, default=300)
    parser.add_argument("--noise", choices=NOISES, default="additive")
    arguments = parser.parse_args()
    results, solvers = harness.Results(arguments.results), arguments.solvers or ["zonat", *PEERS]
    setting = {"budget": arguments.budget, "noise": arguments.noise}
    for seed in range(arguments.seeds):
        for name in arguments.problems:
            for solver in solvers:
                if not results.where(**(key := {**setting, "problem": name, "solver": solver, "seed": seed})):
                    results.measure(
                        partial(solve, solver, load(name, seed, arguments.noise), arguments.budget, seed), **key
                    )

    table = {}
    for name in arguments.problems:
        row = [geometric_mean(results.regrets(geometric_mean, **setting, problem=name, solver=s)) for s in solvers]
        table[name] = [*row, row[0] / min(row[1:], default=np.nan)]
    if coco := [row for name, row in table.items() if name.startswith("f")]:
        table["bbob-mixint"] = np.exp(np.log(coco).mean(0)).tolist()
    rows = [[name, *(f"{value:.3g}" for value in row)] for name, row in table.items()]
    harness.print_table(["problem", *solvers, f"{solvers[0]} / best other"], rows)


if __name__ == "__main__":
    main()
