"""Four of SimOpt's simulators at their own budgets: zonat beside SimOpt's solvers."""

import argparse
import importlib
import os

import numpy as np

from zonat_server import minimize

os.environ.setdefault("MRG32K3A_BACKEND", "rust")  # read at import; the default is much slower

RUNS = 5
HELD_OUT = 2**40  # above every seed that a solver uses
# The class, and the number of held-out seeds that give a point's true value.
PROBLEMS = {
    "SAN-1": ("san.SANLongestPath", 2000),
    "SSCONT-1": ("sscont.SSContMinCost", 1000),
    "PARAMESTI-1": ("paramesti.ParamEstiMaxLogLik", 5000),
    "CNTNEWS-1": ("cntnv.CntNVMaxProfit", 5000),
}
SOLVERS = ("astrodf.ASTRODF", "neldmd.NelderMead", "strong.STRONG", "spsa.SPSA", "randomsearch.RandomSearch")


def load(package, path):
    module, name = path.split(".")
    return getattr(importlib.import_module(f"simopt.{package}.{module}"), name)()


def seeded(problem):
    """One replication, to be minimized. SimOpt's solvers use streams 3 and up."""
    from mrg32k3a.mrg32k3a import MRG32k3a

    generators = [MRG32k3a() for _ in range(problem.model.n_rngs)]

    def f(x, seed):
        point = tuple(map(float, x))
        for source, generator in enumerate(generators):
            generator.start_fixed_s_ss_sss([0, source, seed])
        problem.model.factors.update(problem.vector_to_factor_dict(point))
        problem.model.before_replicate(generators)
        problem.before_replicate(generators)
        return -problem.minmax[0] * float(problem.replicate(point).objectives[0].value())

    return f


def zonat_points(problem, shared_seeds):
    f, bounds = seeded(problem), list(zip(problem.lower_bounds, problem.upper_bounds, strict=True))
    for seed in range(RUNS):
        rng = np.random.default_rng([seed, 77])
        objective = f if shared_seeds else lambda x, rng=rng: f(x, int(rng.integers(HELD_OUT)))
        yield minimize(
            objective, problem.factors["initial_solution"], bounds, budget=problem.factors["budget"], seed=seed
        ).x


def peer_points(problem, solver):
    from simopt.experiment.run_solver import run_solver

    history, _ = run_solver(load("solvers", solver), problem, RUNS, n_jobs=1)
    return history.groupby("mrep")["solution"].last()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("zonat", "peers"))
    only = parser.parse_args().only
    for name, (path, held_out) in PROBLEMS.items():
        points = {}
        if only != "peers":
            points["zonat"] = zonat_points(load("models", path), shared_seeds=True)
            points["zonat, seeds ignored"] = zonat_points(load("models", path), shared_seeds=False)
        if only != "zonat":
            points |= {solver.split(".")[1]: peer_points(load("models", path), solver) for solver in SOLVERS}
        f = seeded(load("models", path))
        for solver, found in points.items():
            values = sorted(([f(x, HELD_OUT + i) for i in range(held_out)] for x in found), key=np.mean)[RUNS // 2]
            print(f"| {name} | {solver} | {np.mean(values):.5g} | {np.std(values) / held_out**0.5:.2g} |", flush=True)


if __name__ == "__main__":
    main()
