"""Effects and interactions in a mixed space: the terms of the model's analysis of variance."""

import itertools

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.base import Effect
from zonat_server.optimizers.default.embedding import Embedding
from zonat_server.optimizers.default.models.kernel import Process
from zonat_server.optimizers.default.noise.link import Link
from zonat_server.optimizers.default.observations import VALUE_SCALE
from zonat_server.optimizers.domain import Kind

STRONGEST = 50
MOST_NODES = 12  # a choice with more values is sampled
HERMITE = np.array([-(3**0.5), 0, 3**0.5]), np.array([1, 4, 1]) / 6


def kernel_effects(model: Process, link: Link, embedding: Embedding, best: Array) -> tuple[Effect, ...]:
    """By quadrature of the model's mean around `best`. Its derivatives say which terms are worth the work."""
    domain = embedding.domain
    rng = np.random.default_rng(0)  # a description is a function of the state alone
    grids = []
    for i, levels in enumerate(embedding.levels):
        if domain.kinds[i] == Kind.CATEGORICAL or levels == 2:
            nodes = rng.permutation(np.linspace(domain.lower[i], domain.upper[i], int(levels)))[:MOST_NODES]
            grids.append((nodes, np.full(len(nodes), 1 / len(nodes))))
        else:
            grids.append((best[i] + HERMITE[0] * embedding.units[embedding.ordered == i], HERMITE[1]))
    count = 2 * int(np.clip(240 // embedding.size, 1, 24))
    quantiles = (np.arange(count) + 0.5) / count
    bases = np.array([rng.permutation(nodes[np.searchsorted(weights.cumsum(), quantiles)]) for nodes, weights in grids])

    # Half of the bases mirror the others, so that simple interactions cancel out of a main effect.
    for row, (nodes, _) in zip(bases, grids, strict=True):
        row[1::2] = nodes.min() + nodes.max() - row[:-1:2]

    def effect(coordinates: tuple[int, ...], samples: int) -> Effect:
        nodes = np.array(list(itertools.product(*(grids[i][0] for i in coordinates))))
        points = np.tile(bases.T[:samples, None], (1, len(nodes), 1))
        points[..., coordinates] = nodes
        targets = model.mean(embedding.embed(domain.snap(points.reshape(-1, domain.size))))
        means = link.straightened(targets)
        table = means.reshape(len(points), *(len(grids[i][0]) for i in coordinates)).mean(0)
        for axis, i in enumerate(coordinates):
            table = table - np.average(table, axis, grids[i][1], keepdims=True)
        table = table**2
        for i in coordinates:
            table = grids[i][1] @ table
        return Effect(coordinates, link.unit * float(np.sqrt(table)) / VALUE_SCALE)

    gradient, hessian = model.derivatives(embedding.embed(best[None])[0])
    strengths = np.zeros((domain.size, domain.size))
    np.add.at(strengths, np.ix_(embedding.owners, embedding.owners), hessian**2 + np.diag(gradient**2))
    mains = np.argsort(-np.diag(strengths), kind="stable")[:STRONGEST]
    first, second = np.triu_indices(domain.size, 1)
    pairs = np.argsort(-strengths[first, second], kind="stable")[:STRONGEST]
    return (
        *(effect((int(i),), count) for i in mains),
        *(effect((int(first[at]), int(second[at])), count // 8 + 1) for at in pairs),
    )
