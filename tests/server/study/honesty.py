"""How often the interval holds the recommended point's true mean, over many seeded studies."""

import numpy as np

from tests.server.study.support import open_client, spend
from zonat_client import Float

NOISES = {  # each has mean 0
    "gaussian": lambda rng: rng.normal(),
    "log-normal": lambda rng: rng.lognormal() - np.exp(0.5),
    "rare-event": lambda rng: 20 * (rng.random() < 0.05) - 1 + 0.1 * rng.normal(),
}


def f(x):
    return ((x - 1) ** 2).sum()


def coverage(noise, honours_seeds, studies):
    """The shares of value and gain intervals that hold the truth, and the median width of the first."""
    rows = []
    for seed in range(studies):

        def objective(trial, seed=seed):
            rng = np.random.default_rng(trial.seed if honours_seeds else [seed, trial.id])
            return f(np.array(trial.params["x"])) + NOISES[noise](rng)

        with open_client() as client:
            study = client.create_study("demo", {"x": Float(-5, 5, size=3)}, budget=200, seed=seed)
            spend(study, objective)
            best = study.best()
        (low, high), (least, most), truth = best.interval, best.gain_interval, f(np.array(best.params["x"]))
        rows.append((low <= truth <= high, least <= f(np.zeros(3)) - truth <= most, high - low))
    held, gains_held, widths = np.array(rows).T
    return held.mean(), gains_held.mean(), np.median(widths)


if __name__ == "__main__":
    for case in ((noise, seeds) for seeds in (True, False) for noise in NOISES):
        print("| {} | {} | {:.1%} | {:.1%} | {:.2f} |".format(*case, *coverage(*case, studies=200)), flush=True)
