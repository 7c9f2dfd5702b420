"""A Gaussian search distribution, steered by Bayesian regression on its sufficient statistics."""

from dataclasses import dataclass, replace

import numpy as np

from zonat_server.estimators.bayesian_basis import Basis, squared_radii
from zonat_server.estimators.bayesian_ridge import Indices
from zonat_server.families.gaussian import Gaussian, orthogonal_draws
from zonat_server.optimizers.base import OUTSIDE, Batch, Farm, Recommendation, Results, Summary, draw_seeds
from zonat_server.optimizers.bayesian.archive import VALUE_SCALE, Archive
from zonat_server.optimizers.bayesian.model import Model, Sample, Source, error_variance, first_variances, fit
from zonat_server.optimizers.bayesian.step import descend
from zonat_server.optimizers.bayesian.values import Scale, clustered_failures, noise_ceiling, soften
from zonat_server.optimizers.bayesian.width import noise_balance, reshape
from zonat_server.optimizers.domain import Array, Domain

FIRST_WIDTH = 0.6
WIDE = 0.3
FULL_UP_TO = 40
SPAN = 6
ANCHORS = 130
ROWS = 3.0
FAR = 20.0
CUT = 30.0
PAIRS = 0.4
PAIRB = 80
REPEAT = 0.25
DUE = 25
CAP = 2000
PATIENCE = 0.1
END = 0.0
FARTHEST = 1e12
CENTRE = 1.0
MAXRATE = 2.0
TRACE = None


@dataclass(frozen=True)
class Estimate:
    """A point with its modelled value, in the archive's terms."""

    point: Array
    value: float
    error: float


@dataclass(frozen=True)
class Belief:
    """What the last fit found, and where the next one starts."""

    scale: Scale
    variances: Array
    knee: float
    value: float  # at the mean, in the archive's terms
    gradient: Array  # in units of the scale and standardized coordinates
    hessian: Array
    rows: int
    noise_share: float
    answer: Estimate


@dataclass(frozen=True)
class State:
    gaussian: Gaussian
    archive: Archive
    moves: Array  # the mean's last few, newest first
    belief: Belief | None = None
    spent: int = 0
    retired: float = 0.0  # results that have left the archive and live on in the averaged answer
    restarts: int = 0
    champion: Estimate | None = None  # the best answer before a restart


class BayesianSearch:
    def __init__(self, domain: Domain, budget: int) -> None:
        self.domain, self.budget, self.size = domain, budget, domain.size
        self.lower, self.upper = np.maximum(domain.lower, -FARTHEST), np.minimum(domain.upper, FARTHEST)
        self.pairs = max(1, round(min(PAIRS * self.size + 0.5, budget / PAIRB)))
        self.full = self.size <= FULL_UP_TO
        span = self.size if self.full else SPAN
        self.terms = 3 + 2 * self.size + span * (span + 1) // 2
        self.anchors = int(min(ANCHORS, ANCHORS * (self.terms + 5) / 60)) if self.full else 0
        self.least_rows = int(ROWS * self.terms) + 30
        self.most_rows = max(CAP, self.least_rows + self.terms, min(40 * self.size, 2 * CAP))

    def start(self) -> State:
        return State(self._fresh(self.domain.start, FIRST_WIDTH), Archive.empty(self.size), np.empty((0, self.size)))

    def propose(self, state: State, rng: np.random.Generator, farm: Farm) -> Batch:
        """Antithetic pairs, each on one seed, after up to two runs of the centre on seeds of their own."""
        share = state.belief.noise_share if state.belief else 1.0
        centres = 1 + (rng.random() < max(REPEAT, 3 * share))
        if farm.proposed and rng.random() > CENTRE * self.pairs / 3:
            centres = 0
        draws = orthogonal_draws(rng, self.pairs, self.size)
        whitened = np.concatenate([np.zeros((centres, self.size)), np.hstack([draws, -draws]).reshape(-1, self.size)])
        groups = np.concatenate([np.arange(centres), centres + np.repeat(np.arange(self.pairs), 2)])
        seeds = draw_seeds(rng, centres + self.pairs)[groups]
        roles = ("centre",) * centres + ("plus", "minus") * self.pairs
        memos = np.full((len(seeds), 1), float(seeds[0]))
        return Batch(self.domain.snap(state.gaussian.locate(whitened)), seeds, groups, roles, memos)

    def due(self, state: State) -> int:
        """A fit on many rows costs more, and moves less for each new one."""
        rows = state.belief.rows if state.belief else 0
        return max(
            2 * self.pairs + 1,
            int(min((rows - self.least_rows + 30) / DUE + state.retired / DUE, rows / 8)),
            min(rows, self.terms) // 16,
        )

    def update(self, state: State, results: Results, rng: np.random.Generator) -> State:
        outside = int((results.groups == OUTSIDE).sum())
        state = replace(state, archive=state.archive.extended(results), spent=state.spent + len(results) - outside)
        if outside > self.size + 1:
            state = self._warm_start(state, rng)
        return self._learn(state, max(len(results) - outside, 1), rng)

    def recommend(self, state: State) -> Recommendation:
        answer = self._answer(state)
        return Recommendation(self.domain.snap(answer.point), answer.value / VALUE_SCALE, answer.error / VALUE_SCALE)

    def describe(self, state: State) -> Summary:
        gaussian, belief = state.gaussian, state.belief
        if not belief:
            return Summary(gaussian.mean, gaussian.spread)
        with np.errstate(over="ignore"):
            gradient, hessian = (
                np.nan_to_num(part * belief.scale.unit / VALUE_SCALE) for part in (belief.gradient, belief.hessian)
            )
        return Summary(gaussian.mean, gaussian.spread, gradient, hessian)

    def _answer(self, state: State) -> Estimate:
        champion = state.champion
        if not state.belief:
            return champion or Estimate(state.gaussian.mean, np.nan, np.nan)
        answer = state.belief.answer
        return champion if champion and champion.value <= answer.value + 3 * answer.error else answer

    def _fresh(self, mean: Array, width: float) -> Gaussian:
        return Gaussian(mean, np.diag(np.minimum(width, self._widest(mean))))

    def _widest(self, mean: Array) -> Array:
        return np.minimum(WIDE * (self.upper - self.lower), 10 + 0.3 * np.abs(mean - self.domain.start))

    def _restart(self, state: State, rng: np.random.Generator) -> State:
        """Nothing more can be seen at this scale: keep the answer, and look again more widely."""
        best = self._answer(state)
        gaussian = self._fresh(best.point, FIRST_WIDTH * 2.0 ** min(state.restarts + 1, 40))
        champion = best if np.isfinite(best.value) else None
        return replace(
            self.start(), gaussian=gaussian, spent=state.spent, restarts=state.restarts + 1, champion=champion
        )

    def _warm_start(self, state: State, rng: np.random.Generator) -> State:
        """Go to the best of the imported results, if they beat the centre, and settle there."""
        archive = state.archive
        best = np.argsort(archive.values)[: min(self.size + 1, np.isfinite(archive.values).sum() // 4)]
        if len(best) and (
            not state.belief or archive.values[best[-1]] < state.belief.value - 3 * state.belief.scale.unit
        ):
            state = replace(state, gaussian=self._fresh(archive.points[best].mean(0), FIRST_WIDTH), belief=None)
        for _ in range(WARM):
            state = self._learn(state, self.size + 1, rng)
        return state

    def _learn(self, state: State, count: int, rng: np.random.Generator) -> State:
        gaussian, archive, belief, size = state.gaussian, state.archive, state.belief, self.size
        whitened = gaussian.whiten(archive.points)
        radii = squared_radii(whitened)
        first, second = archive.pairs()
        radii[first] = radii[second] = (radii[first] + radii[second]) / 2
        failed = np.isnan(archive.values)
        nearest = np.argsort(radii, kind="stable")
        nearest = nearest[~failed[nearest] & (radii[nearest] < 1e6)]
        near = np.sort(nearest[: max(self.terms, (radii[nearest] < FAR).sum())])
        window = max(count, 2 * size + 10)
        if len(near) < size + 2:
            return self._restart(state, rng) if len(archive) > 4 * window else state
        if np.ptp(archive.values[near]) <= 1e-14 * np.abs(archive.values[near]).max():
            return self._restart(state, rng) if len(near) > window else state

        recent = near[-window:] if archive.links[near[-1]] != OUTSIDE else nearest[: 2 * window]
        rate = min(count / (size + 1), MAXRATE)
        scale = Scale.of(archive.values[recent], belief.scale if belief else None, min(0.7, rate / 2))
        values, ceiling = scale.measure(archive.values), noise_ceiling(archive, scale)
        variances, knee, centre, predicted = first_variances(size), 3.0, 0.0, np.zeros(len(archive))
        variances[Source.KERNEL] *= self.full
        if belief:
            ratio = np.exp(np.clip(np.log(belief.scale.unit) - np.log(scale.unit), -15, 15))
            variances, knee, centre = belief.variances.copy(), belief.knee, float(scale.measure(belief.value))
            variances[[Source.NOISE, Source.SEED_NOISE]] *= ratio**2
            offsets = archive.points - gaussian.mean
            predicted = ratio * np.einsum("ij,ij->i", belief.gradient + offsets @ belief.hessian / 2, offsets)
        cap_start = max(centre, 0) + ceiling
        priced = clustered_failures(whitened, failed) & (radii < FAR)
        if priced.any():
            values[priced] = np.quantile(values[recent], 0.75) + 1 + radii[priced]
            nearest = np.argsort(radii, kind="stable")
            near = np.union1d(near, np.flatnonzero(priced))
        excess = np.maximum(
            np.minimum(np.abs(predicted), 1e7), OBS * (soften(values, cap_start, np.exp(knee) + ceiling)[0] - cap_start)
        )
        typical = float(np.median(excess[recent]))

        useful = error_variance(variances, radii[near], excess[near]) < CUT * error_variance(variances, 1.0, typical)
        used = np.sort(
            near[np.argsort(radii[near], kind="stable")[: np.clip(useful.sum(), self.least_rows, self.most_rows)]]
        )
        rows = Archive(whitened[used], values[used], archive.links[used], archive.inflation[used])
        model = fit(
            Sample(rows, excess[used], typical, cap_start, ceiling), self._basis(state, rows), variances, knee, rng
        )

        move = descend(model, gaussian, self.lower, self.upper)
        mean = np.clip(gaussian.locate(move.shift), self.lower, self.upper)
        seen = float((1 / (1 + (radii[used] / 2) ** 3)).sum()) + state.retired
        balance = noise_balance(model, typical, seen)
        impatience = (1 + (seen / max(PATIENCE * self.budget, 2 * self.terms)) ** 2) * np.exp(
            END * (state.spent / self.budget) ** 3
        )
        reshaped = reshape(gaussian, model, move, balance, impatience, rate)
        reshaped = Gaussian(mean, reshaped.factor).limited(self._widest(mean))

        value = scale.level + scale.unit * float(np.clip(move.value, -10, 10 + centre))
        answer = Estimate(mean, value, scale.unit * model.error(move.shift, from_centre=False))
        inflation = archive.inflation.copy()
        inflation[used] = model.posterior.inflation
        archive, retired = replace(archive, inflation=inflation), state.retired

        # Once useful results leave the archive, the answer is a running average of the means.
        if len(archive) > self.most_rows:
            useless = ~failed & ~np.isin(np.arange(len(archive)), used)
            useless[-window:] = False
            dropped = np.argsort(~useless, kind="stable")[: len(archive) - self.most_rows]
            retired += float((~useless[dropped]).sum())
            archive = archive[np.setdiff1d(np.arange(len(archive)), dropped)]
        if retired and belief:
            lag = gaussian.inverse @ (belief.answer.point - mean)
            expected = size * model.gradient_error**2 / max(move.hessian.trace() / size, 1e-30)
            if lag @ move.hessian @ lag > LAG * expected:
                retired *= np.exp(-4 * count / len(used))
            weight = min(1, AVG * count / (retired + 1))
            answer = replace(answer, point=belief.answer.point + weight * (mean - belief.answer.point))

        # Where the model is worse than the noise, or the mean may fail, a centre that has run is the safer answer.
        centres = np.flatnonzero(state.archive.centres & ~failed)
        if len(centres):
            best = centres[np.argmin(values[centres])]
            noise = max(ceiling, 4 * np.sqrt(model.variances[[Source.NOISE, Source.SEED_NOISE]].sum()))
            doubt = np.hypot(answer.error / scale.unit, np.sqrt(model.variances[Source.RIPPLES]))
            if values[best] + noise < move.value + doubt:
                answer = Estimate(
                    state.archive.points[best].copy(), float(state.archive.values[best]), scale.unit * float(noise) / 4
                )
            elif priced[-window:].any():
                answer = replace(answer, point=state.archive.points[centres[-1]].copy())

        noise = model.variances[[Source.NOISE, Source.SEED_NOISE]].sum()
        share = float(noise / (model.variances[Source.NOISE] * (1 + 1 / balance)))
        gradient, hessian = move.gradient @ gaussian.inverse, gaussian.inverse.T @ move.hessian @ gaussian.inverse
        belief = Belief(scale, model.variances, model.knee, value, gradient, hessian, len(used), share, answer)
        moves = np.vstack([mean - gaussian.mean, state.moves])[:SPAN]
        if TRACE:
            TRACE(state, locals())
        state = replace(state, gaussian=reshaped, archive=archive, belief=belief, moves=moves, retired=float(retired))
        exhausted = np.abs(gaussian.inverse * (np.abs(mean) + 1e-3)).max() > 1e14
        return self._restart(state, rng) if exhausted else state

    def _basis(self, state: State, rows: Archive) -> Basis:
        span = np.eye(self.size) if self.full else np.linalg.qr(state.gaussian.inverse @ state.moves.T)[0].T
        first, second = rows.pairs()
        distinct = np.ones(len(rows), bool)
        distinct[second[rows.centres[second]]] = False
        candidates = rows.points[distinct]
        return Basis(state.gaussian.normals, span, candidates[max(len(candidates) - self.anchors, 0) :])


WARM = 2
LAG = 4.0
AVG = 2.0
OBS = 1.0
