"""The analysis of variance of a Markov random field's energy."""

import itertools
from collections import defaultdict

import numpy as np

from zonat_server.arrays import Array
from zonat_server.families.markov_field import Field
from zonat_server.optimizers.base import Effect

STRONGEST = 50


def field_effects(field: Field, scale: float) -> tuple[Effect, ...]:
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
