"""CPU time an evaluation and peak memory of a whole study, on a noisy ring of couplings with main effects."""

import argparse
import resource
import time

import numpy as np

from tests.benchmarks.discrete import harness
from zonat_client import Bool


def measure(size: int, budget: int) -> str:
    rng = np.random.default_rng(0)
    fields, couplings = rng.normal(size=(2, size))

    def energy(params: dict) -> float:
        spins = np.where(params["s"], 1, -1)
        return float(fields @ spins + couplings @ (spins * np.roll(spins, 1)))

    def least(last: int) -> float:
        """By dynamic programming around the ring, given the last spin."""
        spins = np.array([-1, 1])
        costs = np.where(spins == last, 0, np.inf)
        for field, coupling in zip(fields, couplings, strict=True):
            costs = field * spins + (costs + coupling * np.outer(spins, spins)).min(1)
        return float(costs[spins == last][0])

    started, noise = time.process_time(), 0.3 * np.sqrt(2 * size)
    best = harness.zonat({"s": Bool(size=size)}, lambda params: energy(params) + noise * rng.normal(), budget, 0)
    milliseconds = 1e3 * (time.process_time() - started) / budget
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    regret = 1 - energy(best) / min(least(-1), least(1))
    return f"{size} switches, {budget} runs: {milliseconds:.1f} ms a run, {megabytes:.0f} MB, regret {regret:.1%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["64:640", "64:1920", "500:5000"], metavar="SWITCHES:BUDGET")
    cases = parser.parse_args().cases
    measure(12, 40)  # loads the compiled code
    for case in cases:
        print(measure(*map(int, case.split(":"))))
