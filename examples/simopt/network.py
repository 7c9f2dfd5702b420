"""SimOpt's SAN-1: a project of 13 activities with random durations.

The parameters are the activities' mean durations. The cost is the time until the project ends, plus 1 / mean for
each activity, since a faster one is dearer. SimOpt (https://github.com/simopt-admin/simopt) is the simulator.
"""

from mrg32k3a.mrg32k3a import MRG32k3a
from simopt.models.san import SANLongestPath

PROBLEM = SANLongestPath()
GENERATORS = [MRG32k3a() for _ in range(PROBLEM.model.n_rngs)]


def simulate(params: dict, seed: int) -> float:
    """One replication. Each seed has a subsubstream of its own."""
    means = tuple(params["arc_means"])
    for substream, generator in enumerate(GENERATORS):
        generator.start_fixed_s_ss_sss([0, substream, seed])
    PROBLEM.model.factors.update(PROBLEM.vector_to_factor_dict(means))
    PROBLEM.model.before_replicate(GENERATORS)
    PROBLEM.before_replicate(GENERATORS)
    return PROBLEM.replicate(means).objectives[0].value()
