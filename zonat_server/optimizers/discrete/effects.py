"""Effects and interactions of a fitted model: the terms of its analysis of variance, sized by standard deviation."""

import itertools
from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from zonat_server.optimizers.base import Effect
from zonat_server.optimizers.discrete.events import Posterior
from zonat_server.optimizers.domain import Array, Kind

if TYPE_CHECKING:  # a mixed search has no use for the compiler that this loads
    from zonat_server.families.markov_field import Field

STRONGEST = 50
MOST_NODES = 12  # a choice with more values is sampled
HERMITE = np.array([-(3**0.5), 0, 3**0.5]), np.array([1, 4, 1]) / 6


def field_effects(field: "Field", scale: float) -> tuple[Effect, ...]:
    """Exact, with every variable uniform. Each term is expanded in products of centred literals."""
    variables = field.variables
    chances = 1 / variables.levels[variables.owners]
    couplings = field.couplings.copy() if field.couplings.size else np.zeros((variables.literals,) * 2)
    linear = field.linear + couplings @ chances
    higher: dict[tuple[int, ...], list[tuple[float, tuple[int, ...]]]] = defaultdict(list)
    for row, parity, weight in zip(field.terms.literals, field.terms.parity, field.weights, strict=True):
        literals = tuple(int(literal) for literal in row[::-1] if literal >= 0)
        for order in range(len(literals) if parity else 1, len(literals) + 1):
            for part in itertools.combinations(literals, order):
                rest = [literal for literal in literals if literal not in part]
                coefficient = weight * ((-2.0) ** (order - 1) if parity else chances[rest].prod())
                if order == 1:
                    linear[part] += coefficient
                elif order == 2:
                    couplings[part] += coefficient
                else:
                    higher[tuple(variables.owners[list(part)].tolist())].append((coefficient, part))

    def by_variable(array: Array, axis: int = 0) -> Array:
        return np.add.reduceat(array, variables.offsets[:-1], axis)

    def centred(array: Array) -> Array:
        return array - by_variable(array.T * chances, -1).T[variables.owners]

    mains = by_variable(centred(linear) ** 2 * chances)
    pairs = np.triu(by_variable(by_variable(centred(centred(couplings).T).T ** 2 * np.outer(chances, chances)), 1), 1)
    variances: dict[tuple[int, ...], float] = {(i,): variance for i, variance in enumerate(mains)}
    for at in np.argsort(-pairs, axis=None)[:STRONGEST]:
        variances[divmod(int(at), variables.size)] = pairs.flat[at]
    for owners, members in higher.items():
        coefficients, parts = map(np.array, zip(*members, strict=True))
        covariance = (chances[parts] * ((parts[:, None] == parts) - chances[parts])).prod(-1)
        variances[owners] = coefficients @ covariance @ coefficients
    return tuple(Effect(key, float(scale * np.sqrt(variance))) for key, variance in variances.items() if variance > 0)


def surrogate_effects(model: Posterior, best: Array) -> tuple[Effect, ...]:
    """By quadrature of the model's mean around `best`. Its derivatives say which terms are worth the work."""
    embedding, domain = model.ordinary.embedding, model.ordinary.embedding.domain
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
        means = model.mean(model.sites(embedding.embed(domain.snap(points.reshape(-1, domain.size)))))
        table = means.reshape(len(points), *(len(grids[i][0]) for i in coordinates)).mean(0)
        for axis, i in enumerate(coordinates):
            table = table - np.average(table, axis, grids[i][1], keepdims=True)
        table = table**2
        for i in coordinates:
            table = grids[i][1] @ table
        return Effect(coordinates, float(model.fit.scale * np.sqrt(table)))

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
