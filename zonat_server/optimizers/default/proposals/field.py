"""Switches and choices: a Markov random field whose energy is the sparse model, and so its natural gradient."""

from dataclasses import dataclass

import numpy as np

from zonat_server.arrays import Array, Integers, first_of_each
from zonat_server.families.markov_field import Field
from zonat_server.optimizers.base import Progress, Summary
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.models import sparse
from zonat_server.optimizers.default.models.screening import Dictionary
from zonat_server.optimizers.default.models.sparse import Sparse
from zonat_server.optimizers.default.noise.sample import Checks, Sample
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations
from zonat_server.optimizers.default.proposals.design import Design, leaders_of
from zonat_server.optimizers.default.proposals.family import GROUP_SIZE, Draws, Family, Turn
from zonat_server.optimizers.default.proposals.prices import Constraints
from zonat_server.optimizers.domain import Domain
from zonat_server.optimizers.field_effects import field_effects
from zonat_server.optimizers.levels import Levels

SWEEPS = 16
BLIND = 0.05  # of exact runs go anywhere: near the best, a wrong set of terms may fit as well as the right one
SHORT_STUDY = 512  # runs


@dataclass(frozen=True)
class Position:
    leaders: Integers
    tried: np.ndarray
    prices: Array  # of the limits and the rules
    noiseless: bool = True  # every repeat has agreed


class FieldFamily(Family[Position, Sparse]):
    samples = True

    def __init__(self, domain: Domain, budget: int) -> None:
        self.domain, self.budget = domain, budget
        self.levels = Levels(domain)
        self.variables = self.levels.variables
        self.encode, self.decode = self.levels.to_states, self.levels.to_points
        self.dictionary = Dictionary(self.variables)
        self.capacity = self.intake = int(np.clip(16 * self.variables.literals, 2048, 6144))

    def start(self) -> Position:
        return Position(self.levels.start, self.levels.start[:0], np.empty(0))

    def due(self, at: Position, spent: int) -> int:
        """Results count for less while the search is still wide, so the first batches are the larger."""
        batch = max(self.budget / 50, min(self.domain.size / 2, self.budget / 16) * (1 - 2 * spent / self.budget))
        batch = min(batch, self.domain.size / 2 + spent / 8)
        return GROUP_SIZE * int(np.clip(batch / GROUP_SIZE + 0.5, 1, 16 + self.domain.size // 8))

    def propose(self, at: Position, fit: Fit[Sparse] | None, rng: np.random.Generator, progress: Progress) -> Draws:
        """Sample the fields of a few posterior draws, ever colder. A growing share is then chosen by `Design`."""
        count = self.due(at, progress.proposed - progress.running)
        if not fit:
            return Draws.first(self.decode(self.variables.uniform(count, rng)), self.domain.start, progress)
        entropy, boldness, share = self._schedule(progress.proposed)
        fields = [fit.posterior.drawn_field(rng, boldness) for _ in range(min(count // 2 + 1, 6))]
        constraints = Constraints(self.levels, fit, at.leaders[0])
        fields = [constraints.added(field, at.prices) for field in fields]

        pending = self.encode(progress.unseen_points())
        seen = np.r_[at.tried, pending]
        states = self._unseen(self._sample(fields, count, entropy, rng), seen, fit, rng)
        if chosen := int(count * share):
            others = self._sample(fields, count, 0, rng), self._neighbours(at.leaders, 2 * count + 16, rng)
            candidates = np.vstack([at.leaders, states, *others])
            design = Design.of(candidates, np.r_[pending, states[chosen:]], fit)
            optimism = 3.5 - 2 * min(progress.proposed / self.budget, 1)
            states[:chosen] = design.pool[[design.pick(optimism) for _ in range(chosen)]]
            if at.noiseless:
                states = self._unseen(states, seen, fit, rng)
        if at.noiseless:
            states = np.where(rng.random((count, 1)) < BLIND, self.variables.uniform(count, rng), states)
        return Draws.of(self.decode(states))

    def fit(self, at: Position, earlier: Sparse | None, sample: Sample, turn: Turn) -> tuple[Sparse, Checks]:
        effort = int(np.clip(turn.count / self.due(at, turn.spent - turn.count), 1, 12)) + 2 * (not earlier)
        if self.budget <= SHORT_STUDY and self.budget / 2 < turn.spent < self.budget + turn.count:
            effort += 2  # the chain needs many steps to find the terms, and a short study has few updates left
        return sparse.fit(sample, earlier, self.dictionary, effort, turn.rng)

    def moved(self, at: Position, fit: Fit[Sparse], checks: Checks, turn: Turn) -> Position:
        """Search the model for its best state, and for the states that may be better still."""
        sample, runs, rng = checks.sample, turn.runs, turn.rng
        constraints = Constraints(self.levels, fit, at.leaders[0])
        prices, met = constraints.repriced(at.prices, rng)
        minima = constraints.added(fit.posterior.field(), prices).sample(
            self.variables.uniform(6, rng), 4 * SWEEPS, rng, 0
        )
        lowest = sample.points[np.argsort(sample.targets[:, 0], kind="stable")[:8]]
        leaders = self._allowed(np.vstack([at.leaders, minima, met, lowest, sample.points[-min(turn.count, 128) :]]))
        for _ in range(2):
            near = self._neighbours(leaders[:1], 64, rng)
            if len(prices):  # on a constraint, one change must make room for another
                near = np.r_[near, self._neighbours(leaders[:1], 192, rng, 2), self._neighbours(leaders, 128, rng, 3)]
            leaders = leaders_of(np.r_[leaders, near], fit)
        noisy = any(each.gaps.any() for each in (runs, *map(runs.of_limit, range(len(fit.limits)))))
        return Position(leaders, runs.points, prices, not noisy)

    def describe(self, at: Position, fit: Fit[Sparse] | None, runs: Observations) -> Summary:
        effects = field_effects(fit.posterior.field(), fit.likelihood.link.unit / VALUE_SCALE) if fit else ()
        return Summary(self.decode(at.leaders[0]), self.levels.spread(runs.points[-64:]), effects=effects)

    def _schedule(self, proposed: int) -> tuple[float, float, float]:
        """The fields' entropy, how boldly they are drawn, and the share of a batch that `Design` chooses.

        A warm field teaches the most about which terms there are. That pays if the budget is not far below the
        number of pairs, and only for so many runs a variable. Later, bolder draws find other valleys.
        """
        size, spent = self.variables.literals - self.variables.size, min(proposed / self.budget, 1)
        learnt = max(spent, proposed / (14 * size))
        warmth = np.clip(2 * self.budget / size**2, 0.25, 0.55)
        entropy = np.interp(learnt, [0.1, 0.4, 0.7, 0.85], [1, warmth + 0.05, warmth - 0.05, 0.2])
        share = np.interp(learnt, [0.65, 0.75], [0, 0.5]) + np.interp(spent, [0.8, 0.85], [0, 0.5])
        boldness = 0.6 if learnt < 0.85 else 0.9 - 0.3 * spent
        return float(min(entropy, np.interp(spent, [0.6, 0.85], [1, 0.02]))), boldness, float(share)

    def _sample(self, fields: list[Field], count: int, entropy: float, rng: np.random.Generator) -> Integers:
        shares = np.array_split(self.variables.uniform(count, rng), len(fields))
        chains = [field.sample(starts, SWEEPS, rng, entropy) for field, starts in zip(fields, shares, strict=True)]
        return self._allowed(rng.permutation(np.vstack(chains)))

    def _allowed(self, states: Integers) -> Integers:
        return self.encode(self.decode(states))

    def _neighbours(self, states: Integers, count: int, rng: np.random.Generator, changes: int = 1) -> Integers:
        levels = self.variables.levels
        moved = states[rng.integers(len(states), size=count)].astype(np.int64)
        for _ in range(changes):
            columns = rng.permutation(max(count, len(levels)))[:count] % len(levels)
            moved[np.arange(count), columns] += rng.integers(1, levels[columns])
        return self._allowed(moved % levels)

    def _unseen(self, states: Integers, seen: Integers, fit: Fit, rng: np.random.Generator) -> Integers:
        """Walk each state that has been run, is in the batch twice or may fail, a few steps on."""
        for _ in range(8):
            known = first_of_each(np.r_[seen, states])[len(seen) :] != len(seen) + np.arange(len(states))
            repeated = np.flatnonzero(known | (fit.hazard.safety(states) < 0.5))
            if not len(repeated):
                break
            for row in repeated:
                states[row] = self._neighbours(states[[row]], 1, rng)[0]
        return states
