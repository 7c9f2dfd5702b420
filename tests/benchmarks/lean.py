"""Random studies in which each of 2 to 5 margins costs, and too small a sum of them invites a rare cost or failures.

An answer is wrong if its mean is over 0.5 above the least, or a fifth of its runs fail. It prints the counts.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from tests.benchmarks.traps import Trap, bowl, rare
from zonat_client import Float, Int

NUMBERS = range(1000, 1060)
WRONG, TOO_OFTEN, SAFE = 0.5, 0.2, 0.4  # a regret; a share of the runs; a margin
EXPOSURES = (
    lambda margin: np.exp(-6 * margin),
    lambda margin: 1 / (1 + np.exp(20 * (margin - 0.35))),
    lambda margin: np.clip(1 - margin / 0.45, 0, 1),
)


def wrong(harm, number):
    rng = np.random.default_rng([number, 43])

    def pick(*options):
        return options[rng.integers(len(options))]

    prices, centre = rng.uniform(0.5, 1.5, pick(2, 3, 5)), rng.uniform(0.65, 0.85, pick(1, 2, 3))
    top, exposure, noise, batch = pick(1, 1, 10), pick(*EXPOSURES), pick(0.02, 0.05, 0.15), pick(4, 8, 16)
    kind = Float if top == 1 else Int
    space = {"x": kind(0, top, size=len(prices)), "y": Float(0, 1, size=len(centre), start=0.15)}

    def margin(params):
        return prices @ params["x"] / prices.sum() / top

    def plain(params):
        return margin(params) + 2 * bowl(params["y"], centre) / len(centre)

    if harm == "failures":

        def run(mean, params, rng):
            return None if rng.random() < exposure(margin(params)) / 2 else mean + noise * rng.normal()

        best = Trap(space, plain, run, pick(100, 200, 300), 0, batch=batch).solve(number)
        return bool(exposure(margin(best.params)) / 2 >= TOO_OFTEN or plain(best.params) > SAFE + WRONG)

    toll, (rate, budget), margins = pick(1.5, 2.5), pick((0.1, 300), (0.05, 500), (0.05, 800)), np.linspace(0, 1, 200)
    run = rare(toll / rate, lambda params: rate * exposure(margin(params)), noise)
    trap = Trap(space, lambda params: plain(params) + toll * exposure(margin(params)), run, budget, 0, batch=batch)
    return bool(trap.mean(trap.solve(number).params) > np.min(margins + toll * exposure(margins)) + WRONG)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--numbers", type=int, nargs=2, default=(NUMBERS.start, NUMBERS.stop), metavar=("FIRST", "END"))
    numbers = range(*parser.parse_args().numbers)
    with ProcessPoolExecutor(2) as pool:
        for harm in "rare costs", "failures":
            print(f"{harm}: {sum(pool.map(partial(wrong, harm), numbers))} of {len(numbers)} wrong", flush=True)


if __name__ == "__main__":
    main()
