"""Every real problem of SimOpt's library (simoptlib 1.2.4) as a plain seeded function with its constraints.

    p = Problem("FACSIZE-1")
    p.outputs(p.x0, seed=7)   # one replication: {"value": ..., "c0": ...}; smaller is better; each mean c must be <= 0
    p.truth(p.x0)             # the mean value over held-out seeds, and whether the point is feasible

Equal seeds give common random numbers. A Problem reuses one model, so it is not thread-safe.
"""

import os

import numpy as np

os.environ.setdefault("MRG32K3A_BACKEND", "rust")  # read at import; the default is much slower

HELD_OUT = 2**40  # solvers' seeds stay below this
HELD_OUT_RUNS = {
    "AMBULANCE-1": 300, "AMUSEMENTPARK-1": 20, "CHESS-1": 100, "CNTNEWS-1": 5000, "CONTAM-1": 4000, "CONTAM-2": 4000,
    "DUALSOURCING-1": 100, "DYNAMNEWS-1": 2000, "FACSIZE-1": 10_000, "FACSIZE-2": 10_000, "FIXEDSAN-1": 2000,
    "HOTEL-1": 100, "IRONORE-1": 300, "IRONORECONT-1": 300, "MM1-1": 300, "NETWORK-1": 40, "PARAMESTI-1": 5000,
    "RMITD-1": 4000, "SAN-1": 2000, "SAN-2": 2000, "SSCONT-1": 1000, "TABLEALLOCATION-1": 300,
}  # fmt: skip
Linear = tuple[np.ndarray, str, float]  # weights @ x, "<=" or "==", limit


def _linear(name: str, inner) -> list[Linear]:
    ones, model = np.ones(inner.dim), inner.model.factors
    match name:
        case "AMUSEMENTPARK-1":
            return [(ones, "<=", model["park_capacity"])]
        case "FACSIZE-2":
            return [(np.array(inner.factors["installation_costs"]), "<=", inner.factors["installation_budget"])]
        case "NETWORK-1":
            return [(ones, "==", 1.0)]
        case "RMITD-1":
            return [(row, "<=", 0.0) for row in np.diff(np.eye(inner.dim), axis=0)]
        case "TABLEALLOCATION-1":
            return [(np.array(model["table_cap"]), "<=", model["capacity"])]
    return []


class Problem:
    def __init__(self, name: str) -> None:
        from mrg32k3a.mrg32k3a import MRG32k3a
        from simopt.directory import problem_directory

        self.name, self.fresh = name, problem_directory[name]
        self.inner = inner = self.fresh()
        self.x0 = np.array(inner.factors["initial_solution"], dtype=float)
        self.lower, self.upper = np.array([inner.lower_bounds, inner.upper_bounds], dtype=float)
        self.integer = np.full(inner.dim, inner.variable_type.name == "DISCRETE")
        if name == "IRONORE-1":
            self.integer[1] = True
        self.budget = int(inner.factors["budget"])
        self.linear = _linear(name, inner)
        self.noisy_constraints = [f"c{i}" for i in range(inner.n_stochastic_constraints)]
        self._rngs = [MRG32k3a() for _ in range(inner.model.n_rngs)]

    def outputs(self, x: np.ndarray, seed: int) -> dict[str, float]:
        point = tuple(round(v) if whole else float(v) for v, whole in zip(x, self.integer, strict=True))
        for source, rng in enumerate(self._rngs):
            rng.start_fixed_s_ss_sss([0, source, int(seed)])  # SimOpt's own solvers use streams 3 and up
        inner = self.inner
        inner.model.factors.update(inner.vector_to_factor_dict(point))
        inner.model.before_replicate(self._rngs)
        inner.before_replicate(self._rngs)
        result = inner.replicate(point)
        constraints = zip(self.noisy_constraints, result.stochastic_constraints or [], strict=True)
        value = -inner.minmax[0] * float(result.objectives[0].value())
        return {"value": value} | {name: float(each.value()) for name, each in constraints}

    def allows(self, x: np.ndarray) -> bool:
        excesses = [abs(w @ x - limit) if sign == "==" else w @ x - limit for w, sign, limit in self.linear]
        return bool(max([*excesses, *(self.lower - x), *(x - self.upper)]) <= 1e-9)

    def rescaled(self, x: np.ndarray) -> np.ndarray:
        """Shares scaled to their sum, for a solver that takes no equality."""
        return x / x.sum() if any(sign == "==" for _, sign, _ in self.linear) else x

    def truth(self, x: np.ndarray) -> tuple[float, bool]:
        """A noisy constraint counts as met unless its held-out mean is more than two standard errors above 0."""
        runs = np.array([list(self.outputs(x, HELD_OUT + i).values()) for i in range(HELD_OUT_RUNS[self.name])])
        means, errors = runs.mean(0), runs.std(0) / np.sqrt(len(runs))
        return float(means[0]), self.allows(np.asarray(x)) and bool((means[1:] <= 2 * errors[1:]).all())
