"""Real parameters: a Gaussian, steered by the natural gradient that the quadratic model's coefficients are."""

from dataclasses import dataclass, replace

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.families.gaussian import Gaussian, orthogonal_draws
from zonat_server.optimizers.base import Progress, Summary
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.look import Look
from zonat_server.optimizers.default.models import quadratic
from zonat_server.optimizers.default.models.basis import squared_radii
from zonat_server.optimizers.default.models.posterior import gap_variances
from zonat_server.optimizers.default.models.quadratic import Quadratic, error_variance
from zonat_server.optimizers.default.noise.sample import AT_CENTRE, Checks, Sample
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations
from zonat_server.optimizers.default.proposals.chart import Chart
from zonat_server.optimizers.default.proposals.family import Draws, Family, Turn
from zonat_server.optimizers.default.proposals.lagrangian import AT_THE_END, Lagrangian
from zonat_server.optimizers.default.proposals.newton import Move, smoothed_optimum
from zonat_server.optimizers.default.proposals.width import (
    impatience,
    lasting_noise,
    noise_balance,
    reshape,
    widest_in_a_game,
)
from zonat_server.optimizers.default.repeats import BORNE_OUT, far_below
from zonat_server.optimizers.domain import Domain

FIRST_WIDTH = 0.5  # in steps
LEAST_REPEATS = 0.12  # the share of centres that run twice, however little noise has been seen
LEVELLING = 4.0  # more runs of the centre for each pair, at the end of a search on a noisy limit
ROWS = 2000
# Squared radii. Rows beyond the first agree on some other quadratic, and would outvote the near ones.
NEAR, OUTSKIRTS, OUT_OF_SIGHT = 12.0, 6.0, 1e6
LOPSIDED = 0.7  # standard errors by which the smoothed optimum may be worse than the model's own
MOSTLY_LOST = 0.75
ASTRAY = 2.0  # standard deviations beyond a fence, from where steps would take too long
STALE = 4.0  # an average that is this many times worse than chance explains has fallen behind
AT_HAND = 0.05  # steps: a lower point so near is the search's own progress, which a wide restart would undo
RESOLUTION = 1e-14  # of floating point, for values and for coordinates


@dataclass(frozen=True)
class Position:
    leaders: Array  # one: the mean, or a running average of the means
    gaussian: Gaussian
    moves: Array  # the mean's last few, newest first
    rows: int = 0  # in the last fit
    noise_share: float = 1.0  # of a typical run's departure from the model
    limited: bool = False  # the mean presses on a limit
    retired: float = 0.0  # useful results that have left the archive, and live on in the average
    since: int = 0  # the first arrival after the last restart
    restarts: int = 0
    visited: int = 0  # the site of the far lower point that it last went to


class GaussianFamily(Family[Position, Quadratic]):
    def __init__(self, domain: Domain, budget: int) -> None:
        self.domain, self.budget, self.chart = domain, budget, (chart := Chart(domain))
        self.size, self.lower, self.upper = chart.size, chart.lower, chart.upper
        self.terms = quadratic.count_terms(self.size)
        self.pairs = max(1, min(round(0.4 * self.size + 0.4), round(budget / 200)))  # in a batch
        self.window = 2 * self.size + 10  # the latest results, which stand for the distribution
        # Rows are cheap when there are few parameters, and needed when there are many.
        self.capacity = max(ROWS, 4 * ROWS // self.size, min(40 * self.size, 2 * ROWS), 4 * self.terms + 30)
        self.look = Look.of(domain, budget)
        self.intake, self.encode, self.decode = self.capacity, chart.encode, chart.decode

    def start(self) -> Position:
        return self.around(self.chart.start, FIRST_WIDTH)

    def local(self, at: Position) -> bool:
        return True

    def due(self, at: Position, spent: int) -> int:
        """A batch; more when a fit has many terms or many rows, as it then costs more and moves less."""
        for_rows = min((at.rows - 3 * self.terms + at.retired) / 18, at.rows / 8)
        return max(2 * self.pairs + 1, min(self.terms // 10, self.budget // 40), int(for_rows))

    def propose(self, at: Position, fit: Fit[Quadratic] | None, rng: np.random.Generator, progress: Progress) -> Draws:
        """Up to two runs of the centre on seeds of their own, then antithetic pairs that each share a seed."""
        centres = 1 + (rng.random() < max(LEAST_REPEATS, 3 * at.noise_share))
        if progress.proposed and rng.random() > self.pairs / 3.75:
            centres = 0
        if at.limited:  # the answer's margin shrinks with the error of the limit's level, which the centre tells best
            centres += rng.poisson(
                LEVELLING * self.pairs * min(at.noise_share, 1) * min(progress.proposed / self.budget, 1) ** 2
            )
        draws = orthogonal_draws(rng, self.pairs, self.size)
        whitened = np.vstack([np.zeros((centres, self.size)), np.hstack([draws, -draws]).reshape(-1, self.size)])
        groups = np.concatenate([np.arange(centres), centres + np.repeat(np.arange(self.pairs), 2)])
        points = self.decode(self.chart.reflected(at.gaussian, whitened))
        return Draws(points, groups, ("centre",) * centres + ("plus", "minus") * self.pairs)

    def in_sight(self, at: Position, points: Array) -> Array:
        whitened = at.gaussian.whiten(self.encode(points))
        return self.decode(at.gaussian.locate(whitened / np.sqrt(np.c_[squared_radii(whitened) / OUTSKIRTS].clip(1))))

    def relocated(self, at: Position, turn: Turn) -> Position | None:
        gaussian, current = at.gaussian, turn.runs.arrivals >= at.since
        runs, lost = turn.runs[current & ~turn.lost], turn.lost[current]
        if not len(runs):
            return None
        ranked, latest = runs.ranked, np.c_[runs.values, runs.limits[..., 0]][-self.window - 1 :]
        best = runs[ranked[:1]]

        # Nearly all runs are lost, but not by chance: go to the best, and narrow until they are on the outskirts.
        wasted = turn.runs[current & turn.lost]
        draws = lost[turn.runs.sites[current] != best.sites[0]][-self.window :]
        if len(draws) >= 6 and draws.mean() >= MOSTLY_LOST and best.sites[0] not in wasted.sites:
            moved = Gaussian(best.points[0], gaussian.factor)
            radius = np.median(squared_radii(moved.whiten(wasted.points[-self.window :])))
            factor = gaussian.factor * np.sqrt(np.clip(radius / OUTSKIRTS, 0.1, 1))
            return replace(at, gaussian=Gaussian(moved.mean, factor), leaders=best.points)

        # Every run breaks a limit by the same amount, so there is no slope to follow back: go to one that kept them.
        excesses, kept = runs.limits[..., 0], (runs.limits[..., 0] <= 0).all(1)
        streak = excesses[-2 * self.window :]
        if kept.any() and ((np.ptp(streak, axis=0) == 0) & (streak[0] > np.abs(excesses.min(0)) / 3)).any():
            inside = runs.points[kept][np.argsort(runs.ordinary[kept], kind="stable")[kept.sum() // 4]]
            if squared_radii(gaussian.whiten(inside[None]))[0] > 1:
                return replace(self.around(inside, FIRST_WIDTH / 2), since=at.since)

        # The look across the space has found far lower ground, and repeats have borne that out.
        if (
            self.look.runs
            and len(lower := far_below(runs)) >= BORNE_OUT
            and (site := runs.sites[lower[0]]) != at.visited
            and np.abs(runs.points[lower[0]] - gaussian.mean).max() > AT_HAND
        ):
            return replace(self.around(runs.points[lower[0]], FIRST_WIDTH / 2), since=at.since, visited=int(site))

        # Nothing more can be seen at this scale: look again more widely. The archive keeps the answer.
        flat = len(latest) > self.window and (np.ptp(latest, axis=0) <= RESOLUTION * np.abs(latest).max(0)).all()
        flat = flat and len(np.unique(runs.sites[-len(latest) :])) > 2  # scouts may all end on one bound
        flat = flat and not ((runs.mostly_equal and runs.gaps.any()) or turn.runs.game)  # a game has its streaks
        too_narrow = np.abs(gaussian.inverse * (np.abs(gaussian.mean) + 1e-3)).max() > 1 / RESOLUTION
        if too_narrow or (flat and turn.runs[~turn.lost].differ):
            fresh = self.around(best.points[0], FIRST_WIDTH * 2.0 ** min(at.restarts + 1, 40))
            return replace(fresh, since=int(turn.runs.arrivals[-1]) + 1, restarts=at.restarts + 1)

        # Imports that hold the best results: settle among those. They may huddle where an earlier search was held back.
        top, quarter = ranked[: min(self.size + 1, len(runs) // 4)], ranked[: len(runs) // 4]
        if turn.imported > self.size + 1 and len(top) and (top >= len(runs) - turn.count).mean() > 0.75:
            mean = np.clip(runs.points[top].mean(0), self.lower, self.upper)
            widths = np.sqrt(((runs.points[quarter] - mean) ** 2).mean(0))
            return replace(self.around(mean, np.maximum(widths, FIRST_WIDTH)), since=at.since)
        return None

    def near(self, at: Position, turn: Turn) -> tuple[Integers, Integers]:
        runs = turn.runs
        radii = quadratic.pair_radii(at.gaussian.whiten(runs.points), runs.seeds)
        radii[runs.arrivals < at.since] = np.inf
        usable = np.sort(radii[~turn.lost & (radii < OUT_OF_SIGHT)])
        if len(usable) < min(self.size + 2, 20):
            return np.empty(0, np.int64), np.empty(0, np.int64)
        near = np.flatnonzero(radii <= max(NEAR, usable[: self.terms][-1]))
        return near, near[~turn.lost[near]][-max(turn.count - turn.imported, self.window) :]

    def fit(self, at: Position, earlier: Quadratic | None, sample: Sample, turn: Turn) -> tuple[Quadratic, Checks]:
        return quadratic.fit(sample, earlier, at.gaussian, at.moves, turn.rng)

    def moved(self, at: Position, fit: Fit[Quadratic], checks: Checks, turn: Turn) -> Position:
        """One step, as long as the new results warrant: equations (8) to (10)."""
        fence = fit.hazard.fence(at.gaussian.mean, turn.runs.points)
        if fence and fence.whitened(at.gaussian)[1] < -ASTRAY:
            return replace(self.around(fence.post, FIRST_WIDTH / 2), since=at.since)
        caution = AT_THE_END * min(1.5 * turn.spent / self.budget, 1)
        move, posterior, rise, _, haze = Lagrangian(fit, self.chart, fence).step(caution)
        gaussian, sample, variances = at.gaussian, replace(checks.sample, typical_rise=rise), posterior.variances
        whitened = gaussian.whiten(sample.points)
        mean = np.clip(gaussian.locate(move.shift), self.lower, self.upper)
        mean = self.encode(self.decode(mean[None]))[0]
        moves = np.vstack([mean - gaussian.mean, at.moves])[: quadratic.MOVES]

        seen = float((1 / (1 + (quadratic.pair_radii(whitened, sample.seeds) / 2) ** 3)).sum())
        balance = max(noise_balance(posterior, sample, seen, fit.likelihood.event_variance), haze**2)
        haste = impatience(seen + at.retired, self.terms, turn.spent, self.budget)
        path = 0.6 * move.shift + 0.4 * gaussian.inverse @ moves[:2][-1]
        rate = min(turn.count / (self.size + 1), 2)
        factor = reshape(gaussian, posterior, move, path, balance, haste, rate).factor

        error = error_variance(variances, 1.0, sample.typical_rise)
        widest = self._widest(mean) if lasting_noise(variances) > 0.3 * error else self._clear_of_bounds(mean)
        if sample.tied and sample.game:
            most = widest_in_a_game(gaussian, checks, turn.count, self.budget, FIRST_WIDTH)
            widest = np.minimum(widest, np.minimum(most, (self.upper - self.lower) / 8))
        leader, retired = self._averaged(at, posterior, move, mean, turn.count)
        retired += int((sample.members < len(turn.runs) - self.capacity).sum())
        at = replace(at, gaussian=Gaussian(mean, factor).limited(widest), leaders=leader[None], moves=moves)
        return replace(
            at,
            rows=len(sample),
            noise_share=float(variances[AT_CENTRE].sum() / error),
            retired=retired,
            limited=haze > 0,
        )

    def answers(self, at: Position, fit: Fit[Quadratic]) -> Array:
        """The search keeps to the limits' edge, where it learns the most, and the answer stands back.

        Away from limits it is the smoothed optimum, which errs less, unless the model sees that to be off centre.
        """
        centre = self.encode(self.decode(smoothed_optimum(fit.posterior, self.lower, self.upper)[None]))
        means, covariance = fit.posterior.joint(np.r_[at.leaders, centre])
        loss, variance = means[1, 0] - means[0, 0], gap_variances(covariance)[1]
        smooth = not (at.retired or at.limited) and fit.hazard.safety(centre)[0] == 1
        best = centre if loss * abs(loss) < LOPSIDED**2 * variance and smooth else at.leaders
        return self.encode(self.decode(Lagrangian(fit, self.chart).standing_back(best[0]))) if fit.limits else best

    def describe(self, at: Position, fit: Fit[Quadratic] | None, runs: Observations) -> Summary:
        """After a restart the distribution is the new search's, so it need not be centred on the recommendation."""
        gaussian = at.gaussian
        spread = np.linalg.norm(self.chart.jacobian(gaussian.mean) @ gaussian.factor, axis=1)
        summary = Summary(self.decode(gaussian.mean[None])[0], spread)
        if not fit:
            return summary
        frame = fit.posterior.frame
        value, gradient, hessian = fit.posterior.surface.at(frame.whiten(gaussian.mean))
        slope, inverse = fit.likelihood.link.slope(np.array(value)) / VALUE_SCALE, np.zeros((self.size, len(spread)))
        inverse[:, self.chart.free] = frame.inverse
        with np.errstate(over="ignore", invalid="ignore"):
            derivatives = gradient @ inverse * slope, inverse.T @ hessian @ inverse * slope
        return replace(summary, gradient=np.nan_to_num(derivatives[0]), hessian=np.nan_to_num(derivatives[1]))

    def _averaged(self, at: Position, posterior: Quadratic, move: Move, mean: Array, count: int) -> tuple[Array, float]:
        """A running average of the means keeps what useful results told once they leave the archive. Also how many."""
        earlier, retired = at.leaders[0], at.retired
        if not retired:
            return mean, 0.0
        lag = at.gaussian.inverse @ (earlier - mean)
        if lag @ move.hessian @ lag * move.hessian.trace() > STALE * (self.size * posterior.gradient_error) ** 2:
            retired *= np.exp(-4 * count / at.rows)
        return earlier + min(1, 2 * count / (retired + 1)) * (mean - earlier), float(retired)

    def around(self, mean: Array, width: Array | float) -> Position:
        factor = np.diag(np.minimum(width, self._widest(mean)))
        if len(self.chart.pivots):  # so that a pivot spreads no more than the others
            jacobian = self.chart.jacobian(mean)
            factor = factor @ np.linalg.inv(np.linalg.cholesky(jacobian.T @ jacobian)).T
        return Position(mean[None], Gaussian(mean, factor), np.empty((0, self.size)))

    def shaped(self, mean: Array, factor: Array) -> Position:
        return Position(mean[None], Gaussian(mean, factor).limited(self._widest(mean)), np.empty((0, self.size)))

    def _widest(self, mean: Array) -> Array:
        return np.minimum(0.3 * (self.upper - self.lower), 10 + 0.3 * np.abs(mean - self.chart.start))

    def _clear_of_bounds(self, mean: Array) -> Array:
        """The widest that seldom nears the one bound of a half-open axis, unless the start is there.

        Such a parameter is often a rate or a capacity, whose cost soars at the bound. A few runs there would swamp
        the fit, so it pays to keep away unless noise calls for the width.
        """
        now, at_start = (np.minimum(point - self.lower, self.upper - point) for point in (mean, self.chart.start))
        wary = np.isinf(self.encode(self.domain.upper - self.domain.lower)) & (at_start >= 1)
        return np.minimum(self._widest(mean), np.where(wary, 0.3 * now + 0.03, np.inf))
