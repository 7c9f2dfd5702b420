"""What the method knows, in the user's names, units and sign."""

import numpy as np

from zonat_client.records import Distribution, Effect
from zonat_server.arrays import Array
from zonat_server.optimizers import base
from zonat_server.study.space import Space

STRONGEST = 50  # main effects, and as many interactions
LARGEST_HESSIAN = 300


def _quadratic_effects(summary: base.Summary) -> list[base.Effect]:
    """With z of unit spread, g z + h z^2 / 2 has variance g^2 + h^2 / 2.

    That spread is the user's step. The search's own would not do: it is wide just where the objective is flat, so
    under it all parameters look alike.
    """
    size = len(summary.mean)
    slopes = np.zeros(size) if summary.gradient is None else summary.gradient
    if summary.hessian is None:
        return [base.Effect((i,), abs(slope)) for i, slope in enumerate(slopes)]
    curvatures = np.abs(summary.hessian)
    mains = np.hypot(slopes, np.diag(curvatures) / np.sqrt(2))
    pairs = np.triu(curvatures, 1)
    strongest = (divmod(int(at), size) for at in np.argsort(-pairs, axis=None)[:STRONGEST])
    return [base.Effect((i,), main) for i, main in enumerate(mains)] + [base.Effect(p, pairs[p]) for p in strongest]


def _listed(array: Array | None) -> list | None:
    return array.tolist() if array is not None and np.isfinite(array).all() else None


@np.errstate(all="ignore")
def in_users_terms(space: Space, summary: base.Summary, sign: float) -> Distribution:
    domain = space.domain
    stretch = space.units.stretch(summary.mean)  # dx/dz
    gradient = None if summary.gradient is None else sign * summary.gradient / stretch
    hessian = None
    if summary.hessian is not None and domain.size <= LARGEST_HESSIAN:
        hessian = sign * summary.hessian / np.outer(stretch, stretch)
        if gradient is not None:  # on a log scale z is curved in x
            hessian -= np.diag(np.where(domain.log, gradient * domain.step / stretch, 0))
    effects = [effect for effect in summary.effects or _quadratic_effects(summary) if 0 < effect.size < np.inf]
    effects.sort(key=lambda effect: -effect.size)
    alone, together = ([e for e in effects if (len(e.coordinates) > 1) == joint] for joint in (False, True))
    effects = sorted(alone[:STRONGEST] + together[:STRONGEST], key=lambda effect: -effect.size)
    return Distribution(
        names=space.names,
        mean=space.free_values(summary.mean),
        spread=np.nan_to_num(summary.spread * stretch).tolist(),
        gradient=_listed(gradient),
        hessian=_listed(hessian),
        effects=[Effect(tuple(space.names[i] for i in e.coordinates), float(e.size)) for e in effects],
    )
