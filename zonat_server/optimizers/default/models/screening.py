"""Model selection among more terms than can be listed: which to offer to the regression, and at what prior odds."""

import numpy as np
from numba import njit
from scipy import special

from zonat_server.arrays import Array, Integers, distinct
from zonat_server.families.markov_field import LARGEST_ORDER, NO_TERMS, Terms, Variables

KINDS = 2 * LARGEST_ORDER  # conjunctions by order, then parities
PAIR = LARGEST_ORDER + 1
BEAM = 300
MAINS = 500  # main effects that are offered however few the runs


def kinds_of(terms: Terms) -> Integers:
    return LARGEST_ORDER * terms.parity + terms.orders - 1


class Dictionary:
    """All the terms of a space. Parities are of switches only, and a switch's main effect is its second literal."""

    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        switches = variables.levels == 2
        self.switched = np.r_[switches[variables.owners], True]
        self.on = np.zeros(variables.literals, bool)
        self.on[variables.offsets[:-1][switches] + 1] = True
        self.off = np.roll(self.on, -1)
        self.singles = Terms.of(np.flatnonzero(~self.off)[:, None], False)
        orders = np.arange(1, LARGEST_ORDER + 1)
        conjunctions = variables.levels.mean() ** orders * special.comb(variables.size, orders)
        self._sizes = np.r_[conjunctions, special.comb(switches.sum(), orders)]
        self._sizes[0] = len(self.singles)

    def log_odds(self, terms: Terms, included: np.ndarray) -> Array:
        """Each kind of term is as likely to be in as its members are now."""
        kinds, expected = kinds_of(terms), np.full(KINDS, 2.0)
        counts = np.bincount(kinds[included], minlength=KINDS)
        expected[0], expected[PAIR] = 1 + 0.1 * self._sizes[0], 1 + 0.5 * self.variables.size
        outside = 1 + np.maximum(1.2 * self._sizes - counts, 1)
        return np.log((counts[kinds] - included + expected[kinds]) / outside[kinds])

    def offer(self, terms: Terms, truth: np.ndarray, residuals: Array, count: int, rng: np.random.Generator) -> Terms:
        """Main effects, and about `count` interactions that match the residuals.

        Terms grow a literal at a time, from relatives of the `terms` that are in. Conjunctions also grow from the
        best of the order below, in or not: a conjunction shows faintly in each of its parts.
        """
        table, residuals = truth[np.r_[~self.off, True]].astype(np.float32), residuals.astype(np.float32)
        weighted = np.concatenate([table * residuals, table])
        shares = (np.bincount(kinds_of(terms), minlength=KINDS) + 3.0) ** 0.75
        shares[PAIR] += 10
        shares[0] = shares[LARGEST_ORDER] = 0
        relatives, offers, beam = self._relatives(terms, count, rng), self._mains(truth, residuals, rng), NO_TERMS
        for kind in np.flatnonzero(shares):
            parents = relatives[kinds_of(relatives) == kind - 1] + (beam if kind < LARGEST_ORDER else NO_TERMS)
            quota = int(count * shares[kind] / shares.sum()) + 1
            scores = self._scores(parents, truth, weighted).ravel()
            if kind == 1:  # else the same few pairs would head every beam
                scores *= rng.uniform(0.5, 1, len(scores))
            width = min(max(3 * quota, BEAM), len(scores))
            top = np.argpartition(-scores, width - 1)[:width] if width else np.empty(0, int)
            top = top[scores[top] > 0]
            top = top[np.argsort(-scores[top] * rng.uniform(0.6, 1, len(top)), kind="stable")]
            row, literal = np.divmod(top, self.variables.literals)
            beam = Terms(distinct(Terms.of(np.c_[parents.literals[row, :-1], literal], kind > LARGEST_ORDER).rows))
            offers += beam[:quota]
        return offers

    def _mains(self, truth: np.ndarray, residuals: np.ndarray, rng: np.random.Generator) -> Terms:
        """All, unless they far outnumber the runs: choosing among terms costs the cube of their number."""
        if len(self.singles) <= (most := max(MAINS, 2 * len(residuals))):
            return self.singles
        matches = np.abs(self.singles.statistics(truth) @ residuals) * rng.uniform(0.6, 1, len(self.singles))
        return self.singles[np.sort(np.argsort(-matches, kind="stable")[:most])]

    def _scores(self, parents: Terms, truth: np.ndarray, weighted: np.ndarray) -> np.ndarray:
        """The squared correlation, up to a factor, of the residuals with each parent extended by each literal."""
        sums = (parents.statistics(truth).astype(np.float32) @ weighted.T).reshape(len(parents), 2, len(weighted) // 2)
        overall, variables = weighted.sum(1).reshape(2, -1), self.variables
        return _match(np.ascontiguousarray(parents.rows), sums, overall, variables.offsets, variables.owners, self.off)

    def _relatives(self, terms: Terms, count: int, rng: np.random.Generator) -> Terms:
        """Every literal, for all pairs; then interactions that are in, whole or less a literal, in either form."""
        variables = self.variables
        parents = Terms.of(rng.permutation(variables.literals)[: 2 * count, None], False)
        parents += Terms.of(np.flatnonzero(self.on)[:, None], True)
        if variables.size < 3:
            return parents
        guesses = rng.integers(variables.literals, size=(count // 4 + 8, 2))
        guesses = guesses[variables.owners[guesses[:, 0]] != variables.owners[guesses[:, 1]]]
        sources = terms[terms.orders > 1] + Terms.of(guesses, False)
        picked = sources[rng.integers(len(sources), size=int(2 * count))]
        literals, orders = picked.literals.copy(), picked.orders
        shortened = (orders == LARGEST_ORDER) | ((orders > 2) & (rng.random(len(picked)) < 0.6))
        literals[shortened, rng.integers(orders[shortened])] = -1

        owners = variables.owners[literals]
        parity = (rng.random(len(picked)) < np.where(picked.parity, 0.4, 0.15)) & self.switched[literals].all(1)
        redrawn = rng.random(literals.shape) < np.where(picked.parity, 1, 0.15)[:, None]
        others = variables.offsets[owners] + np.where(parity[:, None], 1, rng.integers(variables.levels[owners]))
        literals = np.where((literals >= 0) & (redrawn | parity[:, None]), others, literals)
        return parents + Terms(distinct(Terms.of(literals, parity).rows))


@njit(cache=True, nogil=True)
def _match(parents, sums, overall, offsets, owners, off):  # type: ignore[no-untyped-def]
    """`sums` holds the residuals' sum and the count where a parent and a literal are both true, and `overall` where the
    literal is. The last literal is always true. A switch's first is left out: it is what its second leaves."""
    scores, rows = np.zeros((len(parents), len(off)), np.float32), overall[1, -1]
    for parent in range(len(parents)):
        moments, counts, column = sums[parent, 0], sums[parent, 1], 0
        for literal in range(len(off)):
            moment, count = moments[column], counts[column]
            if parents[parent, 0] == 1:
                moment = (moments[-1] + overall[0, column] - 2 * moment) * (literal > 0 and off[literal - 1])
                count = counts[-1] + overall[1, column] - 2 * count
            elif off[literal]:
                moment, count = moments[-1] - moment, counts[-1] - count
            scores[parent, literal] = moment**2 / (count * (1 - count / rows) + 2)
            column += not off[literal]
        for literal in parents[parent, 1:]:
            if literal >= 0:
                scores[parent, offsets[owners[literal]] : offsets[owners[literal] + 1]] = 0
    return scores
