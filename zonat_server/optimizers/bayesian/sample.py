"""Which results the next fit uses, and in what form."""

from dataclasses import dataclass

import numpy as np

from zonat_server.estimators.bayesian_basis import Basis, squared_radii
from zonat_server.estimators.bayesian_ridge import Indices
from zonat_server.optimizers.base import OUTSIDE
from zonat_server.optimizers.bayesian.archive import Archive
from zonat_server.optimizers.bayesian.model import Sample
from zonat_server.optimizers.bayesian.sources import NOISES, error_variance, first_variances
from zonat_server.optimizers.bayesian.state import Sizes, State
from zonat_server.optimizers.bayesian.values import LARGEST, Scale, clustered_failures, repeat_gaps
from zonat_server.optimizers.domain import Array

NEAR = 12.0  # a squared radius; rows beyond it agree on some other quadratic, and would outvote the near ones
OUT_OF_SIGHT = 1e6
USELESS = 30.0  # times a typical row's variance
FIRST_KNEE = 3.0


@dataclass(frozen=True)
class Surroundings:
    """The archive as the search distribution sees it."""

    whitened: Array
    radii: Array  # squared; a pair has the mean of its two, so that it is used or left whole
    near: Indices  # runs that succeeded, oldest first
    recent: Indices  # those of them that stand for the distribution

    @classmethod
    def of(cls, state: State, sizes: Sizes, window: int) -> "Surroundings":
        archive = state.archive
        whitened = state.gaussian.whiten(archive.points)
        radii, (first, second) = squared_radii(whitened), archive.pairs()
        radii[first] = radii[second] = (radii[first] + radii[second]) / 2
        nearest = np.argsort(radii, kind="stable")
        nearest = nearest[~archive.failed[nearest] & (radii[nearest] < OUT_OF_SIGHT)]
        near = np.sort(nearest[: max(sizes.terms, (radii[nearest] < NEAR).sum())])
        imported = (archive.links[near[-window:]] == OUTSIDE).sum() > window / 2
        return cls(whitened, radii, near, nearest[: 2 * window] if imported else near[-window:])


@dataclass(frozen=True)
class Selection:
    sample: Sample
    scale: Scale
    used: Indices  # the sample's rows in the archive
    priced: Indices  # the failures that count as bad values


def select(state: State, around: Surroundings, sizes: Sizes, rate: float) -> Selection:
    archive, belief, radii = state.archive, state.belief, around.radii
    scale = Scale.of(archive.values[around.recent], belief.scale if belief else None, min(0.7, rate / 2))
    values = scale.measure(archive.values)
    if belief:
        # Noise keeps its size when the unit changes. The other variances narrow and widen with the distribution.
        ratio = np.exp(np.clip(np.log(belief.scale.unit) - np.log(scale.unit), -15, 15))
        variances, knee, centre = belief.variances.copy(), belief.knee, float(scale.measure(belief.value))
        variances[NOISES] *= ratio**2
        offsets = archive.points - state.gaussian.mean
        rises = ratio * np.einsum("ij,ij->i", belief.gradient + offsets @ belief.hessian / 2, offsets)
    else:
        variances, knee, centre = first_variances(archive.points.shape[1], sizes.full), FIRST_KNEE, 0.0
        rises = np.zeros(len(archive))
    rises = np.clip(rises, -LARGEST, LARGEST)
    typical = float(np.median(np.abs(rises[around.recent])))

    priced = np.flatnonzero(clustered_failures(around.whitened, archive.failed) & (radii < NEAR))
    if len(priced):
        values[priced] = np.maximum(np.quantile(values[around.recent], 0.75) + 1, centre + rises[priced])
    near = np.union1d(around.near, priced)
    useful = error_variance(variances, radii[near], rises[near]) < USELESS * error_variance(variances, 1.0, typical)
    count = np.clip(useful.sum(), sizes.least_rows, sizes.most_rows * 5 // 4)
    used = np.sort(near[np.argsort(radii[near], kind="stable")[:count]])

    rows = Archive(around.whitened[used], values[used], archive.links[used], archive.inflation[used])
    sample = Sample(rows, np.abs(rises[used]), typical, max(centre, 0), repeat_gaps(archive, scale), variances, knee)
    return Selection(sample, scale, used, priced)


def choose_basis(state: State, rows: Archive, sizes: Sizes) -> Basis:
    """Kernels sit on the latest rows. With many parameters, products are taken along the latest moves."""
    gaussian = state.gaussian
    span = np.eye(len(gaussian.mean)) if sizes.full else np.linalg.qr(gaussian.inverse @ state.moves.T)[0].T
    second = rows.pairs()[1]
    distinct = np.delete(rows.points, second[rows.centres[second]], axis=0)
    return Basis(gaussian.normals, span, distinct[max(len(distinct) - sizes.anchors, 0) :])


def prune(archive: Archive, around: Surroundings, used: Indices, sizes: Sizes) -> tuple[Archive, int]:
    """Make room by dropping rows that were too far to use, then the oldest. Also how many useful ones went."""
    surplus = len(archive) - sizes.most_rows
    if surplus <= 0:
        return archive, 0
    useful = around.radii <= around.radii[used].max()
    useful[around.recent] = True
    order = np.argsort(useful, kind="stable")
    return archive[np.sort(order[surplus:])], int(useful[order[:surplus]].sum())
