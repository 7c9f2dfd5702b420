"""Values far above the rest, as where an objective punishes what its author could not rule out."""

import numpy as np
from scipy.spatial.distance import cdist

from zonat_server.arrays import Integers, Mask
from zonat_server.optimizers.default.observations import Observations

CLIFF, LEDGE = 1000, 3  # a gap in the values, over the range of those on one side of it: of a penalty, and of a fine
BLUFF = 15  # the same, of a graded or an added penalty
TOWERING = 30  # times the range of the lowest points
FEWEST = 5  # runs on one side
WIDELY = 0.4  # the lowest points' mean squared distance from the very lowest, over the variance of the first runs
FIRST_RUNS = 20  # come before a search narrows


def by_chance(sites: Integers, struck: Mask) -> bool:
    """Whether a point has run both ways."""
    return bool(np.isin(sites[struck], sites[~struck]).any())


def penalties(runs: Observations) -> Mask:
    """Values above a cliff that no point has run on both sides of."""
    ordered, none = np.sort(runs.values[~runs.failed]), np.zeros(len(runs), bool)
    if len(ordered) < 4:
        return none
    gaps, below, above = np.diff(ordered) / CLIFF, ordered[:-1] - ordered[0], ordered[-1] - ordered[1:]
    count = np.arange(1, len(ordered))
    lofty = (gaps > np.maximum(below, above / CLIFF / 10)) & (below > 0) & (count >= max(len(ordered) / 2, FEWEST))
    if not runs.other_events.shape[1]:  # nothing else could make up for a lesser cliff, which a repeat must bear out
        borne_out = (ordered[:-1] < runs.values[runs.repeated].max(initial=-np.inf)) & (count <= len(ordered) - FEWEST)
        lofty |= (gaps * (CLIFF / BLUFF) > below) & (below > 0) & (count >= FEWEST) & borne_out
    # Where the values below are all one too, it is a game that is won or lost.
    level = (gaps > np.maximum(above, below / CLIFF)) & (count <= len(ordered) - 3) & ((below > 0) | (count < 3))
    high = runs.values > ordered[at := np.argmax(lofty | level)]
    if not (lofty | level).any() or high[runs.ranked[0]]:  # only a costly setting may keep the limits
        return none
    # Values that are close because their points are, as when the search has converged, make no cliff.
    spread = runs.points[runs.values <= ordered[at]].std(0).sum() > runs.points.std(0).sum() / 3
    return high & (spread or level[at]) & (not by_chance(runs.sites[~runs.failed], high[~runs.failed]))


def fines(runs: Observations) -> Mask:
    """Several values above a gap that is wide beside all below it, and beside the lower half of those above."""
    ordered = np.sort(runs.values[~runs.failed])
    count = np.arange(1, len(ordered))
    below, above = ordered[:-1] - ordered[:1], ordered[(count + len(ordered)) // 2] - ordered[1:]
    shares = (count > max(len(ordered) / 4, FEWEST)) & (count <= len(ordered) - FEWEST)
    ledges = (np.diff(ordered) / LEDGE > np.maximum(below, above)) & (below > 0) & shares
    return runs.values > ordered[:-1][ledges].min(initial=np.inf)


def towering(runs: Observations) -> Mask:
    """Values far above the lowest ones, with or without a gap. Low points that merely huddle are no measure."""
    firsts = np.unique(runs.sites, return_index=True)[1]
    if len(firsts) <= FEWEST + 1:
        return np.zeros(len(runs), bool)
    order = firsts[np.argsort(runs.ordinary[firsts], kind="stable")]
    heights, counts = runs.ordinary - runs.ordinary[order[0]], np.arange(1, len(order) + 1)
    reaches = cdist(runs.points[order[:1]], runs.points[order], "sqeuclidean")[0].cumsum() / counts
    wide = (reaches >= WIDELY * runs.points[:FIRST_RUNS].var(0).sum()) & (counts >= FEWEST) & (heights[order] > 0)
    return heights / TOWERING > heights[order[wide]].min(initial=np.inf)
