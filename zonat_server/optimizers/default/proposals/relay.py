"""A few real parameters: Gaussian-process search and descents by the natural gradient take turns.

With few runs the Gaussian process leads, and hands over to one descent. With many, a descent comes first. Surveys then
look for other basins, for as long as they find some, and a descent in each races the best so far.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.base import Progress, Rival, Summary
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.models.basis import squared_radii
from zonat_server.optimizers.default.models.kernel import Process
from zonat_server.optimizers.default.models.quadratic import Quadratic
from zonat_server.optimizers.default.noise.sample import Checks, Sample
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations
from zonat_server.optimizers.default.proposals import basins, candidates, gaussian
from zonat_server.optimizers.default.proposals.basins import Descent
from zonat_server.optimizers.default.proposals.family import Draws, Family, Turn
from zonat_server.optimizers.default.proposals.survey import SurveyFamily

SURVEYING = -1
WIDEST = 12  # parameters
# Runs for each parameter, and one more: the survey has up to FEW to itself, and otherwise takes SURVEY.
FEW, SURVEY = 16, 10
FOLLOWING_EXACT = 4  # in the same measure, its runs after imports that have no noise
TIGHT = 40  # runs for each parameter, above which so short a survey gains nothing
AMPLE = 40  # runs, times the square of the number of parameters: enough to look for other basins
FEWEST_TO_RACE = 300  # runs, below which a descent's leg would be too short to judge it by
LEG, FIRST_LEGS = 3, 3  # runs for each term of the quadratic; legs before the first survey
LOOK, LONG_LOOK = 20, 200  # runs of a survey for each parameter, and one more: the first, and the later ones
LAST_SURVEY, LAST_LEG = 0.47, 0.65  # shares of the budget
BASINS, REMEMBERED = 3, 8  # new descents after a survey; old ones
CLOSE = 0.05  # in the survey's units: a basin's gap to the best


@dataclass(frozen=True)
class Position:
    survey: candidates.Position
    overview: Fit[Process] | None = None
    descents: tuple[Descent, ...] = ()
    running: int = SURVEYING  # the descent
    until: int = 0  # the count of results at which this leg ends
    surveyed: Integers = field(default_factory=lambda: np.empty(0, np.int64))  # the arrivals that the survey learns from
    rugged: bool = False  # a survey has found another basin

    @property
    def inner(self) -> candidates.Position | gaussian.Position:
        return self.survey if self.running == SURVEYING else self.descents[self.running].position

    @property
    def leaders(self) -> Array:
        return self.inner.leaders

    def with_descent(self, descent: Descent) -> "Position":
        return replace(self, descents=(*self.descents[: self.running], descent, *self.descents[self.running + 1 :]))


class RelayFamily(Family[Position, Process | Quadratic]):
    def __init__(self, close: gaussian.GaussianFamily) -> None:
        self.domain, self.budget, self.size, self.close = close.domain, close.budget, close.size, close
        self.encode, self.decode, self.capacity, self.intake = close.encode, close.decode, close.capacity, close.intake
        self.ample = self.budget >= max(AMPLE * self.size**2, FEWEST_TO_RACE) and not self.domain.limits
        self.first, self.wide = (kind(self.domain, self.budget) for kind in (candidates.CandidateFamily, SurveyFamily))
        self.leg = LEG * close.terms

    def _family(self, at: Position) -> Family:
        return self.close if at.running != SURVEYING else self.wide if at.descents else self.first

    def resumed(self, at: Position) -> Fit | None:
        if at.running == SURVEYING:
            return at.overview
        return at.descents[at.running].fit if at.descents[at.running].carried else None

    def standing(self, at: Position, fit: Fit | None) -> tuple[Position, Fit | None]:
        if at.descents and (fit := at.descents[best := basins.ranked(at.descents)[0]].fit):
            return replace(at, running=best), fit
        return replace(at, running=SURVEYING) if at.overview else at, at.overview

    def start(self) -> Position:
        at = Position(self.first.start())
        return self._alone(at, self.close.start()) if self.budget > TIGHT * self.size else at

    def _alone(self, at: Position, position: gaussian.Position) -> Position:
        return replace(at, descents=(Descent(position, legs=1),), running=0, until=FIRST_LEGS * self.leg)

    def local(self, at: Position) -> bool:
        return at.running != SURVEYING

    def due(self, at: Position, spent: int) -> int:
        return self._family(at).due(at.inner, spent)

    def propose(self, at: Position, fit: Fit | None, rng: np.random.Generator, progress: Progress) -> Draws:
        return self._family(at).propose(at.inner, self.resumed(at), rng, progress)

    def relocated(self, at: Position, turn: Turn) -> Position | None:
        if not at.descents:
            return self._handed_over(at, at.overview, turn) if at.overview else None
        if self.ample and turn.spent >= at.until:
            return self._next_leg(at, turn)
        if at.running == SURVEYING or not (inner := self.close.relocated(at.inner, turn)):
            return None
        descent = at.descents[at.running]
        if not self.ample or inner.restarts <= descent.position.restarts:
            return at.with_descent(replace(descent, position=inner, carried=False))
        descents = *at.with_descent(replace(descent, legs=basins.EXHAUSTED)).descents, Descent(inner, legs=1)
        return replace(at, descents=descents, running=len(at.descents), until=turn.spent + self.leg)

    def _handed_over(self, at: Position, fit: Fit[Process], turn: Turn) -> Position | None:
        """Imports do most of the survey's work. It then only goes where they point, or it would huddle like them."""
        seen, least, exact = len(turn.runs) - turn.count, SURVEY * (self.size + 1), turn.runs.exact
        rounds, width = np.array([turn.spent, self.budget]) / (self.size + 1), basins.widths(fit, at.leaders[0])
        if len(turn.runs) - turn.spent < least:
            over = self.budget > FEW * (self.size + 1) and seen >= least
        elif exact:
            over = rounds[0] >= FOLLOWING_EXACT and rounds[1] > FEW - FOLLOWING_EXACT
        else:
            over, width = rounds[0] >= 1, np.full(self.size, gaussian.FIRST_WIDTH)
        return self._alone(at, self.close.around(at.leaders[0], width)) if over else None

    def _next_leg(self, at: Position, turn: Turn) -> Position:
        if at.running == SURVEYING and at.overview:
            found = basins.bottoms(at.overview, at.leaders[0], BASINS)
            if len(found) > 1 and not at.rugged:
                return replace(at, rugged=True, until=self._survey_end(turn))
            old = [at.descents[each] for each in basins.ranked(at.descents)[:REMEMBERED]]
            new = basins.newcomers(at.overview, found, old)
            new = [Descent(self.close.around(each, basins.widths(at.overview, each))) for each in new]
            at = replace(at, descents=(*old, *new))
        best = basins.ranked(at.descents)[0]
        exhausted, short = at.descents[best].legs >= basins.EXHAUSTED, turn.spent + max(LOOK * (self.size + 1), min(self.budget // 10, 2 * LOOK * (self.size + 1)))
        chosen = basins.contender(at.descents) if exhausted or turn.spent < LAST_LEG * self.budget else None
        if chosen is None and (exhausted or not at.overview or (at.rugged and short < LAST_SURVEY * self.budget)):
            survey = replace(at.survey, leaders=at.descents[best].position.leaders)
            return replace(at, survey=survey, running=SURVEYING, until=max(short, self._survey_end(turn) * at.rugged))
        at = replace(at, running=best if chosen is None else chosen, until=turn.spent + (self.leg if chosen is not None else self.budget))
        return at.with_descent(replace(at.descents[at.running], legs=at.descents[at.running].legs + 1))

    def _survey_end(self, turn: Turn) -> int:
        return int(min(turn.spent + LONG_LOOK * (self.size + 1), LAST_SURVEY * self.budget))

    def near(self, at: Position, turn: Turn) -> tuple[Integers, Integers]:
        if at.running != SURVEYING or not at.descents:
            return self._family(at).near(at.inner, turn)
        rows = np.isin(turn.runs.arrivals, at.surveyed)
        rows[-turn.count :] = True
        return np.flatnonzero(rows), np.flatnonzero(rows & ~turn.lost)

    def fit(
        self, at: Position, earlier: Process | Quadratic | None, sample: Sample, turn: Turn
    ) -> tuple[Process | Quadratic, Checks]:
        return self._family(at).fit(at.inner, earlier, sample, turn)

    def moved(self, at: Position, fit: Fit, checks: Checks, turn: Turn) -> Position:
        inner, new = self._family(at).moved(at.inner, fit, checks, turn), turn.runs[-turn.count :]
        if at.running == SURVEYING:
            surveyed = np.union1d(at.surveyed, new.arrivals)
            return replace(at, survey=inner, overview=fit, surveyed=surveyed)
        # Late results of another leg do not count. A descent's runs huddle, so the survey takes only a few.
        own = squared_radii(inner.gaussian.whiten(new.points)) < gaussian.LEFT_BEHIND
        taken = new.arrivals[own & (new.arrivals % 4 == 0) & (self.ample and at.until - turn.spent <= FIRST_LEGS * self.leg)]
        at = replace(at, until=at.until + int((~own).sum()), surveyed=np.union1d(at.surveyed, taken))
        return at.with_descent(Descent.of(inner, fit, checks.sample, at.descents[at.running].legs))

    def alternatives(self, at: Position) -> tuple[Rival, ...]:
        """The other basins that come close to the best."""
        if not (at.descents and at.overview):
            return ()
        best, *others = (at.descents[each] for each in basins.ranked(at.descents))
        found, points = [], [best.bottom]
        for each in others:
            doubt, apart = np.hypot(each.error, best.error), np.linalg.norm(each.bottom - points, axis=1).min()
            if apart > 2 * basins.APART and each.value - best.value < 2 * doubt + CLOSE * at.overview.likelihood.link.unit:
                figures = np.array([each.value, each.error, doubt]) / VALUE_SCALE
                found.append(Rival(self.decode(each.bottom[None])[0], True, *figures.tolist()))
                points.append(each.bottom)
        return tuple(found)

    def answers(self, at: Position, fit: Fit) -> np.ndarray:
        return self._family(at).answers(at.inner, fit)

    def describe(self, at: Position, fit: Fit | None, runs: Observations) -> Summary:
        return self._family(at).describe(at.inner, fit, runs)
