"""Malagò and Matteucci's claim: regularization helps most under noise, and when the model has needless statistics.

    python -m tests.benchmarks.papers.malago

The objective is a quadratic in the first 4 of d parameters. The full Gaussian has d (d + 3) / 2 statistics, of which
the objective needs 14. The tables and the plot in docs/ are rewritten.
"""

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from tests.benchmarks.papers.running import DOCS, iterate, publish
from zonat_server.estimators.regression import ESTIMATORS
from zonat_server.optimizers.natural_gradient.family import FullGaussian

ACTIVE, NEEDED = 4, 14
SIZES = (4, 6, 9, 13, 18)
NOISES = (0.0, 0.3, 1.0)  # standard deviations, as shares of the objective's under the first Gaussian
SAMPLE, SAMPLES = 60, 40
TARGET, BUDGET, RUNS = 0.01, 3000, 7
RACES = [(4, 0.0), (4, 0.1), (4, 0.3), (9, 0.1), (13, 0.0), (13, 0.1), (13, 0.3)]


def needless(size):
    return size * (size + 3) // 2 - NEEDED


def objective(seed):
    """A rotated ellipsoid of condition number 10, with its optimum 3 steps away, and unit variance under N(0, I)."""
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(ACTIVE, ACTIVE)))[0]
    form, optimum = rotation * np.geomspace(1, 10, ACTIVE) @ rotation.T, rng.choice([-1.5, 1.5], ACTIVE)
    form /= np.sqrt(4 * ((form @ optimum) ** 2).sum() + 2 * (form**2).sum())
    return lambda x: ((x[..., :ACTIVE] - optimum) @ form * (x[..., :ACTIVE] - optimum)).sum(axis=-1)


def gradient_errors(size, noise):
    """Each estimator's median distance from the natural gradient at N(0, I), whose length is 1."""
    errors = {name: [] for name in ESTIMATORS}
    for seed in range(SAMPLES):
        f, rng = objective(seed), np.random.default_rng([seed, 1])
        points = rng.normal(size=(SAMPLE + 250, size))
        statistics, values = FullGaussian.statistics(points), f(points)
        exact = ESTIMATORS["least-squares"](statistics, values)  # f is in the statistics' span
        noisy = values[:SAMPLE] + noise * rng.normal(size=SAMPLE)
        for name, estimate in ESTIMATORS.items():
            errors[name].append(np.linalg.norm(estimate(statistics[:SAMPLE], noisy) - exact))
    return {name: np.median(found) for name, found in errors.items()}


def evaluations_to_target(name, size, noise, seed):
    f = objective(seed)

    def sample(points, rng):
        return f(points) + noise * rng.normal(size=len(points))

    steps = iterate("natural-gradient", {"estimator": name}, size, sample, BUDGET, seed)
    return next((spent for spent, point in steps if f(point) < TARGET * f(np.zeros(size))), np.inf)


def main():
    errors = {(size, noise): gradient_errors(size, noise) for size in SIZES for noise in NOISES}
    shown = [(size, noise) for size in SIZES[::2] for noise in NOISES]
    header = ["estimator", *(f"{needless(size)}, σ {noise:g}" for size, noise in shown)]  # noqa: RUF001
    publish("errors", header, [[name, *(f"{errors[case][name]:.2f}" for case in shown)] for name in ESTIMATORS])

    figure = Figure(figsize=(11, 3.8), layout="constrained")
    for axes, noise in zip(figure.subplots(1, len(NOISES), sharey=True), NOISES, strict=True):
        for name in ESTIMATORS:
            curve = [errors[size, noise][name] for size in SIZES]
            axes.plot(
                [needless(size) for size in SIZES], curve, ".--" if name in ("dual", "vanilla") else ".-", label=name
            )
        axes.set(title=f"noise {noise:g}", xlabel="needless statistics", ylim=(0, 3))
    figure.axes[0].set_ylabel(f"relative error from {SAMPLE} points")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(DOCS / "images" / "malago.png", dpi=80)

    table = []
    for name in ESTIMATORS:
        medians = [np.median([evaluations_to_target(name, *race, seed) for seed in range(RUNS)]) for race in RACES]
        table.append([name, *(f"{median:,.0f}" if median < np.inf else f">{BUDGET:,}" for median in medians)])
    header = ["estimator", *(f"{needless(size)}, σ {noise:g}" for size, noise in RACES)]  # noqa: RUF001
    publish("races", header, table)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
