"""A Gaussian search distribution, steered by Bayesian regression on its sufficient statistics.

One update, in `_learn`: select the near results, fit the model, move the mean, reshape the covariance, name an answer.
"""

from dataclasses import replace

import numpy as np

from zonat_server.families.gaussian import Gaussian, orthogonal_draws
from zonat_server.optimizers.base import OUTSIDE, Batch, Farm, Recommendation, Results, Summary, draw_seeds
from zonat_server.optimizers.bayesian.answer import averaged, best_so_far, safest
from zonat_server.optimizers.bayesian.archive import VALUE_SCALE
from zonat_server.optimizers.bayesian.model import fit
from zonat_server.optimizers.bayesian.sample import Surroundings, choose_basis, prune, select
from zonat_server.optimizers.bayesian.setbacks import before_outage, drawn_in, in_outage, rescued, waiting
from zonat_server.optimizers.bayesian.sources import NOISES, error_variance
from zonat_server.optimizers.bayesian.state import MOVES, Belief, Estimate, Sizes, State
from zonat_server.optimizers.bayesian.step import descend
from zonat_server.optimizers.bayesian.width import impatience, lasting_noise, noise_balance, reshape
from zonat_server.optimizers.domain import Array, Domain
from zonat_server.optimizers.projection import FARTHEST

FIRST_WIDTH = 0.5  # in steps
LEAST_REPEATS = 0.12  # the share of centres that run twice, however little noise has been seen
ROUND = 8  # results a parameter, after which more from the same distributions no longer reshape this one
RESOLUTION = 1e-14  # of floating point, for values and for coordinates


class BayesianSearch:
    def __init__(self, domain: Domain, budget: int) -> None:
        self.domain, self.budget, self.size = domain, max(budget, 1), domain.size
        self.lower, self.upper = np.maximum(domain.lower, -FARTHEST), np.minimum(domain.upper, FARTHEST)
        self.sizes = Sizes.of(domain.size, budget)
        self.window = 2 * self.size + 10  # the latest results, which stand for the distribution

    def start(self) -> State:
        return State.around(self._upright(self.domain.start, FIRST_WIDTH))

    def propose(self, state: State, rng: np.random.Generator, farm: Farm) -> Batch:
        """Up to two runs of the centre on seeds of their own, then antithetic pairs that each share a seed."""
        pairs, noise_share = self.sizes.pairs, state.belief.noise_share if state.belief else 1.0
        centres = 1 + (rng.random() < max(LEAST_REPEATS, 3 * noise_share))
        if farm.proposed and rng.random() > pairs / 3.75:
            centres = 0
        draws = orthogonal_draws(rng, pairs, self.size)
        whitened = np.vstack([np.zeros((centres, self.size)), np.hstack([draws, -draws]).reshape(-1, self.size)])
        points = self.domain.snap(state.gaussian.reflected(whitened, self.lower, self.upper))
        groups = np.concatenate([np.arange(centres), centres + np.repeat(np.arange(pairs), 2)])
        seeds = draw_seeds(rng, centres + pairs)[groups]
        roles = ("centre",) * centres + ("plus", "minus") * pairs
        return Batch(points, seeds, groups, roles, np.tile([float(seeds[0]), state.spent], (len(seeds), 1)))

    def due(self, state: State) -> int:
        """A batch; more when a fit has many terms or many rows, as it then costs more and moves less."""
        sizes, rows = self.sizes, state.belief.rows if state.belief else 0
        for_rows = min((rows - 3 * sizes.terms + state.retired) / 18, rows / 8)
        return max(2 * sizes.pairs + 1, min(sizes.terms // 10, self.budget // 40), int(for_rows))

    def update(self, state: State, results: Results, rng: np.random.Generator) -> State:
        own = int((results.groups != OUTSIDE).sum())
        state, archive = _counted(state, results, own), state.archive
        if in_outage(state, self.window):
            if np.isnan(results.values).all():
                return waiting(state)
            archive = before_outage(archive)
        state = replace(state, archive=archive.extended(results))
        if len(results) - own > self.size + 1:
            state = self._warm_start(state, rng)
        state = replace(state, gaussian=drawn_in(state, len(results), self.window))
        return rescued(self._learn(state, max(own, 1), rng), state.archive, self.lower, self.upper)

    def recommend(self, state: State) -> Recommendation:
        answer = best_so_far(state)
        value, error = np.nan_to_num([answer.value / VALUE_SCALE, answer.error / VALUE_SCALE], nan=np.nan)
        return Recommendation(self.domain.snap(answer.point), float(value), float(error))

    def describe(self, state: State) -> Summary:
        """After a restart the distribution is the new search's, so it need not be centred on the recommendation."""
        gaussian, belief = state.gaussian, state.belief
        if not belief:
            return Summary(gaussian.mean, gaussian.spread)
        with np.errstate(over="ignore"):
            derivatives = [part * belief.scale.unit / VALUE_SCALE for part in (belief.gradient, belief.hessian)]
        return Summary(gaussian.mean, gaussian.spread, np.nan_to_num(derivatives[0]), np.nan_to_num(derivatives[1]))

    def _learn(self, state: State, count: int, rng: np.random.Generator) -> State:
        """One step, as long as `count` new results warrant."""
        gaussian, archive, sizes = state.gaussian, state.archive, self.sizes
        window, rate = max(count, self.window), min(count / (self.size + 1), 2)
        around = Surroundings.of(state, sizes, window)
        values = archive.values[around.near]
        if len(values) < min(self.size + 2, 20):
            return self._restart(state) if len(archive) > 4 * window else state
        if np.ptp(values) <= RESOLUTION * np.abs(values).max():
            return self._restart(state) if len(values) > window else state

        selection = select(state, around, sizes, rate)
        sample, scale, used = selection.sample, selection.scale, selection.used
        model = fit(sample, choose_basis(state, sample.rows, sizes), rng)

        move = descend(model, gaussian, self.lower, self.upper)
        mean = np.clip(gaussian.locate(move.shift), self.lower, self.upper)
        if (selection.priced >= len(archive) - max(count, 6)).sum() > 0.6 * max(count, 6):
            # Where nearly all runs fail, the model has no slope to follow out.
            mean = (gaussian.mean + archive.points[around.recent[np.argmin(archive.values[around.recent])]]) / 2
        moves = np.vstack([mean - gaussian.mean, state.moves])[:MOVES]

        seen = float((1 / (1 + (around.radii[used] / 2) ** 3)).sum())
        balance = noise_balance(model, sample.typical_rise, seen)
        haste = impatience(seen + state.retired, sizes.terms, state.spent, self.budget)
        path = gaussian.inverse @ (0.6 * moves[0] + 0.4 * moves[:2][-1])
        # A distribution that went on narrowing on one round's results would lose sight of them.
        stale = state.spent - count - state.refreshed >= ROUND * (self.size + 1)
        factor = gaussian.factor if stale else reshape(gaussian, model, move, path, balance, haste, rate).factor

        error = error_variance(model.variances, 1.0, sample.typical_rise)
        widest = self._widest(mean) if lasting_noise(model.variances) > 0.3 * error else self._clear_of_bounds(mean)

        value = scale.value(move.value)
        latest = Estimate(mean, value, scale.unit * model.error(move.shift, from_centre=False))
        answer, retired = averaged(state, model, move, latest, count)
        belief = Belief(
            scale=scale,
            variances=model.variances,
            knee=model.knee,
            value=value,
            gradient=move.gradient @ gaussian.inverse,
            hessian=gaussian.inverse.T @ move.hessian @ gaussian.inverse,
            rows=len(used),
            noise_share=float(model.variances[NOISES].sum() / error),
            answer=safest(state, selection, model, move, answer),
        )
        archive, dropped = prune(archive.inflated(used, model.posterior.inflation), around, used, sizes)
        moved = Gaussian(mean, factor).limited(widest)
        state = replace(state, gaussian=moved, archive=archive, moves=moves, belief=belief, retired=retired + dropped)
        too_narrow = np.abs(gaussian.inverse * (np.abs(mean) + 1e-3)).max() > 1 / RESOLUTION
        return self._restart(state) if too_narrow else state

    def _warm_start(self, state: State, rng: np.random.Generator) -> State:
        """Go to the best of the imported results, if they clearly beat the centre, and settle there."""
        archive, belief = state.archive, state.belief
        ranked = np.argsort(archive.values)[: (~archive.failed).sum() // 4]
        best = ranked[: self.size + 1]
        if len(best) and (not belief or archive.values[best[-1]] < belief.value - 3 * belief.scale.unit):
            mean = np.clip(archive.points[best].mean(0), self.lower, self.upper)
            widths = np.sqrt(((archive.points[ranked] - mean) ** 2).mean(0))
            gaussian = self._upright(mean, np.where(widths > 1e-6, widths, FIRST_WIDTH))
            state = replace(state, gaussian=gaussian, belief=None)
        for _ in range(3):
            state = self._learn(state, self.size + 1, rng)
        return state

    def _restart(self, state: State) -> State:
        """Nothing more can be seen at this scale: keep the answer, and look again more widely."""
        best, restarts = best_so_far(state), state.restarts + 1
        fresh = State.around(self._upright(best.point, FIRST_WIDTH * 2.0 ** min(restarts, 40)))
        return replace(fresh, spent=state.spent, restarts=restarts, champion=None if np.isnan(best.value) else best)

    def _upright(self, mean: Array, width: Array | float) -> Gaussian:
        return Gaussian(mean, np.diag(np.minimum(width, self._widest(mean))))

    def _widest(self, mean: Array) -> Array:
        return np.minimum(0.3 * (self.upper - self.lower), 10 + 0.3 * np.abs(mean - self.domain.start))

    def _clear_of_bounds(self, mean: Array) -> Array:
        """The widest that seldom nears the one bound of a half-open axis, unless the start is there.

        Such a parameter is often a rate or a capacity, whose cost soars at the bound. A few runs there would swamp
        the fit, so it pays to keep away unless noise calls for the width.
        """
        domain = self.domain
        now, at_start = (np.minimum(point - domain.lower, domain.upper - point) for point in (mean, domain.start))
        wary = np.isinf(domain.upper - domain.lower) & (at_start >= 1)
        return np.minimum(self._widest(mean), np.where(wary, 0.3 * now + 0.03, np.inf))


def _counted(state: State, results: Results, own: int) -> State:
    """A memo ends with `spent` at the time of its proposal. A result without that counts as newly proposed."""
    newest = max(int(memo[1]) if len(memo) > 1 else state.spent for memo in results.memos)
    if newest > state.newest:
        state = replace(state, newest=newest, refreshed=state.spent)
    return replace(state, spent=state.spent + own)
