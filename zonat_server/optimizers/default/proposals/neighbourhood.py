"""The candidates in a mixed space: points around a centre, at all scales, shaped by the model."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from zonat_server.arrays import Array
from zonat_server.estimators.variance_components import root
from zonat_server.families import lattice
from zonat_server.optimizers.default.embedding import Embedding
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.models.kernel import Process
from zonat_server.optimizers.default.noise.sample import Noise

LARGEST_CONDITION = 1e8


@dataclass(frozen=True)
class Neighbourhood:
    centre: Array  # embedded, like the rest
    shape: Array  # a covariance whose widest coordinate has variance 1
    finest: float  # the least and the greatest standard deviation to draw with
    widest: float
    gradient: Array
    normals: Array  # the gradient of each limit


def survey(embedding: Embedding, fit: Fit[Process], centre: Array) -> Neighbourhood:
    gradient, hessian = fit.posterior.derivatives(centre)
    limits = [limit.posterior.derivatives(centre) for limit in fit.limits]
    normals = np.reshape([each[0] for each in limits], (-1, len(centre)))
    if limits and len(embedding.ordered):  # that of the Lagrangian, with the multipliers that best balance the gradient
        excesses, deviations = fit.margins(centre[None])
        close = excesses[0] + 3 * deviations[0] > -np.linalg.norm(normals, axis=1)
        prices = optimize.nnls((normals.T * close)[embedding.hot :], -gradient[embedding.hot :])[0]
        hessian = hessian + np.tensordot(prices, [each[1] for each in limits], 1)
    return shaped(fit.posterior, centre, gradient, hessian, normals)


def shaped(posterior: Process, centre: Array, gradient: Array, hessian: Array, normals: Array) -> Neighbourhood:
    """Take the inverse Hessian as the shape, with its flat directions floored in the model's metric."""
    inverse_root = np.linalg.inv(posterior.kernel.root_metric)
    curvatures, axes = np.linalg.eigh(inverse_root @ hessian @ inverse_root)
    axes = inverse_root @ axes
    curvatures = np.abs(curvatures) + 1e-100
    floored = curvatures + 0.3 * np.median(curvatures)
    shape = (axes / floored) @ axes.T
    shape = shape / np.diag(shape).max() + np.eye(len(centre)) / LARGEST_CONDITION

    widest = 1.2 * max(1.0, np.abs(centre).max() / 4)  # a search that has travelled far takes longer strides

    offsets = posterior.points - centre
    distances = np.sqrt((offsets * np.linalg.solve(shape, offsets.T).T).mean(1).clip(0))
    distances = np.unique(np.r_[distances[distances > 0], widest])
    # There is nothing to gain from points much closer than those already run, or so close that noise hides them.
    visible = np.sqrt(0.1 * np.sqrt(posterior.variances[Noise.OWN]) / (abs(np.vdot(hessian, shape)) + 1e-100))
    finest = float(np.clip(max(distances[:3].mean() / 8, visible), 1e-12, widest / 8))
    return Neighbourhood(centre, shape, finest, widest, gradient, normals)


def first_points(embedding: Embedding, count: int, rng: np.random.Generator) -> Array:
    """Points for a start: a step around the user's start, with every switch and choice equally likely."""
    start = embedding.embed(embedding.domain.start[None])
    vectors = start + rng.uniform(-(3**0.5), 3**0.5, (count, embedding.size))
    few = np.isin(embedding.owners, np.flatnonzero(embedding.levels == 2))
    few[: embedding.hot] = True
    vectors[:, few] = rng.uniform(embedding.lower[few], embedding.upper[few], (count, few.sum()))
    return embedding.points(vectors)


def around(embedding: Embedding, near: Neighbourhood, bases: Array, count: int, rng: np.random.Generator) -> Array:
    """Gaussian draws about the centre and the other `bases`.

    A third are pushed to a neighbouring integer whatever the scale, and the other coordinates follow: so no
    integer freezes when the spread rounds to nothing.
    """
    means = np.where(rng.random((count, 1)) < 0.6, near.centre, bases[rng.integers(len(bases), size=count)])
    hot = means[:, : embedding.hot].copy()
    scales = near.finest * (near.widest / near.finest) ** rng.random(count) ** 0.7
    shocks = scales[:, None] * rng.normal(size=means.shape)

    columns = np.flatnonzero(embedding.whole)[embedding.hot :]
    pushed = rng.integers(3 * len(columns) + 1, size=count)
    for index, column in enumerate(columns):
        rows = np.flatnonzero(pushed == index)
        move = embedding.nearest(column, means[rows, column], rng.choice([-1, 1], len(rows))) - means[rows, column]
        means[rows] += np.outer(move / near.shape[column, column], near.shape[column])

    for block in embedding.blocks:
        rows = np.flatnonzero(rng.random(count) < (0.3 + scales / near.widest) / (len(embedding.blocks) + 1))
        hot[rows, block] = 0
        hot[rows, rng.integers(block.start, block.stop, len(rows))] = 1

    def nearest(column: int, values: Array) -> Array:
        return hot[:, column] if column < embedding.hot else embedding.nearest(column, values)

    return embedding.points(lattice.sample(means, root(near.shape), shocks, nearest))


def downhill(embedding: Embedding, near: Neighbourhood) -> Array:
    """Along the Newton direction. With many parameters, no random draw comes close to it."""
    direction = -near.shape @ near.gradient
    lengths = np.geomspace(max(near.finest, near.widest / 64), 2 * near.widest, 8)[:, None]
    return embedding.points(near.centre + lengths * direction / (np.sqrt(np.mean(direction**2)) + 1e-100))


def along_axes(embedding: Embedding, near: Neighbourhood, count: int, rng: np.random.Generator) -> Array:
    """The centre with a few coordinates drawn afresh, which is what helps where parameters act separately."""
    size = embedding.domain.size
    keys = rng.random((count, size))
    chosen = ((keys < 0.7 / size) | (keys == keys.min(1, keepdims=True)))[:, embedding.owners]
    moves = near.widest * rng.normal(size=chosen.shape) * np.where(embedding.whole, 1, rng.random(chosen.shape) ** 2)
    moves[:, : embedding.hot] = 10 * rng.random((count, embedding.hot))
    return embedding.points(near.centre + chosen * moves)


def with_another_choice(embedding: Embedding, vectors: Array, rng: np.random.Generator) -> Array:
    block, changed = embedding.blocks[rng.integers(len(embedding.blocks))], vectors.copy()
    changed[:, block] = np.roll(vectors[:, block], rng.integers(1, block.stop - block.start), 1)
    return embedding.points(changed)


def onto_limits(
    embedding: Embedding, near: Neighbourhood, fit: Fit[Process], vectors: Array, rng: np.random.Generator
) -> Array:
    """Slide each candidate to where its tightest limit holds by 1.7 to 4 standard errors, since the best are there.

    All numbers move at first. Once the whole ones are rounded, the reals make up the difference.
    """
    margins, numbers = 1.7 + 2.3 * rng.random((len(vectors), 1)) ** 3, np.arange(embedding.size) >= embedding.hot
    for free in numbers, *[~embedding.whole] * 2 * (not embedding.whole.all()):
        directions = (near.normals * free) @ near.shape * free
        slopes = (directions * near.normals).sum(1) + 1e-30
        excesses, deviations = fit.margins(vectors)
        lengths = (excesses + margins * deviations) / np.sqrt(slopes)
        tightest = lengths.argmax(1)
        moves = (lengths.max(1) / np.sqrt(slopes[tightest]))[:, None] * directions[tightest]
        moves *= np.abs(moves).max(1, keepdims=True) < near.widest
        vectors = embedding.embed(embedding.points(vectors - moves))
    return vectors
