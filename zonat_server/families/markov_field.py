"""Markov random fields over switches and choices: p(x) is proportional to exp(-energy(x)), sampled by Gibbs.

A literal says "variable i is at level c". The energy is a weighted sum of terms, each the conjunction or the parity
of a few literals, plus a dense quadratic form in all literals. On spins, parities are the monomials of Malago and
Matteucci, up to sign and shift; on choices, conjunctions are the usual indicator statistics.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray

from zonat_server.arrays import Array, Integers

LARGEST_ORDER = 5


@dataclass(frozen=True)
class Variables:
    """Numbers the literals: variable i has `levels[i]` of them, from `offsets[i]`."""

    levels: Integers

    @cached_property
    def offsets(self) -> Integers:
        return np.r_[0, np.cumsum(self.levels)]

    @cached_property
    def owners(self) -> Integers:
        return np.repeat(np.arange(self.size), self.levels)

    @property
    def size(self) -> int:
        return len(self.levels)

    @property
    def literals(self) -> int:
        return len(self.owners)

    def uniform(self, count: int, rng: np.random.Generator) -> Integers:
        return rng.integers(self.levels, size=(count, self.size))

    def truth(self, states: NDArray[np.integer]) -> NDArray[np.bool_]:
        """A row for each literal and a column for each state. A last row, which the padding -1 picks, is all true."""
        table = np.ones((self.literals + 1, len(states)), bool)
        table[:-1] = states.T[self.owners] == (np.arange(self.literals) - self.offsets[self.owners])[:, None]
        return table


@dataclass(frozen=True)
class Terms:
    """A row is 1 for a parity or 0 for a conjunction, then its literals from the highest down, padded with -1."""

    rows: Integers

    @classmethod
    def of(cls, literals: Integers, parity: NDArray[np.bool_] | np.bool_ | bool) -> "Terms":
        rows = np.full((len(literals), 1 + LARGEST_ORDER), -1)
        rows[:, 0], rows[:, 1 : 1 + literals.shape[1]] = parity, -np.sort(-literals, axis=1)
        return cls(rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> "Terms":
        return Terms(self.rows[which])

    def __add__(self, other: "Terms") -> "Terms":
        return Terms(np.concatenate([self.rows, other.rows]))

    @property
    def literals(self) -> Integers:
        return self.rows[:, 1:]

    @property
    def parity(self) -> NDArray[np.bool_]:
        return self.rows[:, 0] == 1

    @cached_property
    def orders(self) -> Integers:
        return (self.literals >= 0).sum(1)

    def statistics(self, truth: np.ndarray) -> np.ndarray:
        """A row for each term, from a truth table."""
        return _statistics(np.ascontiguousarray(self.rows), np.ascontiguousarray(truth).view(np.uint8)).view(bool)


NO_TERMS = Terms(np.empty((0, 1 + LARGEST_ORDER), np.int64))


@dataclass(frozen=True)
class Field:
    variables: Variables
    terms: Terms
    weights: Array
    linear: Array  # by literal
    couplings: Array  # by pair of literals, each pair counted once; symmetric, 0 within a variable; or empty

    @classmethod
    def sparse(cls, variables: Variables, terms: Terms, weights: Array) -> "Field":
        return cls(variables, terms, weights, np.zeros(variables.literals), np.empty((0, 0)))

    def sample(self, starts: Integers, sweeps: int, rng: np.random.Generator, entropy: float = -1) -> Integers:
        """Run a chain from each start.

        With `entropy` from 0 to 1, the chains are annealed until each variable, given the others, keeps that share
        of its greatest entropy on average. Otherwise the temperature is 1.
        """
        members, slots = np.nonzero(self.terms.literals >= 0)
        literals = self.terms.literals[members, slots]
        order = np.argsort(literals, kind="stable")
        bounds = np.searchsorted(literals[order], np.arange(self.variables.literals + 1))
        needed = np.where(self.terms.parity, 0, self.terms.orders)
        graph = self.variables.offsets, self.variables.owners, bounds, members[order], needed
        states = np.array(starts, np.int64, order="C")
        weights, linear, couplings = map(np.ascontiguousarray, (self.weights, self.linear, self.couplings))
        _gibbs(
            states,
            graph,
            self.terms.literals.copy(),
            weights,
            linear,
            couplings,
            sweeps,
            float(entropy),
            rng.integers(2**31),
        )
        return states


def weighted_sum(fields: list[Field], weights: Array) -> Field:
    terms = Terms(np.concatenate([field.terms.rows for field in fields]))
    pairs = list(zip(weights, fields, strict=True))
    couplings = [weight * field.couplings for weight, field in pairs if len(field.couplings)]
    return Field(
        fields[0].variables,
        terms,
        np.concatenate([weight * field.weights for weight, field in pairs]),
        weights @ np.array([field.linear for field in fields]),
        np.sum(couplings, axis=0) if couplings else np.empty((0, 0)),
    )


@njit(cache=True, nogil=True)
def _statistics(terms, truth):  # type: ignore[no-untyped-def]
    result = np.empty((len(terms), truth.shape[1]), np.uint8)
    for term in range(len(terms)):
        row, parity = result[term], terms[term, 0] == 1
        for state in range(len(row)):
            row[state] = not parity
        for literal in terms[term, 1:]:
            if literal >= 0:
                values = truth[literal]
                for state in range(len(row)):
                    row[state] = row[state] ^ values[state] if parity else row[state] & values[state]
    return result


@njit(cache=True, nogil=True, inline="always")
def _cost(literal, held, graph, weights, counts, local):  # type: ignore[no-untyped-def]
    """The energy that a literal adds by being true; `held` is 1 if it is true now."""
    _, _, bounds, members, needed = graph
    cost = local[literal]
    for slot in range(bounds[literal], bounds[literal + 1]):
        term = members[slot]
        others = counts[term] - held
        cost += weights[term] * ((others + 1 == needed[term]) if needed[term] else 1 - 2 * (others & 1))
    return cost


@njit(cache=True, nogil=True)
def _assert(literal, sign, graph, couplings, counts, local):  # type: ignore[no-untyped-def]
    _, _, bounds, members, _ = graph
    for slot in range(bounds[literal], bounds[literal + 1]):
        counts[members[slot]] += sign
    if len(couplings):
        row, factor = couplings[literal], float(sign)
        for other in range(len(row)):
            local[other] += factor * row[other]


@njit(cache=True, nogil=True)
def _gibbs(states, graph, literals, weights, linear, couplings, sweeps, entropy, seed):  # type: ignore[no-untyped-def]
    np.random.seed(seed)
    offsets, owners = graph[0], graph[1]
    size, odds, greatest = states.shape[1], np.empty(len(linear)), np.log(offsets[1:] - offsets[:-1])
    for chain in range(len(states)):
        state = states[chain]
        counts, local = np.zeros(len(literals), np.int64), linear.copy()
        for i in range(size):
            _assert(offsets[i] + state[i], 1, graph, couplings, counts, local)
        beta = 1.0 if entropy < 0 else 0.0
        for sweep in range(sweeps):
            kept, contrast = 0.0, 1e-100
            for i in range(size):
                first, levels = offsets[i], offsets[i + 1] - offsets[i]
                least, total, mean = np.inf, 0.0, 0.0
                for level in range(levels):
                    odds[level] = _cost(first + level, int(level == state[i]), graph, weights, counts, local)
                    least = min(least, odds[level])
                for level in range(levels):
                    excess = odds[level] - least
                    contrast += excess / (levels - 1)
                    odds[level] = np.exp(-beta * excess) if excess > 0 else 1.0
                    total += odds[level]
                    mean += beta * excess * odds[level]
                kept += (np.log(total) + mean / total) / greatest[i]
                level, left = 0, total * np.random.random() - odds[0]
                while left > 0 and level < levels - 1:
                    level += 1
                    left -= odds[level]
                if level != state[i]:
                    _assert(first + state[i], -1, graph, couplings, counts, local)
                    _assert(first + level, 1, graph, couplings, counts, local)
                    state[i] = level

            # Metropolis moves that turn all the variables of a term at once cross the barriers that it builds.
            for _ in range(min(len(literals), size // 3 + 1)):
                term, turn = np.random.randint(len(literals)), 2 * np.random.randint(2) - 1
                for _ in range(2 * int(literals[term, 1] >= 0)):
                    change = 0.0
                    for slot in range(literals.shape[1]):
                        if literals[term, slot] >= 0:
                            i = owners[literals[term, slot]]
                            change -= _cost(offsets[i] + state[i], 1, graph, weights, counts, local)
                            _assert(offsets[i] + state[i], -1, graph, couplings, counts, local)
                            state[i] = (state[i] + turn) % (offsets[i + 1] - offsets[i])
                            change += _cost(offsets[i] + state[i], 0, graph, weights, counts, local)
                            _assert(offsets[i] + state[i], 1, graph, couplings, counts, local)
                    if np.random.random() < np.exp(min(-beta * change, 0.0)):
                        break
                    turn = -turn

            if entropy >= 0 and sweep == 0:
                beta = 2 * np.sqrt(1 - entropy) * size / contrast
            elif entropy >= 0:
                goal = entropy + (1 - entropy) * 0.65 * max(0.0, 1 - sweep / (0.8 * sweeps))
                beta *= min(max(((1.001 - goal) / (1.001 - kept / size)) ** 0.5 * (1.0 if goal else 1.5), 0.7), 1.6)
                beta = min(beta, 1e150)
