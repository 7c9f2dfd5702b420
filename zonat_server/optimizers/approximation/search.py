"""theta <- theta - a_k H_k^-1 g_k (Zhu, equations 2 and 3), without waiting for stragglers.

An iteration is an update that completes at least one group. It uses whichever groups are complete, however old.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from zonat_server.arrays import Array
from zonat_server.estimators.stein import Queries
from zonat_server.optimizers.approximation.curvature import Curvature, positive_inverse, regress, smooth
from zonat_server.optimizers.approximation.design import Design
from zonat_server.optimizers.approximation.gains import Calibration, Gains, recency
from zonat_server.optimizers.approximation.groups import Groups, Waiting, collect, write_memos
from zonat_server.optimizers.approximation.settings import FirstOrderSettings, NewtonSettings
from zonat_server.optimizers.base import Batch, Progress, Recommendation, Results, Summary, UnsuitableError, draw_seeds
from zonat_server.optimizers.domain import Domain
from zonat_server.optimizers.projection import project

QUERIES_AN_ITERATION = 12  # as in Zhu's experiments
LARGEST_BATCH = 5_000_000  # queries times parameters


@dataclass(frozen=True)
class Iterate:
    point: Array
    average: Array
    anchor: Array  # the last iterate that was measured and not blocked
    waiting: Waiting
    curvature: Curvature | None
    calibration: Calibration
    gradient: Array | None = None  # smoothed, for reporting
    anchor_level: float = np.nan  # the value measured at the anchor
    level: float = np.nan  # the same, smoothed
    iteration: int = 0


@dataclass(frozen=True)
class Approximation:
    design: Design
    settings: FirstOrderSettings
    domain: Domain
    budget: int

    def __post_init__(self) -> None:
        most = max(1, LARGEST_BATCH // (len(self.design.roles) * self.domain.size))
        if (self.settings.estimates or 1) > most:
            raise UnsuitableError(f"option 'estimates' can be at most {most} with {self.domain.size} parameters")

    @cached_property
    def estimates(self) -> int:
        return self.settings.estimates or max(1, QUERIES_AN_ITERATION // len(self.design.roles))

    @cached_property
    def gains(self) -> Gains:
        iterations = self.budget / (self.estimates * len(self.design.roles))
        return Gains(self.settings, self.design, self.domain, iterations)

    @cached_property
    def units(self) -> Array:
        """A range under four steps is measured in its own quarters, or its noisy gradient would drown the rest."""
        quarters = np.clip((self.domain.upper - self.domain.lower) / 4, 1e-15, 1)
        return quarters if self.settings.calibrating else np.ones(self.domain.size)

    def start(self) -> Iterate:
        curvature, start = None, self.domain.start
        if isinstance(self.settings, NewtonSettings):
            # The published H_0 = I has the objective's units in it.
            curvature = Curvature(np.eye(self.domain.size) * (not self.settings.calibrating))
        return Iterate(start, start, start, Waiting.none(self.domain.size), curvature, Calibration())

    def propose(self, state: Iterate, rng: np.random.Generator, progress: Progress) -> Batch:
        offsets = self.design.draw(rng, self.estimates, self.domain.size)
        widths = self.gains.widths(state.calibration, state.iteration, state.point, self.units)
        points = self.domain.snap(state.point + widths * offsets.reshape(-1, self.domain.size))
        groups = np.repeat(np.arange(self.estimates), len(self.design.roles))
        memos = write_memos(state.iteration, state.point, widths, offsets)
        return Batch(points, draw_seeds(rng, self.estimates)[groups], groups, self.design.roles * self.estimates, memos)

    def due(self, state: Iterate) -> int:
        return self.estimates * len(self.design.roles)

    def update(self, state: Iterate, results: Results, rng: np.random.Generator) -> Iterate:
        closed, waiting = collect(state.waiting, results, len(self.design.roles))
        state = replace(state, waiting=waiting)
        if not len(closed):
            return state
        ran = np.isfinite(closed.queries.values).mean(axis=1)
        usable = ran == 1 if self.design.random else ran > 0.6
        state = replace(state, calibration=self.gains.after_failures(state.calibration, usable))
        if usable.any():
            with np.errstate(all="ignore"):
                return self._iterate(state, closed.select(usable))
        if ran.mean() < 0.5:  # the iterate itself seems to be where runs fail
            return replace(state, point=(state.point + state.anchor) / 2)
        return state

    def _iterate(self, state: Iterate, groups: Groups) -> Iterate:
        settings, k, values = self.settings, state.iteration, groups.queries.values
        level = float(np.nanmean(values[:, -1] if self._centred and np.isfinite(values[:, -1]).all() else values))
        recent = recency(k)
        # (7a) and (7c) carry the objective's level into their variance. An earlier level takes it out without bias.
        baseline = 0.0 if not settings.calibrating else state.anchor_level if np.isfinite(state.anchor_level) else level
        queries = Queries(groups.queries.offsets, groups.queries.widths / self.units, values - baseline)
        gradient, hessian = self.design.estimate(queries)
        curvature, inverse = self._curvature(state, queries, hessian)
        direction = gradient if inverse is None else inverse @ gradient

        lag = max(0.0, k - groups.iterations.mean())
        calibration = self.gains.observe(state.calibration, k, groups, direction, state.point)
        undamped = None if inverse is None or curvature is None else (inverse * curvature.hessian).sum() / len(inverse)
        step = self.gains.step(calibration, k, lag, len(groups), undamped) * direction * self.units
        step *= min(1, len(groups) / self.estimates)
        if not np.isfinite(step).all() or np.linalg.norm(step) > (settings.max_step or np.inf):
            step = np.zeros_like(step)
        metric = None if inverse is None else inverse * np.outer(self.units, self.units)
        point, anchor, anchor_level = project(state.point - step, metric, self.domain), groups.origins[-1], level
        if settings.blocking is not None and level > state.anchor_level + settings.blocking:
            # The anchor is measured afresh, or one lucky value there would block every later step.
            point, anchor, anchor_level = state.anchor, state.anchor, np.nan

        averaging = settings.calibrating if settings.averaging is None else settings.averaging
        return Iterate(
            point=point,
            average=self.domain.snap(state.average + recent * (point - state.average)) if averaging else point,
            anchor=anchor,
            waiting=state.waiting,
            curvature=curvature,
            calibration=calibration,
            gradient=gradient if state.gradient is None else state.gradient + recent * (gradient - state.gradient),
            anchor_level=anchor_level,
            level=state.level + recent * (level - state.level) if k else level,
            iteration=k + 1,
        )

    def _curvature(
        self, state: Iterate, queries: Queries, estimate: Array | None
    ) -> tuple[Curvature | None, Array | None]:
        if state.curvature is None or estimate is None or not isinstance(self.settings, NewtonSettings):
            return None, None
        w = self.settings.w or (3.0 if self.settings.calibrating else 1.0)
        weight = min(1.0, w / (state.iteration + 1) ** self.settings.w_decay)
        if self.design.regressed:
            curvature = regress(state.curvature, queries, weight)
        else:
            curvature = smooth(state.curvature, estimate, weight, len(queries.values))
        return curvature, positive_inverse(curvature, self.settings)

    @property
    def _centred(self) -> bool:
        return self.design.roles[-1] == "centre"

    def recommend(self, state: Iterate) -> Recommendation:
        return Recommendation(state.average, state.level if self._centred else np.nan, np.nan)

    def describe(self, state: Iterate) -> Summary:
        widths = self.gains.widths(state.calibration, state.iteration, state.point, self.units)
        if state.gradient is None:
            return Summary(state.average, widths)
        hessian = state.curvature.hessian / np.outer(self.units, self.units) if state.curvature else None
        return Summary(state.average, widths, state.gradient / self.units, hessian)
