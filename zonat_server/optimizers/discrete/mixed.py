"""The default method for spaces with numbers beside switches, choices or integers, and for small spaces."""

from dataclasses import dataclass, replace

import numpy as np

from zonat_server.optimizers.base import Batch, Farm, Recommendation, Results, Summary
from zonat_server.optimizers.discrete import candidates
from zonat_server.optimizers.discrete.candidates import Neighbourhood
from zonat_server.optimizers.discrete.design import Design, as_batch, expected_gain
from zonat_server.optimizers.discrete.embedding import Embedding, distinct, first_of_each
from zonat_server.optimizers.discrete.runs import Runs
from zonat_server.optimizers.discrete.surrogate import Fit, Surrogate, extend
from zonat_server.optimizers.domain import Array, Domain

GROUP_SIZE = 4
CANDIDATES = 160
LEADERS = 24
LARGEST_INTAKE = 128  # results a fit; an import is taken in pieces
TOLERATED_HAZARD = 0.15  # above the failure rate of the safer points


@dataclass(frozen=True)
class MixedState:
    values: Fit  # of the runs that succeeded
    failures: Fit  # of all runs, with the value 1 for a failure
    near: Neighbourhood | None
    leaders: Array  # the best point, then those that may beat it
    suspects: Array  # a point whose value was a surprise, to be run again
    estimate: float
    standard_error: float
    seen: int


class MixedSearch:
    def __init__(self, domain: Domain, budget: int) -> None:
        self.domain, self.budget = domain, budget
        self.embedding = embedding = Embedding(domain)
        listed = 0 if embedding.listing is None else len(embedding.listing)
        self.window = listed + 96 if listed else int(np.clip(140 + 10 * embedding.size, 0, 512))
        self.opening = int(max(4, min(embedding.size + 6, budget // 5)))
        self._posteriors: list[Surrogate] = []

    def start(self) -> MixedState:
        blank, start = Fit.blank(self.embedding), self.domain.start[None]
        return MixedState(blank, blank, None, start, start[:0], np.nan, np.nan, 0)

    def due(self, state: MixedState) -> int:
        if state.near is None:
            return self.opening
        return int(np.clip(state.seen // 40, 2 + self.domain.size // 5, 32 + self.domain.size // 5))

    def propose(self, state: MixedState, rng: np.random.Generator, farm: Farm) -> Batch:
        count, embedding = self.due(state), self.embedding
        if state.near is None:
            points = candidates.scatter(embedding, count, rng)
            if farm.proposed == 0:
                points[[0, -1]] = self.domain.start
            return as_batch(points, GROUP_SIZE, rng)

        count = max(count, GROUP_SIZE, min(farm.running // 4, 32))
        model, rows = self._posterior(state.values), state.values.runs.points
        pending = farm.unseen_points()[-CANDIDATES:]
        pool = np.r_[state.leaders, self._pool(state.near, state.leaders, rng), rng.permutation(rows)[:48], pending]
        firsts = first_of_each(pool)
        kept, places = np.unique(firsts, return_inverse=True)
        pool = pool[kept]
        sites = model.sites(embedding.embed(pool))
        means, _, explained = model.condition(sites)
        design = Design(means, model.kernel(sites, sites) - explained @ explained.T, model.noise(means - means[0]))
        for place in places[len(places) - len(pending) :]:
            design.observe(place)

        safety = self._safety(state.failures, pool)
        # A repeat takes no room in the table, so a full table favours repeats.
        bonus = float(np.clip(state.seen / self.window, 1, 4))
        preference = safety * np.where(first_of_each(np.r_[rows, pool])[len(rows) :] < len(rows), bonus, 1)
        left = max(0.0, 1 - farm.proposed / self.budget)
        checks = state.suspects[: int(not len(pending))]
        picks = []
        for _ in range(count - len(checks)):
            optimism = 1.0 if rng.random() < 0.6 * left**0.5 else 0.3
            picks.append(design.pick(optimism, safety, preference, 24))
            preference[picks[-1]] = safety[picks[-1]] * bonus
        return as_batch(np.r_[pool[picks], checks], GROUP_SIZE, rng)

    def update(self, state: MixedState, results: Results, rng: np.random.Generator) -> MixedState:
        for start in range(0, len(results), LARGEST_INTAKE):
            part = slice(start, start + LARGEST_INTAKE)
            state = self._absorb(state, results.points[part], results.values[part], results.seeds[part], rng)
        return state

    def recommend(self, state: MixedState) -> Recommendation:
        return Recommendation(state.leaders[0], state.estimate, state.standard_error)

    def describe(self, state: MixedState) -> Summary:
        return Summary(state.leaders[0], np.ones(self.domain.size))

    def _posterior(self, fit: Fit) -> Surrogate:
        """A pure function of `fit`; the last two are remembered."""
        for posterior in self._posteriors:
            if posterior.fit is fit:
                return posterior
        return self._remember(Surrogate(self.embedding, fit))

    def _remember(self, posterior: Surrogate) -> Surrogate:
        self._posteriors = [posterior, *self._posteriors[:2]]
        return posterior

    def _absorb(
        self, state: MixedState, points: Array, values: Array, seeds: np.ndarray, rng: np.random.Generator
    ) -> MixedState:
        failed = ~np.isfinite(values)
        failures = self._fit_failures(state, Runs.of(points, failed.astype(float), 0 * seeds))
        state = replace(state, failures=failures, seen=state.seen + len(values))
        new = Runs.of(points[~failed], values[~failed], seeds[~failed])
        before, fit = None, state.values
        if len(fit.runs):
            before = self._posterior(fit)
            centre = self.embedding.embed(state.leaders[:1])[0]
            fit = replace(self._make_room(before, state.leaders), centre=centre, log_metric=before.next_log_metric())
        elif not len(new):
            return state
        model = self._remember(extend(self.embedding, before, fit, new, robust=True))
        return self._choose(replace(state, values=model.fit, suspects=self._suspects(model, len(new), rng)), model, rng)

    def _fit_failures(self, state: MixedState, new: Runs) -> Fit:
        fit = state.failures
        runs = fit.runs.merged(len(fit.runs) - self.window, 0 * fit.heights)[-self.window :]
        if not (runs.values.any() or new.values.any()):
            runs += new
            return replace(fit, runs=runs, heights=np.zeros(len(runs)), inflations=np.ones(len(runs)), scale=0.0)
        log_metric = self._posterior(fit).next_log_metric() if fit.scale else fit.log_metric
        fit = replace(fit, runs=runs, heights=np.zeros(len(runs)), inflations=np.ones(len(runs)), log_metric=log_metric)
        return self._remember(extend(self.embedding, None, replace(fit, scale=fit.scale or 0.3), new, robust=False)).fit

    def _safety(self, failures: Fit, points: Array) -> Array:
        """1 where runs fail no more often than elsewhere, falling toward 0 where failures cluster."""
        if not failures.scale:
            return np.ones(len(points))
        model = self._posterior(failures)
        hazards = failures.level + failures.scale * model.mean(model.sites(self.embedding.embed(points)))
        usual = max(0, failures.level + failures.scale * np.quantile(model.mean(model.known), 0.25))
        return np.exp(-(np.clip((hazards - usual) / TOLERATED_HAZARD - 1, 0, 5) ** 2))

    def _make_room(self, model: Surrogate, leaders: Array) -> Fit:
        """Merge repeats, then forget the rows that say least about how the leaders compare."""
        fit, excess = model.fit, len(model.fit.runs) - self.window
        if excess <= 0:
            return fit
        runs = fit.runs.merged(excess, model.seed_effects())
        origins = first_of_each(np.r_[fit.runs.points, runs.points])[len(fit.runs) :]
        kept = np.arange(len(runs))
        if len(runs) > self.window:
            sites, precision = model.sites(self.embedding.embed(leaders)), model.solution.precision
            cross = model.kernel(sites, model.known)
            influence = np.r_[cross[:1], cross[1:] - cross[0]] @ precision
            losses = influence**2 / np.diag(precision)
            losses = (losses / np.maximum(losses.sum(1, keepdims=True), 1e-300)).sum(0)
            losses = np.bincount(first_of_each(fit.runs.points), losses, len(fit.runs))[origins]
            kept = np.sort(np.argsort(-losses, kind="stable")[: self.window])
        inflations = np.where(runs.seeds == fit.runs.seeds[origins], fit.inflations[origins], 1)
        return replace(fit, runs=runs[kept], heights=fit.heights[origins][kept], inflations=inflations[kept])

    def _suspects(self, model: Surrogate, fresh: int, rng: np.random.Generator) -> Array:
        """A new value that is further off than repeats have ever differed: only a repeat tells a wall from bad luck."""
        runs = model.fit.runs
        residuals = np.abs(model.solution.held_out) * model.fit.scale
        firsts = first_of_each(runs.points)
        odd = (residuals > 10 * runs.largest_span()) & (np.bincount(firsts)[firsts] == 1) & (runs.counts == 1)
        odd &= np.arange(len(runs)) >= len(runs) - fresh
        odd &= (np.abs(model.surprises()) > 4) | (rng.random() < 0.1)
        return runs.points[[np.argmax(residuals * odd)]][: int(odd.any())]

    def _pool(self, near: Neighbourhood, leaders: Array, rng: np.random.Generator) -> Array:
        embedding = self.embedding
        if embedding.listing is not None:
            return embedding.listing
        nearby = candidates.around(embedding, near, embedding.embed(leaders), CANDIDATES * 3 // 4, rng)
        return np.r_[nearby, candidates.along_axes(embedding, near, CANDIDATES // 4, rng)]

    def _choose(self, state: MixedState, model: Surrogate, rng: np.random.Generator) -> MixedState:
        """Search the model for its best point, and for the points that may be better still."""
        embedding, fit = self.embedding, model.fit
        fitted = model.targets - model.solution.weights * (fit.variances[-2:] @ model.diagonals)
        leaders = np.r_[state.leaders, fit.runs.points[np.argsort(fitted, kind="stable")[:8]]]
        near = None
        for _ in range(1 + 2 * (embedding.listing is None)):
            pool = (
                leaders
                if near is None and embedding.listing is None
                else np.r_[leaders, self._pool(near, leaders, rng)]
            )
            pool = distinct(pool)
            means, variances, _ = model.condition(model.sites(embedding.embed(pool)))
            safety = self._safety(state.failures, pool)
            deviations = np.sqrt(variances)
            best = np.lexsort((means + 0.5 * deviations, np.round(-np.log(safety))))[0]
            gains = expected_gain(means - means[best], deviations * np.array([[1], [0.3]])) * safety
            order = np.argsort(-gains, axis=1, kind="stable")[:, : LEADERS // 2].T.ravel()
            leaders = distinct(pool[np.r_[best, order]])
            near = candidates.survey(model, embedding.embed(leaders[:1])[0])
        estimate, error = fit.level + fit.scale * means[best], fit.scale * deviations[best]
        return replace(state, near=near, leaders=leaders, estimate=float(estimate), standard_error=float(error))
