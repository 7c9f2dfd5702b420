"""Answer quality at equal evaluations: zonat beside its peers. docs/benchmarks.md has the method and the figures.

Runs are seeded, so the peers' are kept in the output folder and made again only with --fresh.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from tests.benchmarks.quality import report, solvers
from tests.benchmarks.quality.problems import SUITES

SEEDS = 5
PARALLEL = {"standard": ("zonat_64",), "expensive": ("zonat_8",)}


def run(solver, problem, seed):
    f = solvers.Run(problem, seed)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        point = np.asarray(getattr(solvers, solver)(problem, f, seed), dtype=float)
    if f.calls > problem.budget:
        raise RuntimeError(f"{solver} spent {f.calls} evaluations of {problem.budget} on {problem.name}")
    return {"curve": [*f.curve, (problem.budget, problem.regret(point))], "busy": f.busy}


def measure(suite, solver, arguments, fresh):
    """For each problem, its runs."""
    path = arguments.out / f"{suite}.{solver}.json"
    runs = json.loads(path.read_text()) if path.exists() and not fresh else {}
    by_problem = list(zip(*(SUITES[suite][0](seed, arguments.phishing) for seed in range(SEEDS)), strict=True))
    for instances in by_problem:
        if instances[0].name not in runs:
            runs[instances[0].name] = [run(solver, problem, seed) for seed, problem in enumerate(instances)]
            path.write_text(json.dumps(runs))
    return {instances[0].name: runs[instances[0].name] for instances in by_problem}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"some of {', '.join(SUITES)}; default: all")
    parser.add_argument("--phishing", type=Path, help="the ARFF file of UCI's Phishing Websites data")
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    parser.add_argument("--fresh", action="store_true", help="run the peers again")
    parser.add_argument("--keep", action="store_true", help="keep zonat's earlier runs too")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for suite in arguments.suites or SUITES:
        peers = {peer: measure(suite, peer, arguments, arguments.fresh) for peer in SUITES[suite][1]}
        names = ("zonat", *PARALLEL.get(suite, ()))
        ours = {name: measure(suite, name, arguments, not arguments.keep) for name in names}
        report.print_scores(suite, ours, peers)
        report.draw(arguments.out / f"{suite}.png", {"zonat": ours["zonat"]} | peers)


if __name__ == "__main__":
    main()
