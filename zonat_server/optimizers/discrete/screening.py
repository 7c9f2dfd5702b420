"""Model selection among more terms than can be listed: which to offer to the regression, and at what prior odds."""

import itertools
from collections.abc import Callable

import numpy as np
from numba import njit
from scipy import special

from zonat_server.families.markov_field import LARGEST_ORDER, NO_TERMS, Terms, Variables
from zonat_server.optimizers.base import Integers
from zonat_server.optimizers.discrete.embedding import distinct
from zonat_server.optimizers.domain import Array

KINDS = 2 * LARGEST_ORDER  # conjunctions by order, then parities
PAIR = LARGEST_ORDER + 1
BEAM = 300
SHORTLIST = 40_000  # terms times rows
LARGEST_HEREDITY = 4  # in log odds; more lets terms that overlap breed each other
SLOTS = np.array(list(itertools.combinations(range(LARGEST_ORDER), 2)))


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
        self._patterns = np.r_[variables.levels.mean() ** orders, np.ones(LARGEST_ORDER)]
        self._sizes = self._patterns * special.comb(
            np.repeat([variables.size, switches.sum()], len(orders)), np.tile(orders, 2)
        )
        self._sizes[0] = len(self.singles)

    def log_odds(self, terms: Terms, included: np.ndarray, hidden_pairs: float) -> Array:
        """Each kind of term is as likely to be in as its members are now, and more so where other terms link its
        variables already, since interactions come in clusters. `hidden_pairs` would explain the background."""
        size, kinds = self.variables.size, kinds_of(terms)
        counts = np.bincount(kinds[included], minlength=KINDS)
        expected = np.full(KINDS, 2.0)
        expected[0], expected[PAIR] = 1 + 0.1 * self._sizes[0], 1 + 0.5 * size + hidden_pairs
        odds = (counts[kinds] - included + expected[kinds]) / (1 + np.maximum(1.2 * self._sizes - counts, 1))[kinds]

        owners = np.r_[self.variables.owners, -1][terms.literals]
        first, second = owners[:, SLOTS[:, 0]], owners[:, SLOTS[:, 1]]
        links = np.zeros((size + 1, size + 1))
        np.add.at(links, (first[included], second[included]), 1)
        pairs, linked = (second >= 0).sum(1), ((links[first, second] > included[:, None]) & (second >= 0)).sum(1)
        by_chance = (np.count_nonzero(links[:size, :size]) + 1) / (size * (size - 1) / 2 + 2)
        tallies = [np.bincount(kinds[included], tally[included], KINDS)[kinds] for tally in (linked, pairs)]
        usual = by_chance + (1 - by_chance) * np.where(terms.orders > 2, 0.3, 0.02)
        share = np.maximum((tallies[0] + 30 * usual) / (tallies[1] + 30), by_chance)
        heredity = linked * np.log(share / by_chance) + (pairs - linked) * np.log((1 - share) / (1 - by_chance))
        return np.log(odds) + np.clip(heredity, -1, LARGEST_HEREDITY)

    def offer(
        self,
        terms: Terms,
        truth: np.ndarray,
        residuals: Array,
        count: int,
        pairs: int,
        merit: Callable[[Terms], Array],
        rng: np.random.Generator,
    ) -> Terms:
        """All main effects, and about `count` interactions and further `pairs` that match the residuals.

        Terms grow a literal at a time, from relatives of the `terms` that are in. Conjunctions also grow from the
        best of the order below, in or not: a conjunction shows faintly in each of its parts. Those are
        ranked at last by `merit`, which is exact but slow.
        """
        table, residuals = truth[np.r_[~self.off, True]].astype(np.float32), residuals.astype(np.float32)
        weighted = np.concatenate([table * residuals, table])
        shares = (np.bincount(kinds_of(terms), minlength=KINDS) + 3.0) ** 0.75
        shares[PAIR] += 10
        shares[0] = shares[LARGEST_ORDER] = 0
        relatives, offers, beam = self._relatives(terms, count, rng), self.singles, NO_TERMS
        for kind in np.flatnonzero(shares):
            parents = relatives[kinds_of(relatives) == kind - 1] + (beam if kind < LARGEST_ORDER else NO_TERMS)
            quota = int(count * shares[kind] / shares.sum()) + 1 + min(pairs, 400) * (kind == PAIR)
            scores = self._scores(parents, truth, weighted).ravel()
            if kind == 1:  # else the same few pairs would head every beam
                scores *= rng.uniform(0.5, 1, len(scores))
            width = min(max(3 * quota, BEAM), len(scores))
            top = np.argpartition(-scores, width - 1)[:width] if width else np.empty(0, int)
            top = top[scores[top] > 0]
            top = top[np.argsort(-scores[top] * rng.uniform(0.6, 1, len(top)), kind="stable")]
            row, literal = np.divmod(top, self.variables.literals)
            beam = Terms(distinct(Terms.of(np.c_[parents.literals[row, :-1], literal], kind > LARGEST_ORDER).rows))
            shortlist = beam[: max(quota, int(SHORTLIST / len(residuals)) * (1 < kind < LARGEST_ORDER))]
            if len(shortlist) > quota:
                shortlist = shortlist[np.argsort(-merit(shortlist), kind="stable")[:quota]]
            offers += shortlist
        return offers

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
