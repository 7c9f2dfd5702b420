"""The default method for spaces with integers, or with numbers beside switches or choices, and for small spaces."""

from dataclasses import dataclass, replace

import numpy as np

from zonat_server.optimizers.base import Batch, Farm, Recommendation, Results, Summary
from zonat_server.optimizers.discrete import candidates, design, excesses, failures, refitting
from zonat_server.optimizers.discrete.candidates import Neighbourhood
from zonat_server.optimizers.discrete.effects import surrogate_effects
from zonat_server.optimizers.discrete.embedding import Embedding, distinct
from zonat_server.optimizers.discrete.events import Posterior
from zonat_server.optimizers.discrete.memo import Memo
from zonat_server.optimizers.discrete.runs import Runs
from zonat_server.optimizers.discrete.surrogate import Fit, Surrogate
from zonat_server.optimizers.domain import Array, Domain

CANDIDATES = 160
LEADERS = 24
LARGEST_INTAKE = 128  # results a fit; an import is taken in pieces
LEAST_OPTIMISM, MOST_OPTIMISM = 0.7, 5.6


@dataclass(frozen=True)
class MixedState:
    values: Fit  # of the runs that succeeded
    failures: Fit  # of all runs, with the value 1 for a failure
    near: Neighbourhood | None  # None until a run has succeeded
    leaders: Array  # the best point, then those that may beat it
    suspects: Array  # a point whose value was a surprise, to be run again
    estimate: float
    standard_error: float
    seen: int


class MixedSearch:
    def __init__(self, domain: Domain, budget: int) -> None:
        self.domain, self.budget = domain, budget
        self.embedding = embedding = Embedding(domain)
        listing = embedding.listing
        self.window = min(140 + 10 * embedding.size, 512) if listing is None else len(listing) + 96
        self._posterior = Memo(lambda fit: Posterior(Surrogate(embedding, fit)))

    def start(self) -> MixedState:
        blank, start = Fit.blank(self.embedding), self.domain.start[None]
        return MixedState(blank, blank, None, start, start[:0], np.nan, np.nan, 0)

    def due(self, state: MixedState) -> int:
        if state.near is None:
            return max(4, min(self.embedding.size + 6, self.budget // 5, LARGEST_INTAKE))
        least = min(2 + self.domain.size // 5 + self.embedding.hot // 25, 32)
        return int(np.clip(state.seen // 40, least, least + 30))

    def propose(self, state: MixedState, rng: np.random.Generator, farm: Farm) -> Batch:
        if state.near is None:
            points = candidates.scatter(self.embedding, self.due(state), rng)
            if farm.proposed == 0:  # twice, for a first look at the noise
                points[[0, -1]] = self.domain.start
            return design.as_batch(points, rng)

        model, rows, pending = self._posterior(state.values), state.values.runs.points, farm.unseen_points()
        fresh = self._pool(state.near, state.leaders, rng)
        pool, waiting = design.gather(np.r_[state.leaders, fresh, rng.permutation(rows)[:48]], pending)
        plan = design.Design(*model.joint(model.sites(self.embedding.embed(pool))), waiting, self._safety(state, pool))

        # A repeat takes no room in the table of runs, so a full table favours repeats.
        bonus = float(np.clip(state.seen / self.window, 1, 4))
        preference = np.where(design.among(pool, rows), bonus, 1)
        reach = (MOST_OPTIMISM / LEAST_OPTIMISM) ** np.sqrt(max(0, 1 - farm.proposed / self.budget))
        checks, picks = state.suspects[: int(not design.among(state.suspects, pending).any())], []
        for _ in range(max(self.due(state), design.GROUP_SIZE, min(farm.running // 4, 32)) - len(checks)):
            picks.append(plan.pick(LEAST_OPTIMISM * reach ** rng.random(), preference))
            preference[picks[-1]] = bonus
        return design.as_batch(np.r_[checks, pool[picks]], rng)

    def update(self, state: MixedState, results: Results, rng: np.random.Generator) -> MixedState:
        runs = Runs.of(results.points, results.values, results.seeds)
        for start in range(0, len(runs), LARGEST_INTAKE):
            state = self._absorb(state, runs[start : start + LARGEST_INTAKE], rng)
        return state

    def recommend(self, state: MixedState) -> Recommendation:
        return Recommendation(state.leaders[0], state.estimate, state.standard_error)

    def describe(self, state: MixedState) -> Summary:
        if state.near is None:
            return Summary(state.leaders[0], np.ones(self.domain.size))
        effects = surrogate_effects(self._posterior(state.values), state.leaders[0])
        return Summary(state.leaders[0], state.values.runs.points[-32:].std(0), effects=effects)

    def _absorb(self, state: MixedState, runs: Runs, rng: np.random.Generator) -> MixedState:
        state = replace(state, failures=self._fit_failures(state.failures, runs.outcomes), seen=state.seen + len(runs))
        new, fit = runs.successes, state.values
        if len(fit.runs):
            fit = refitting.carried_over(self._posterior(fit), new, state.leaders, self.window)
        elif len(new):
            fit = fit.with_runs(new)
        else:
            return state
        model = self._refit(fit, len(new), robust=True)
        odd = design.suspects(
            model.fit.runs, len(new), model.ordinary.held_out, excesses.surprises(model.ordinary), rng
        )
        return self._choose(replace(state, values=model.fit, suspects=odd), model, rng)

    def _refit(self, fit: Fit, fresh: int, robust: bool) -> Posterior:
        return self._posterior.keep(Posterior(refitting.refit(self.embedding, fit, fresh, robust)))

    def _fit_failures(self, fit: Fit, new: Runs) -> Fit:
        runs = fit.runs.merged(len(fit.runs) - self.window, np.zeros(len(fit.runs)))[0][-self.window :] + new
        if not runs.values.any():
            return replace(fit.with_runs(runs), scale=0.0)
        if fit.scale:
            fit = replace(fit, log_metric=refitting.next_log_metric(self._posterior(fit).ordinary))
        fresh = len(new) if fit.scale else len(runs)
        return self._refit(fit.with_runs(runs), fresh, robust=False).fit

    def _safety(self, state: MixedState, points: Array) -> Array | None:
        fit = state.failures
        if not fit.scale or not failures.cluster(fit.runs, (model := self._posterior(fit).ordinary).held_out):
            return None
        hazards = fit.level + fit.scale * model.mean(model.sites(self.embedding.embed(points)))
        return failures.safety(hazards, fit.runs, model.held_out)

    def _pool(self, near: Neighbourhood, leaders: Array, rng: np.random.Generator) -> Array:
        embedding = self.embedding
        if embedding.listing is not None:
            return embedding.listing
        nearby = candidates.around(embedding, near, embedding.embed(leaders), CANDIDATES * 3 // 4, rng)
        return np.r_[nearby, candidates.along_axes(embedding, near, CANDIDATES // 4, rng)]

    def _choose(self, state: MixedState, model: Posterior, rng: np.random.Generator) -> MixedState:
        """Search the model for its best point, and for the points that may be better still."""
        embedding, fit, rows = self.embedding, model.fit, model.fit.runs.points
        pool = np.r_[state.leaders, rows[np.argsort(model.fitted(), kind="stable")[:8]], rows[-8:]]
        rounds = 3 if embedding.listing is None else 1
        if embedding.listing is not None:
            pool = embedding.listing
        for remaining in reversed(range(rounds)):
            pool = distinct(pool)
            means, variances = model.marginals(model.sites(embedding.embed(pool)))
            deviations, safety = np.sqrt(variances), self._safety(state, pool)
            best = design.best_of(pool, means, deviations, safety, rows)
            gains = design.expected_gain(means - means[best], deviations * np.array([[1], [0.3]]))
            order = np.argsort(-gains * (1 if safety is None else safety), axis=1, kind="stable")
            leaders = distinct(pool[np.r_[best, order[:, : LEADERS // 2].T.ravel()]])
            near = candidates.survey(model, embedding.embed(leaders[:1])[0])
            if remaining:
                pool = np.r_[leaders, self._pool(near, leaders, rng)]
        estimate, error = fit.level + fit.scale * means[best], fit.scale * deviations[best]
        return replace(state, near=near, leaders=leaders, estimate=float(estimate), standard_error=float(error))
