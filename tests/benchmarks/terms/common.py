import numpy as np

from zonat_server import open_local


def solved(space, run, seed, **problem):
    """`run` takes a trial and a generator made from its seed."""
    study = open_local().create_study("s", space, seed=seed, **problem)
    while trials := study.ask(1):
        study.tell(trials[0], run(trials[0], np.random.default_rng(trials[0].seed)))
    return study


def inside(interval, truth):
    return bool(interval and interval[0] <= truth <= interval[1])


def line(ours, peers, covered):
    """Median regrets, and zonat's over the best peer's."""
    text = f"regret {np.median(ours):.2g} (worst {max(ours):.2g}); {sum(covered)} of {len(covered)} intervals cover"
    if not peers:
        return text
    theirs, name = min((np.median(regrets), name) for name, regrets in peers.items())
    return f"{text}; best peer {name} {theirs:.2g}; ratio {np.median(ours) / theirs:.2g}"
