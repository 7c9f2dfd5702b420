"""CPU and memory that the default method takes, store included, beside its peers' in the same run."""

import argparse
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from tests.benchmarks.quality import solvers
from tests.benchmarks.quality.problems import bbob
from zonat_server import minimize


def through_minimize(problem, f, seed):
    minimize(f, problem.x0, problem.box, problem.step, problem.budget, seed=seed)


def milliseconds_each(solver, problems):
    runs = [solvers.Run(problem, 0, marks=1) for problem in problems]
    began = time.process_time()
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        for f in runs:
            solver(f.problem, f, 0)
    return 1000 * (time.process_time() - began) / sum(f.calls for f in runs)


def milliseconds_near_100(solver, function):
    """From the 80th result to the 100th, of a budget of 110: the mean of an ask, its tell and the model's update."""
    problem, clock = bbob(function, 6, "additive", 0, 110), []

    def sample(x, rng):
        clock.append(time.process_time())
        return problem.sample(x, rng)

    milliseconds_each(solver, [replace(problem, sample=sample)])
    return 1000 * (clock[100] - clock[80]) / 20


def growth(size, budget, window):
    """Milliseconds an evaluation, and the most memory in MB, in each window of one long study."""
    rng, process, rows, memory = np.random.default_rng(0), psutil.Process(), [], []
    began = time.process_time()

    def f(x):
        nonlocal began
        memory.append(process.memory_info().rss / 1e6 if len(memory) % 20 == 0 else 0)
        if len(memory) == window:
            rows.append((round(1000 * (time.process_time() - began) / window, 2), round(max(memory))))
            began, memory[:] = time.process_time(), []
        return np.sum((x - 1) ** 2) + rng.normal()

    minimize(f, np.zeros(size), [(-5, 5)], 2.0, budget, seed=0)
    return rows


def asks():
    means = []
    for solver in (through_minimize, solvers.optuna_gp):
        each = [milliseconds_near_100(solver, function) for function in (1, 8, 14)]
        means.append(np.mean(each))
        print(f"d = 6, {solver.__name__}: {means[-1]:.1f} ms an ask near 100 results {np.round(each, 1)}", flush=True)
    print(f"ratio {means[0] / means[1]:.2f}", flush=True)


def evaluations():
    for size, budget, peer in ((10, 2000, solvers.lq_cma), (100, 10_000, solvers.cma)):
        for solver in (through_minimize, peer):
            milliseconds_each(solver, [bbob(1, size, "additive", 0, 100)])  # imports are not counted
            problems = [bbob(function, size, "additive", 0, budget) for function in (1, 8, 14)]
            print(
                f"d = {size}, {solver.__name__}: {milliseconds_each(solver, problems):.2f} ms an evaluation", flush=True
            )


def long_studies():
    for size, budget, window in ((10, 100_000, 10_000), (1000, 12_000, 4000)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            rows = fresh.submit(growth, size, budget, window).result()
        print(f"d = {size}, (ms an evaluation, MB) in each {window}: {rows}", flush=True)


def main():
    parts = {"asks": asks, "evaluations": evaluations, "long": long_studies}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name in [only] if only else parts:
        parts[name]()


if __name__ == "__main__":
    main()
