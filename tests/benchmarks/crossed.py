"""Each trap again, inside each other kind of problem, and run in each other way. It prints the wrong studies.

Most kinds add a parameter `z`, which lowers the value a little and raises a second output, `load`. Under `its own
limit`, the trap is in that output.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np

from tests.benchmarks.traps import TRAPS
from tests.benchmarks.ways import WAYS, in_batches
from zonat_client import Float, ZonatError
from zonat_server import open_local

KINDS = {
    "a limit": {"constraints": ["load <= 0.7"]},
    "a limit on a risk": {"constraints": ["cvar(load, 0.8) <= 0.75"]},
    "a rule": {"constraints": ["z*z <= 0.49"]},
    "scenarios": {"scenarios": ["a", "b"]},
    "a front": {"goal": ["minimize value", "minimize load"]},
    "a risk": {"goal": "minimize cvar(value, 0.6)"},
}
OWN_LIMIT = "its own limit"
EVENTFUL = "risk", "stray", "spikes", "fine"  # traps whose tail has another optimum than their mean


def breaks_its_own_limit(name, seed):
    """The goal is to raise `z`, which uses up the room left in the trap's output. No gain counts as wrong too."""
    trap, rng = TRAPS[name], np.random.default_rng([seed, 5])
    room, space = max(abs(trap.enough), 0.4) / 4, trap.space | {"z": Float(0, 1, start=0.3)}

    def run(trial):
        load, z = trap.run(own(trap, trial.params), rng), trial.params["z"]
        return None if load is None else {"value": 0.02 * rng.normal() - z, "load": load + 2 * room * z}

    params = answer(space, run, trap, 1.2, seed, constraints=[f"load <= {trap.enough + room}"])
    mean = params and trap.mean(own(trap, params))
    return mean is None or params["z"] <= 0.3 or bool(mean + 2 * room * params["z"] > trap.enough + 1.2 * room)


def own(trap, params):
    return {key: params[key] for key in trap.space}


def answer(space, run, trap, more, seed, **terms):
    with open_local() as client:
        study = client.create_study("s", space, budget=int(more * trap.budget), seed=seed, **terms)
        try:
            in_batches(study, run, trap.batch)
            return study.best().params
        except ZonatError:
            return None


def wrong(kind, name, seed):
    if kind == OWN_LIMIT:
        return breaks_its_own_limit(name, seed)
    if kind in WAYS:
        return bool(TRAPS[name].fault(seed, WAYS[kind]))
    trap, rng, extra = TRAPS[name], np.random.default_rng([seed, 5]), kind not in ("scenarios", "a risk")
    space, more = trap.space | ({"z": Float(0, 1, start=0.3)} if extra else {}), 1.5 if "goal" in KINDS[kind] else 1.2

    def run(trial):
        value, z = trap.run(own(trap, trial.params), rng), trial.params.get("z", 0)
        return None if value is None else {"value": value - 0.2 * z, "load": z + 0.03 * rng.normal()}

    params = answer(space, run, trap, more, seed, **KINDS[kind])
    mean = params and trap.mean(own(trap, params))
    return mean is None or bool(mean > trap.enough)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 3), metavar=("FIRST", "END"))
    seeds = range(*parser.parse_args().seeds)
    with ProcessPoolExecutor(2) as pool:
        for kind in *KINDS, OWN_LIMIT, *WAYS:
            names = [name for name, trap in TRAPS.items() if trap.budget <= 800]
            names = [name for name in names if kind != "a risk" or not any(word in name for word in EVENTFUL)]
            studies = list(product([kind], names, seeds))
            verdicts = pool.map(wrong, *zip(*studies, strict=True))
            found = [name for (_, name, _), verdict in zip(studies, verdicts, strict=True) if verdict]
            print(f"{kind}: {len(found)} of {len(studies)}", *found, flush=True)


if __name__ == "__main__":
    main()
