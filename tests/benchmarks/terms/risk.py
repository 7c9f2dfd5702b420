"""Risk measures from single runs, against CMA-ES and TPE on estimates from batches of 20, 50 and 100 runs."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from tests.benchmarks.terms.common import inside, line, solved
from zonat_client import Float

LEVEL, BATCHES = 0.95, (20, 50, 100)
GRID = special.ndtri((np.arange(40_000) + 0.5) / 40_000)


def cvar(values):
    return np.sort(values)[-round((1 - LEVEL) * len(values)) :].mean()


def quantile(values):
    return np.quantile(values, LEVEL)


class Problem(NamedTuple):
    size: int
    loss: Callable  # of a point in the unit cube and a generator
    truth: Callable
    term: str = f"cvar(loss, {LEVEL})"
    estimate: Callable = cvar  # of the term, from a batch
    shares: bool = False  # they sum to 1
    budget: int = 3000


def of_a_normal(size, loss, measure=cvar, term=f"cvar(loss, {LEVEL})", budget=3000):
    """For a loss of the point and of one standard normal draw."""
    return Problem(
        size, lambda x, rng: loss(x, rng.normal()), lambda x: measure(loss(x, GRID)), term, measure, budget=budget
    )


def newsvendor(x, z):
    return 1000 * x[0] - 3 * np.minimum(1000 * x[0], 500 * np.exp(0.2 * z))


def uneven(x, z):
    return 4 * ((x - 0.95) ** 2).sum() + (0.3 + 1.5 * ((x - 0.45) ** 2).sum()) * z


def skewed(x, z):
    return 4 * ((x - 0.4) ** 2).sum() + (0.1 + x.mean()) * np.exp(0.7 * z)


def mishap(x, z):
    """Only the tail depends on the second parameter."""
    return (x[0] - 0.4) ** 2 + (x[1] - 0.9) ** 2 + 0.1 * z + (z > special.ndtri(1 - 0.04 * x[1]))


def portfolio():
    """Five assets with a common factor and Student's tails."""
    gains, loadings = (
        np.linspace(0.02, 0.14, 5),
        np.c_[np.diag(np.linspace(0.05, 0.2, 5)), [0.04, -0.03, 0.05, 0.02, 0.1]],
    )
    tail = cvar(stats.t.ppf(special.ndtr(GRID), 6))
    return Problem(
        5,
        lambda x, rng: -x @ (gains + loadings @ rng.normal(size=6) / np.sqrt(rng.chisquare(6) / 6)),
        lambda x: tail * np.linalg.norm(x @ loadings) - x @ gains,
        shares=True,
    )


def weighted(values):
    return np.mean(values) + 2 * cvar(values)


PROBLEMS = {
    "newsvendor": of_a_normal(1, newsvendor),
    "portfolio": portfolio(),
    "uneven": of_a_normal(4, uneven),
    "skewed": of_a_normal(3, skewed, quantile, f"quantile(loss, {LEVEL})"),
    "mishap": of_a_normal(2, mishap, weighted, f"loss + 2 * cvar(loss, {LEVEL})"),
    "newsvendor-300": of_a_normal(1, newsvendor, budget=300),
    "uneven-300": of_a_normal(2, uneven, budget=300),
    "skewed-300": of_a_normal(2, skewed, quantile, f"quantile(loss, {LEVEL})", budget=300),
}


def allowed(problem, x):
    return x / x.sum() if problem.shares else x


@cache
def least(problem):
    bounds = [(1e-9, 1)] * problem.size
    return optimize.differential_evolution(
        lambda x: problem.truth(allowed(problem, x)), bounds, popsize=8, tol=1e-6, seed=0
    ).fun


def zonat(problem, seed):
    """Every other study's simulator ignores the seeds that it is given."""
    own = np.random.default_rng([seed, 1])
    return solved(
        {"x": Float(0, 1, size=problem.size)},
        lambda trial, rng: {"loss": problem.loss(np.array(trial.params["x"]), own if seed % 2 else rng)},
        seed,
        budget=problem.budget,
        goal=f"minimize {problem.term}",
        constraints=["sum(x) == 1"] if problem.shares else None,
    ).best()


def cma(f, size, count, seed):
    from cmaes import CMA

    search = CMA(np.full(max(size, 2), 0.5), 0.25, np.tile([1e-9, 1], (max(size, 2), 1)), seed=seed)
    for _ in range(count // search.population_size):
        search.tell([(x, f(x[:size])) for x in (search.ask() for _ in range(search.population_size))])
    return search.mean[:size].clip(1e-9, 1)


def tpe(f, size, count, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(lambda trial: f(np.array([trial.suggest_float(f"x{i}", 1e-9, 1) for i in range(size)])), count)
    return np.array(list(study.best_params.values()))


def on_batches(solver, batch, problem, seed):
    def f(x):
        return problem.estimate([problem.loss(allowed(problem, x), rng) for _ in range(batch)])

    rng = np.random.default_rng([seed, 2])
    return problem.truth(allowed(problem, solver(f, problem.size, problem.budget // batch, seed))) - least(problem)


def measured(problem, seeds, with_peers):
    answers = [zonat(problem, seed) for seed in seeds]
    truths = [problem.truth(np.array(answer.params["x"])) for answer in answers]
    peers = {
        f"{solver.__name__} on {batch}": [on_batches(solver, batch, problem, seed) for seed in seeds]
        for solver in (cma, tpe) * with_peers
        for batch in BATCHES
    }
    covered = [inside(answer.interval, truth) for answer, truth in zip(answers, truths, strict=True)]
    return line(np.array(truths) - least(problem), peers, covered)
