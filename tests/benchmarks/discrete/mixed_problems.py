"""Noisy problems with several kinds of parameter, whose least mean is known."""

import contextlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Axis:
    kind: str  # "float", "int" or "choice"; a choice is an index from 0 to `high`
    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class MixedProblem:
    axes: tuple[Axis, ...]
    regret: Callable[[np.ndarray], float]  # for scoring only
    noise: Callable[[float, np.random.Generator], float]

    def objective(self, seed: int) -> Callable[[np.ndarray], float]:
        rng = np.random.default_rng([seed, 77])
        return lambda x: self.noise(self.regret(x), rng)


NOISES = {
    "none": lambda value, rng: value,
    "additive": lambda value, rng: value + rng.normal(),
    "relative": lambda value, rng: value * (1 + 0.3 * rng.normal()),
    "heavy": lambda value, rng: value + rng.standard_t(2),
}


def mixint(function: int, seed: int, noise: str, size: int = 10) -> MixedProblem:
    """COCO's bbob-mixint: a fifth each of integers with 2, 4, 8 and 16 values, and of reals."""
    import cocoex

    suite = cocoex.Suite("bbob-mixint", f"instances: {seed + 1}", f"dimensions: {size} function_indices: {function}")
    inner = suite.get_problem(0)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        inner._best_parameter("print")  # COCO reveals the optimum only through this file
        least = inner(np.loadtxt("._bbob_problem_best_parameter.txt"))
    kinds = ["int"] * inner.number_of_integer_variables + ["float"] * size
    axes = tuple(map(Axis, kinds, inner.lower_bounds, inner.upper_bounds))
    return MixedProblem(axes, lambda x, suite=suite: float(inner(x) - least), NOISES[noise])


def modes(seed: int, noise: str) -> MixedProblem:
    """Four floats, three integers and three choices. The first choice moves the best numbers, and the other two
    matter as a pair. Each kind has one log-scaled member."""
    rng = np.random.default_rng([seed, 1])
    axes = (
        *(Axis("float", -5, 5), Axis("float", 0, 1), Axis("float", 100, 900), Axis("float", 1e-4, 1, log=True)),
        *(Axis("int", 0, 20), Axis("int", 1, 6), Axis("int", 1, 512, log=True)),
        *(Axis("choice", 0, 2), Axis("choice", 0, 3), Axis("choice", 0, 4)),
    )
    log = np.array([axis.log for axis in axes[:7]])
    low, high = np.array([(axis.low, axis.high) for axis in axes[:7]]).T

    def scaled(x: np.ndarray) -> np.ndarray:
        return np.where(log, np.log(np.where(log, x, 1)), x)

    def unit(x: np.ndarray) -> np.ndarray:
        return (scaled(x) - scaled(low)) / (scaled(high) - scaled(low))

    optima = scaled(low) + (rng.uniform(0.25, 0.75, 7) + rng.uniform(-0.2, 0.2, (3, 7))) * (scaled(high) - scaled(low))
    optima[:, log] = np.exp(optima[:, log])
    optima[:, 4:] = optima[:, 4:].round()
    mixing = np.linalg.qr(rng.normal(size=(7, 7)))[0] * np.geomspace(3, 15, 7)
    first = 1.5 * rng.permutation(3)
    pair = rng.uniform(0, 3, (4, 1)) + rng.uniform(0, 3, 5) + rng.uniform(0, 3, (4, 5))

    def regret(x: np.ndarray) -> float:
        mode, row, column = x[7:].astype(int)
        z = (unit(x[:7]) - unit(optima[mode])) @ mixing
        return float(np.sum(z**2 * (1 + 0.5 * np.tanh(z))) + first[mode] + pair[row, column] - pair.min())

    return MixedProblem(axes, regret, NOISES[noise])


def categories(seed: int, noise: str) -> MixedProblem:
    """A Rosenbrock valley in three floats and three integers, and four choices of five that count only in order."""
    rng = np.random.default_rng([seed, 2])
    axes = (Axis("float", -3, 3),) * 3 + (Axis("int", -8, 8),) * 3 + (Axis("choice", 0, 4),) * 4
    optimum, right = np.r_[rng.uniform(-1.5, 1.5, 3), rng.integers(-4, 5, 3)], rng.integers(5, size=4)
    order = rng.permutation(6)

    def regret(x: np.ndarray) -> float:
        z = ((x[:6] - optimum) / np.repeat([3, 8], 3))[order] * 2 + 1
        valley = np.sum(10 * (z[1:] - z[:-1] ** 2) ** 2 + (z[:-1] - 1) ** 2)
        return float(valley + 2 * (4 - np.cumprod(x[6:] == right).sum()))

    return MixedProblem(axes, regret, NOISES[noise])


def load(name: str, seed: int, noise: str) -> MixedProblem:
    if name.startswith("f"):
        return mixint(int(name[1:]), seed, noise)
    return {"modes": modes, "categories": categories}[name](seed, noise)
