"""Peers on mixed spaces, with their defaults, from the centre of the box. Each returns its answers by name."""

from collections.abc import Callable

import numpy as np

from tests.benchmarks.discrete.mixed_problems import Axis

Objective = Callable[[np.ndarray], float]
Answers = dict[str, np.ndarray]


def optuna_answers(sampler, axes: tuple[Axis, ...], f: Objective, budget: int) -> Answers:
    import optuna

    def suggest(trial, name: str, axis: Axis) -> float:
        if axis.kind == "choice":
            return trial.suggest_categorical(name, list(range(int(axis.high) + 1)))
        if axis.kind == "int":
            return trial.suggest_int(name, int(axis.low), int(axis.high), log=axis.log)
        return trial.suggest_float(name, axis.low, axis.high, log=axis.log)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=sampler)
    study.optimize(lambda t: f(np.array([suggest(t, f"x{i}", a) for i, a in enumerate(axes)], float)), budget)
    return {"best": np.array([study.best_params[f"x{i}"] for i in range(len(axes))], float)}


def tpe(axes: tuple[Axis, ...], f: Objective, budget: int, seed: int) -> Answers:
    import optuna

    return optuna_answers(optuna.samplers.TPESampler(seed=seed), axes, f, budget)


class _Scaled:
    """Numbers on the scale that the user named. A log-scaled integer is a real that is rounded afterwards."""

    def __init__(self, axes: tuple[Axis, ...]) -> None:
        self.log = np.array([axis.log for axis in axes])
        self.whole = np.array([axis.kind != "float" for axis in axes])
        self.bounds = np.array([(axis.low, axis.high) for axis in axes], float)
        self.bounds[self.log] = np.log(self.bounds[self.log])
        self.stepped = self.whole & ~self.log
        self.ranges = np.ptp(self.bounds, axis=1)

    def values(self, x: np.ndarray) -> np.ndarray:
        x = np.clip(x, *self.bounds.T)
        x[self.log] = np.exp(x[self.log])
        return np.where(self.whole, x.round(), x)


def cma_margin(axes: tuple[Axis, ...], f: Objective, budget: int, seed: int) -> Answers:
    """It has no unordered kind, so a choice is an integer."""
    from cmaes import CMAwM

    space, tried = _Scaled(axes), []
    spread = np.diag((space.ranges / 4) ** 2)
    search = CMAwM(space.bounds.mean(1), 1.0, space.bounds, space.stepped.astype(float), seed=seed, cov=spread)
    while len(tried) + search.population_size <= budget:
        asked = [search.ask() for _ in range(search.population_size)]
        tried += [(f(space.values(x)), space.values(x)) for x, _ in asked]
        search.tell([(x, value) for (_, x), (value, _) in zip(asked, tried[-len(asked) :], strict=True)])
    return {"best": min(tried, key=lambda row: row[0])[1], "mean": space.values(search._cma.mean)}


def cat_cma(axes: tuple[Axis, ...], f: Objective, budget: int, seed: int) -> Answers:
    """CatCMA with margin, the form that takes reals, integers and choices together."""
    from cmaes import CatCMAwM

    space, tried = _Scaled(axes), []
    unordered = np.array([axis.kind == "choice" for axis in axes])
    reals, integers = ~space.stepped, space.stepped & ~unordered
    numbers = np.r_[np.flatnonzero(reals), np.flatnonzero(integers)]
    search = CatCMAwM(
        x_space=space.bounds[reals],
        z_space=[list(range(int(low), int(high) + 1)) for low, high in space.bounds[integers]],
        c_space=[int(high) + 1 for high in space.bounds[unordered, 1]] or None,
        mean=space.bounds.mean(1)[numbers],
        cov=np.diag((space.ranges[numbers] / 4) ** 2),
        sigma=1.0,
        seed=seed,
    )

    def values(numeric: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        x = np.empty(len(axes))
        x[numbers] = numeric
        if unordered.any():
            x[unordered] = weights.argmax(1)
        return space.values(x)

    while len(tried) + search.population_size <= budget:
        asked = [search.ask() for _ in range(search.population_size)]
        tried += [(f(x), x) for x in (values(np.r_[s.x, s.z], s.c) for s in asked)]
        search.tell([(s, value) for s, (value, _) in zip(asked, tried[-len(asked) :], strict=True)])
    return {"best": min(tried, key=lambda row: row[0])[1], "mean": values(search._mean, getattr(search, "_q", None))}


PEERS = {"tpe": tpe, "cma_margin": cma_margin, "cat_cma": cat_cma}
