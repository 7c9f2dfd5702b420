"""How often the interval holds the recommended point's true mean, over many seeded studies."""

import sys

import numpy as np

from tests.server.study.support import open_client, spend
from zonat_client import Bool, Choice, Float, Int

NOISES = {  # each has mean 0
    "Gaussian": lambda rng: rng.normal(),
    "log-normal": lambda rng: rng.lognormal() - np.exp(0.5),
    "rare event": lambda rng: 20 * (rng.random() < 0.05) - 1 + 0.1 * rng.normal(),
}
REALS = {"x": Float(-5, 5, size=3)}


def bowl(params):
    return ((np.array(params["x"]) - 1) ** 2).sum()


def adding(noise):
    return lambda mean, rng: mean + NOISES[noise](rng)


# A space, its mean, a run given the mean, whether that is drawn from the trial's seed, and the budget.
CASES = {
    **{f"reals, {noise}": (REALS, bowl, adding(noise), False, 200) for noise in NOISES},
    **{f"reals, {noise} from the seed": (REALS, bowl, adding(noise), True, 200) for noise in NOISES},
    "switches": ({"s": Bool(size=10)}, lambda p: p["s"] @ np.linspace(-1.5, 1, 10), adding("Gaussian"), False, 100),
    "mixed": (
        {"x": Float(-5, 5), "k": Int(0, 9), "c": Choice(["a", "b", "c"])},
        lambda p: bowl(p) + (p["k"] - 7) ** 2 / 4 + (p["c"] != "b"),
        adding("Gaussian"),
        False,
        100,
    ),
    "0 or 1": (
        REALS,
        lambda p: 0.9 - 0.7 * np.exp(-bowl(p) / 6),
        lambda mean, rng: float(rng.random() < mean),
        False,
        200,
    ),
    "beside a wall": (REALS, lambda p: 1e4 * p["x"][0] if p["x"][0] > 0.8 else bowl(p), adding("Gaussian"), False, 200),
}


def coverage(case, studies):
    """The shares of value and gain intervals that hold the truth, and the median width of the first."""
    (space, mean, run, honours_seeds, budget), rows = CASES[case], []
    for seed in range(studies):

        def objective(trial, seed=seed):
            return run(mean(trial.params), np.random.default_rng(trial.seed if honours_seeds else [seed, trial.id]))

        with open_client() as client:
            study = client.create_study("demo", space, budget=budget, seed=seed)
            start = spend(study, objective)[0].params
            best = study.best()
        (low, high), (least, most), truth = best.interval, best.gain_interval or (0, 0), mean(best.params)
        rows.append((low <= truth <= high, least <= mean(start) - truth <= most, high - low))
    held, gains_held, widths = np.array(rows).T
    return held.mean(), gains_held.mean(), np.median(widths)


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        print("| {} | {:.1%} | {:.1%} | {:.2f} |".format(name, *coverage(name, studies=200)), flush=True)
