"""Each solver takes a problem, a `Run` to call and a seed, and returns the point that it recommends.

All have their default settings, and the same start and step if they take any.
"""

import heapq

import numpy as np

from zonat_server import open_local
from zonat_server.function import vector

MARKS = 20  # points on a convergence curve
FARM = 64


class Run:
    """The objective as a solver sees it. It counts evaluations and keeps the recommendation's regret at the marks."""

    def __init__(self, problem, seed, marks=MARKS):
        self.problem, self.calls, self.curve, self.busy = problem, 0, [], None
        self._rng, self._marks = np.random.default_rng([seed, 77]), marks

    def __call__(self, x):
        self.calls += 1
        return float(self.problem.sample(np.asarray(x, dtype=float), self._rng))

    def note(self, recommend):
        if (len(self.curve) + 1) * self.problem.budget / self._marks <= self.calls < self.problem.budget:
            self.curve.append((self.calls, self.problem.regret(np.asarray(recommend(), dtype=float))))


def zonat(problem, f, seed, workers=1):
    """The study that `minimize` makes. Run times are simulated, and log-normal with a sigma of 1."""
    times, running, clock, busy = np.random.default_rng([seed, 78]), [], 0.0, []
    with open_local() as client:
        parameters = {"x": vector(problem.x0, problem.box, problem.step)}
        study, searching = client.create_study("bench", parameters, budget=problem.budget, seed=seed), True
        while True:
            for trial in study.ask(workers - len(running)):
                heapq.heappush(running, (clock + times.lognormal(), trial.id, trial))
                searching &= not trial.role.startswith(("confirm", "run-off"))
            if not running:
                f.busy = float(np.average([count for count, _ in busy], weights=[span for _, span in busy]) / workers)
                return np.array(study.best().params["x"])
            if searching:
                busy.append((len(running), running[0][0] - clock))
            clock, _, trial = heapq.heappop(running)
            study.tell(trial, f(trial.params["x"]))
            f.note(lambda: study.best().params["x"])


def zonat_8(problem, f, seed):
    return zonat(problem, f, seed, workers=8)


def zonat_64(problem, f, seed):
    return zonat(problem, f, seed, workers=FARM)


def _pycma(problem, seed, population_factor):
    import cma

    size = population_factor * (4 + int(3 * np.log(len(problem.x0))))
    options = {"seed": seed + 1, "verbose": -9, "popsize": size, "bounds": [-problem.bound, problem.bound]}
    return cma.CMAEvolutionStrategy(problem.x0, problem.step, options)


def cma(problem, f, seed, population_factor=1):
    strategy = _pycma(problem, seed, population_factor)
    for _ in range(problem.budget // strategy.popsize):
        points = strategy.ask()
        strategy.tell(points, [f(x) for x in points])
        f.note(lambda: strategy.result.xfavorite)
    return strategy.result.xfavorite


def cma_4x(problem, f, seed):
    return cma(problem, f, seed, population_factor=4)


def lq_cma(problem, f, seed):
    """pycma's CMA-ES with a linear-quadratic surrogate."""
    from cma.fitness_models import SurrogatePopulation

    strategy, surrogate = _pycma(problem, seed, 1), SurrogatePopulation(f)
    while f.calls + strategy.popsize <= problem.budget and not {"tolx", "tolfun"} & set(strategy.stop()):
        points = strategy.ask()
        strategy.tell(points, surrogate(points))
        strategy.inject([surrogate.model.xopt])
        f.note(lambda: strategy.result.xfavorite)
    return strategy.result.xfavorite


def lra_cma(problem, f, seed):
    """The cmaes package's CMA-ES with learning-rate adaptation, made for noise."""
    from cmaes import CMA

    strategy = CMA(problem.x0.copy(), problem.step, bounds=problem.box, seed=seed, lr_adapt=True)
    for _ in range(problem.budget // strategy.population_size):
        points = [strategy.ask() for _ in range(strategy.population_size)]
        strategy.tell([(x, f(x)) for x in points])
        f.note(lambda: strategy.mean)
    return strategy.mean


def restart_cma(problem, f, seed):
    """Five short runs of CMA-ES from random starts. Twenty fresh runs each then pick among their ends."""
    from cmaes import CMA

    rng, ends = np.random.default_rng(seed), []
    for _ in range(5):
        start = 0.8 * rng.uniform(-problem.bound, problem.bound, len(problem.x0))
        strategy = CMA(start, problem.step, bounds=problem.box, seed=int(rng.integers(2**31)))
        for _ in range((problem.budget // 5 - 20) // strategy.population_size):
            points = [strategy.ask() for _ in range(strategy.population_size)]
            strategy.tell([(x, f(x)) for x in points])
        ends.append(strategy.mean.clip(-problem.bound, problem.bound))
    return min(ends, key=lambda x: sum(f(x) for _ in range(20)))


def evolution(problem, f, seed):
    """SciPy's differential evolution."""
    from scipy.optimize import differential_evolution

    def note(intermediate_result):
        f.note(lambda: intermediate_result.x)

    options = {"maxiter": problem.budget // (15 * len(problem.x0)) - 1, "tol": 0, "polish": False}
    return differential_evolution(f, problem.box, callback=note, rng=seed, **options).x


def tbpsa(problem, f, seed):
    import nevergrad as ng

    space = ng.p.Array(init=problem.x0.copy()).set_mutation(sigma=problem.step)
    space.set_bounds(-problem.bound, problem.bound).random_state = np.random.RandomState(seed)
    optimizer = ng.optimizers.TBPSA(space, budget=problem.budget)
    optimizer.register_callback("tell", lambda *_: f.note(lambda: optimizer.recommend().value))
    return optimizer.minimize(f).value


def spsa(problem, f, seed):
    from noisyopt import minimizeSPSA

    np.random.seed(seed)
    options = {"bounds": problem.box, "niter": (problem.budget - 1) // 2, "paired": False}
    return minimizeSPSA(f, problem.x0.copy(), callback=lambda x: f.note(lambda: x), **options).x


def _optuna(sampler, problem, f, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    names = [f"x{i}" for i in range(len(problem.x0))]
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))

    def best():
        return [study.best_params[name] for name in names]

    study.optimize(
        lambda trial: f([trial.suggest_float(name, -problem.bound, problem.bound) for name in names]),
        n_trials=problem.budget,
        callbacks=[lambda *_: f.note(best)],
    )
    return best()


def tpe(problem, f, seed):
    return _optuna("TPESampler", problem, f, seed)


def optuna_gp(problem, f, seed):
    import torch

    torch.set_num_threads(1)
    return _optuna("GPSampler", problem, f, seed)


def botorch(problem, f, seed):
    """Noisy expected improvement after 2d + 2 Sobol points. It recommends the run with the best posterior mean."""
    import torch
    from botorch.acquisition.logei import qLogNoisyExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from botorch.sampling import SobolQMCNormalSampler
    from gpytorch.mlls import ExactMarginalLogLikelihood

    def in_box(point):
        return (2 * point.numpy() - 1) * problem.bound

    def best():
        return in_box(points[model.posterior(points).mean.argmax()])

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    size, values = len(problem.x0), []
    cube = torch.tensor([[0.0] * size, [1.0] * size], dtype=torch.double)
    points = torch.quasirandom.SobolEngine(size, scramble=True, seed=seed).draw(2 * size + 2, dtype=torch.double)
    while True:
        values += [-f(in_box(point)) for point in points[len(values) :]]
        model = SingleTaskGP(points, torch.tensor(values, dtype=torch.double)[:, None])
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        if len(values) == problem.budget:
            return best()
        gain = qLogNoisyExpectedImprovement(model, points, sampler=SobolQMCNormalSampler(torch.Size([128])))
        proposal, _ = optimize_acqf(gain, cube, q=1, num_restarts=4, raw_samples=256, options={"maxiter": 40})
        f.note(best)
        points = torch.cat([points, proposal])


def bobyqa(problem, f, seed):
    import pybobyqa

    np.random.seed(seed)
    options = {"rhobeg": problem.step, "maxfun": problem.budget, "objfun_has_noise": True}
    return pybobyqa.solve(f, problem.x0, bounds=tuple(problem.box.T), **options).x


def bads(problem, f, seed):
    """PyBADS: direct search guided by a Gaussian process, made for expensive noisy objectives."""
    from pybads import BADS

    lower, upper = problem.box.T
    options = {"max_fun_evals": problem.budget, "uncertainty_handling": True, "display": "off", "random_seed": seed}
    # It copies its function, and the count must stay ours.
    return BADS(lambda x: f(x), problem.x0, lower, upper, 0.8 * lower, 0.8 * upper, options=options).optimize()["x"]
