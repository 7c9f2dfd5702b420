"""The default method for switches and choices: a Markov random field whose parameters are a regression's."""

from dataclasses import dataclass, replace

import numpy as np

from zonat_server.families.markov_field import Field
from zonat_server.optimizers.base import Batch, Farm, Integers, Recommendation, Results, Summary
from zonat_server.optimizers.discrete import design, failures
from zonat_server.optimizers.discrete.background import NOISE
from zonat_server.optimizers.discrete.design import GROUP_SIZE
from zonat_server.optimizers.discrete.effects import field_effects
from zonat_server.optimizers.discrete.embedding import distinct, first_of_each
from zonat_server.optimizers.discrete.field_model import FieldFit, FieldPosterior, refit
from zonat_server.optimizers.discrete.levels import Levels
from zonat_server.optimizers.discrete.memo import Memo
from zonat_server.optimizers.discrete.runs import Runs
from zonat_server.optimizers.discrete.screening import Dictionary
from zonat_server.optimizers.domain import Array, Domain

LEADERS = 32
SWEEPS = 16
SHORT_STUDY = 512  # runs
HAZARD_PRICE = 6.0  # of a certain failure, in standard deviations of the objective


@dataclass(frozen=True)
class FieldState:
    values: FieldFit  # of the runs that succeeded
    failures: FieldFit  # of all runs, with the value 1 for a failure
    leaders: Integers  # the best state, then those that may beat it
    suspects: Integers  # a state whose value was a surprise, to be run again
    estimate: float
    standard_error: float
    seen: int


class FieldSearch:
    def __init__(self, domain: Domain, budget: int) -> None:
        self.domain, self.budget = domain, budget
        self.levels = Levels(domain)
        self.variables = self.levels.variables
        self.dictionary = Dictionary(self.variables)
        self.capacity = int(np.clip(16 * self.variables.literals, 2048, 6144))
        self._posterior = Memo(lambda fit: FieldPosterior(fit, self.variables))

    def start(self) -> FieldState:
        start, blank = self.levels.start, FieldFit.blank(self.variables)
        return FieldState(blank, blank, start, start[:0], np.nan, np.nan, 0)

    def due(self, state: FieldState) -> int:
        """Results count for less while the search is still wide, so the first batches are the larger."""
        batch = max(self.budget / 50, min(self.domain.size / 2, self.budget / 16) * (1 - 2 * state.seen / self.budget))
        batch = min(batch, self.domain.size / 2 + state.seen / 8)
        return GROUP_SIZE * int(np.clip(batch / GROUP_SIZE + 0.5, 1, 16 + self.domain.size // 8))

    def propose(self, state: FieldState, rng: np.random.Generator, farm: Farm) -> Batch:
        """Sample the fields of a few posterior draws, ever colder. A growing share is then chosen by `Design`."""
        if not state.values.scale:
            states = self.variables.uniform(self.due(state), rng)
            if farm.proposed == 0:  # twice, for a first look at the noise
                states[[0, -1]] = self.levels.start
            return design.as_batch(self.levels.to_points(states), rng)

        model, pending = self._posterior(state.values), self.levels.to_states(farm.unseen_points())
        checks = state.suspects[: int(not design.among(state.suspects, pending).any())]
        count, spent = self.due(state) - len(checks), min(farm.proposed / self.budget, 1)
        entropy, boldness, share = self._schedule(farm.proposed)
        chosen = int(count * share)
        fields = [self._priced(state, model.drawn_field(rng, boldness)) for _ in range(min(count // 2 + 1, 6))]

        seen = np.r_[state.values.runs.points, pending]
        states = self._unseen(self._sample(fields, count, entropy, rng), seen, rng)
        if chosen:
            others = self._sample(fields, count, 0, rng), self._neighbours(state.leaders, 2 * count + 16, rng)
            pool, waiting = design.gather(np.vstack([state.leaders, states, *others]), np.r_[pending, states[chosen:]])
            means, covariance = model.condition(pool)
            noises = np.full((1, len(pool)), state.values.predicting.variances[NOISE])
            plan = design.Design(means, covariance[None], noises, waiting, self._safety(state, pool))
            states[:chosen] = pool[[plan.pick(3.5 - 2 * spent) for _ in range(chosen)]]
            if not state.values.runs.largest_span():
                states = self._unseen(states, seen, rng)
        return design.as_batch(self.levels.to_points(np.r_[checks, states]), rng)

    def update(self, state: FieldState, results: Results, rng: np.random.Generator) -> FieldState:
        runs = Runs.of(self.levels.to_states(results.points), results.values, results.seeds)
        effort = int(np.clip(len(runs) / self.due(state), 1, 12)) + 2 * (not state.values.scale)
        if self.budget <= SHORT_STUDY and self.budget / 2 < state.seen + len(runs) and state.seen < self.budget:
            effort += 2  # the chain needs many steps to find the terms, and a short study has few updates left
        outcomes = state.failures.extended(runs.outcomes, self.capacity // 2, rng)
        if outcomes.runs.values.any():
            outcomes = self._posterior.keep(refit(outcomes, self.dictionary, effort, False, rng)).fit
        else:
            outcomes = replace(outcomes, scale=0.0)
        state, new = replace(state, failures=outcomes, seen=state.seen + len(runs)), runs.successes
        if not len(new) + len(state.values.runs):
            return state
        model = refit(state.values.extended(new, self.capacity, rng), self.dictionary, effort, True, rng)
        fit = self._posterior.keep(model).fit
        odd = design.suspects(fit.runs, len(new), fit.held_out, fit.surprises, rng).astype(np.int64)
        return self._choose(replace(state, values=fit, suspects=odd), model, rng)

    def recommend(self, state: FieldState) -> Recommendation:
        return Recommendation(self.levels.to_points(state.leaders[0]), state.estimate, state.standard_error)

    def describe(self, state: FieldState) -> Summary:
        fit = state.values
        effects = field_effects(self._posterior(fit).field(), fit.scale) if fit.scale else ()
        return Summary(self.recommend(state).point, self.levels.spread(fit.runs.points[-64:]), effects=effects)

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

    def _choose(self, state: FieldState, model: FieldPosterior, rng: np.random.Generator) -> FieldState:
        """Search the model for its best state, and for the states that may be better still."""
        fit, rows = model.fit, model.fit.runs.points
        minima = self._priced(state, model.field()).sample(self.variables.uniform(6, rng), 4 * SWEEPS, rng, 0)
        leaders = np.vstack([state.leaders, minima, rows[np.argsort(fit.runs.values)[:8]], rows[-self.due(state) :]])
        for _ in range(2):
            pool = distinct(np.r_[leaders, self._neighbours(leaders[:1], 64, rng)])
            means, covariance = model.condition(pool)
            deviations, safety = np.sqrt(np.maximum(np.diag(covariance), 1e-20)), self._safety(state, pool)
            best = design.best_of(pool, means, deviations, safety, rows)
            doubts = np.sqrt(np.maximum(deviations**2 + deviations[best] ** 2 - 2 * covariance[best], 1e-20))
            gains = design.expected_gain(means - means[best], doubts) * (1 if safety is None else safety)
            leaders = distinct(pool[np.r_[best, np.argsort(-gains, kind="stable")[:LEADERS]]])
        estimate, error = fit.level + fit.scale * means[best], fit.scale * deviations[best]
        return replace(state, leaders=leaders, estimate=float(estimate), standard_error=float(error))

    def _failures_cluster(self, state: FieldState) -> bool:
        return bool(state.failures.scale) and failures.cluster(state.failures.runs, state.failures.held_out)

    def _safety(self, state: FieldState, pool: Integers) -> Array | None:
        if not self._failures_cluster(state):
            return None
        fit = state.failures
        return failures.safety(fit.level + fit.scale * self._posterior(fit).condition(pool)[0], fit.runs, fit.held_out)

    def _priced(self, state: FieldState, field: Field) -> Field:
        if not self._failures_cluster(state):
            return field
        return field.plus(self._posterior(state.failures).field(), HAZARD_PRICE * state.failures.scale)

    def _sample(self, fields: list[Field], count: int, entropy: float, rng: np.random.Generator) -> Integers:
        shares = np.array_split(self.variables.uniform(count, rng), len(fields))
        chains = [field.sample(starts, SWEEPS, rng, entropy) for field, starts in zip(fields, shares, strict=True)]
        return rng.permutation(np.vstack(chains))

    def _neighbours(self, states: Integers, count: int, rng: np.random.Generator) -> Integers:
        levels = self.variables.levels
        moved = states[rng.integers(len(states), size=count)]
        columns = rng.permutation(max(count, len(levels)))[:count] % len(levels)
        moved[np.arange(count), columns] += rng.integers(1, levels[columns])
        return moved % levels

    def _unseen(self, states: Integers, seen: Integers, rng: np.random.Generator) -> Integers:
        """Walk each state that has been run, or is in the batch twice, a few steps to one that has not."""
        for _ in range(8):
            firsts = first_of_each(np.r_[seen, states])[len(seen) :]
            repeated = np.flatnonzero(firsts != len(seen) + np.arange(len(states)))
            if not len(repeated):
                break
            for row in repeated:
                states[row] = self._neighbours(states[[row]], 1, rng)[0]
        return states
