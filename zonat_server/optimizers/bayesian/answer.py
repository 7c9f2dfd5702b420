"""Which point to recommend: the mean, unless a longer average or a centre that has run is safer."""

from dataclasses import replace

import numpy as np

from zonat_server.optimizers.bayesian.model import Model
from zonat_server.optimizers.bayesian.sample import Selection
from zonat_server.optimizers.bayesian.sources import NOISES, Source
from zonat_server.optimizers.bayesian.state import Estimate, State
from zonat_server.optimizers.bayesian.step import Move

STALE = 4.0  # an average that is this many times worse than chance explains has fallen behind


def averaged(state: State, model: Model, move: Move, latest: Estimate, count: int) -> tuple[Estimate, float]:
    """Once useful results leave the archive, a running average of the means keeps what they told. Also their count."""
    if not state.belief or not state.retired:
        return latest, state.retired
    earlier, size, retired = state.belief.answer.point, model.basis.size, state.retired
    lag = state.gaussian.inverse @ (earlier - latest.point)
    if lag @ move.hessian @ lag * move.hessian.trace() > STALE * (size * model.gradient_error) ** 2:
        retired *= np.exp(-4 * count / state.belief.rows)
    weight = min(1, 2 * count / (retired + 1))
    return replace(latest, point=earlier + weight * (latest.point - earlier)), float(retired)


def safest(state: State, selection: Selection, model: Model, move: Move, modelled: Estimate) -> Estimate:
    """A centre that has run, if it beats the model by more than noise could, or if the mean may fail."""
    archive, scale = state.archive, selection.scale
    centres = np.flatnonzero(archive.centres & ~archive.failed)
    if not len(centres):
        return modelled
    # Of equals the latest: where values are counts, the first may have tied by luck, far from the optimum.
    best = centres[::-1][np.argmin(archive.values[centres[::-1]])]
    noise = max(selection.sample.widest_gap / 2, np.sqrt(model.variances[NOISES].sum()))
    doubt = np.hypot(modelled.error / scale.unit, np.sqrt(model.variances[Source.RIPPLES]))
    if scale.measure(archive.values[best]) + 4 * noise < move.value + doubt:
        return Estimate(archive.points[best].copy(), float(archive.values[best]), scale.unit * float(noise))
    if (selection.priced >= len(archive) - 2 * model.basis.size - 10).any():
        return replace(modelled, point=archive.points[centres[-1]].copy())
    return modelled


def best_so_far(state: State) -> Estimate:
    """After a restart, the champion holds until it is clearly beaten."""
    if not state.belief:
        return state.champion or Estimate(state.gaussian.mean, np.nan, np.nan)
    answer, champion = state.belief.answer, state.champion
    return champion if champion and champion.value <= answer.value + 3 * answer.error else answer
