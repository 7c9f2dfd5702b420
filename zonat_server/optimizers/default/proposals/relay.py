"""A few real parameters: Gaussian-process search and descents by the natural gradient take turns.

With few runs the Gaussian process leads, and hands over to one descent. With many, a descent comes first. A survey then
looks for other basins, and a descent in each races the best so far.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.base import Progress, Rival, Summary
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.look import Look
from zonat_server.optimizers.default.models.kernel import Process
from zonat_server.optimizers.default.models.quadratic import Quadratic
from zonat_server.optimizers.default.noise.sample import Checks, Sample
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations
from zonat_server.optimizers.default.proposals import basins, candidates, gaussian, race
from zonat_server.optimizers.default.proposals.family import Draws, Family, Turn
from zonat_server.optimizers.default.proposals.race import Descent
from zonat_server.optimizers.default.proposals.survey import SurveyFamily
from zonat_server.optimizers.default.proposals.width import ORDINARY_NOISE

SURVEYING = -1
WIDEST = 12  # parameters
# Runs for each parameter, and one more: the Gaussian process has up to FEW to itself, and otherwise takes OPENING.
FEW, OPENING = 16, 20
IMPORTS, FOLLOWING_EXACT = 10, 4  # in the same measure: imports that replace it; its runs after exact ones
LOOK, LONG_LOOK = 20, 200  # and those of a survey: the fewest, and once it has seen a ridge
OPENING_SHARE, LONGEST_OPENING = 0.65, 120  # of the budget; runs
COARSE, FEWEST_COARSE = 10, 60  # its runs without fine terms, for each parameter and in all
TIGHT = 40  # runs for each parameter, above which an opening gains nothing
AMPLE = 40  # runs, times the square of the number of parameters: enough to look for other basins
FEWEST_TO_RACE = 300  # runs, below which a leg would be too short to judge a descent by
HEAT, STRETCH = 3, 9  # runs of a leg for each term of the quadratic: in a race, and alone
LAST_SURVEY, LAST_HEAT = 0.47, 0.65  # shares of the budget
BASINS, REMEMBERED = 3, 8  # new descents after a survey; old ones
THINNING = 4  # a descent's runs huddle, so the survey takes one in so many of its first leg


@dataclass(frozen=True)
class Position:
    survey: candidates.Position
    overview: Fit[Process] | None = None  # while surveys go on
    unit: float = 0.0  # the last survey's; 0 before the first, which the opening is not
    surveyed: Integers = field(default_factory=lambda: np.empty(0, np.int64))  # the arrivals that it learns from
    descents: tuple[Descent, ...] = ()
    running: int = SURVEYING  # the descent
    until: int = 0  # the count of results at which the leg ends
    rugged: bool = False  # a survey has seen a ridge between low points
    drowned: bool = False  # by luck, rare costs or patchy failures: a few runs cannot tell basins apart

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
        self.look = close.look = Look() if self.ample else close.look  # surveys look for longer
        self.opening = candidates.CandidateFamily(self.domain, self.budget)
        if self.budget > FEW * (self.size + 1):  # the fine terms blur the model at first, and pay only in time
            self.opening.prior = replace(self.opening.prior, coarse=max(COARSE * (self.size + 1), FEWEST_COARSE))
        self.wide = SurveyFamily(self.domain, self.budget)

    def _family(self, at: Position) -> Family:
        return self.close if at.running != SURVEYING else self.wide if at.descents else self.opening

    def start(self) -> Position:
        at = Position(self.opening.start())
        return at if self.budget < max(TIGHT * self.size, FEWEST_TO_RACE) else self._alone(at, self.close.start())

    def _alone(self, at: Position, position: gaussian.Position) -> Position:
        return replace(at, descents=(Descent(position, legs=1),), running=0, until=STRETCH * self.close.terms)

    def local(self, at: Position) -> bool:
        return at.running != SURVEYING

    def due(self, at: Position, spent: int) -> int:
        return self._family(at).due(at.inner, spent)

    def propose(self, at: Position, fit: Fit | None, rng: np.random.Generator, progress: Progress) -> Draws:
        return self._family(at).propose(at.inner, self.resumed(at), rng, progress)

    def in_sight(self, at: Position, points: Array) -> Array:
        return self._family(at).in_sight(at.inner, points)

    def resumed(self, at: Position) -> Fit | None:
        if at.running == SURVEYING:
            return at.overview
        return at.descents[at.running].fit if at.descents[at.running].carried else None

    def standing(self, at: Position, fit: Fit | None) -> tuple[Position, Fit | None]:
        if at.descents and (fit := at.descents[best := race.ranked(at.descents)[0]].fit):
            return replace(at, running=best), fit
        return replace(at, running=SURVEYING) if at.overview else at, at.overview

    def relocated(self, at: Position, turn: Turn) -> Position | None:
        if not at.descents:
            return self._handed_over(at, at.overview, turn) if at.overview else None
        surveying = at.running == SURVEYING
        racing = (self.ample or surveying or at.unit) and not at.drowned  # the budget may have been lowered
        if at.drowned and at.unit:
            return self._alone(Position(at.survey, drowned=True), at.descents[race.ranked(at.descents)[0]].position)
        late = turn.spent > LAST_HEAT * self.budget and not any(each.exhausted for each in at.descents)
        if racing and (turn.spent >= at.until or (surveying and late)):
            return self._next_leg(at, turn.spent)
        descent = at.descents[at.running]
        if surveying or not (inner := self.close.relocated(descent.position, turn)):
            return None
        if not racing or inner.restarts <= descent.position.restarts:
            return at.with_descent(replace(descent, position=inner, carried=False))
        descents = *at.with_descent(replace(descent, legs=race.EXHAUSTED)).descents, Descent(inner)
        return self._leg(replace(at, descents=descents), len(at.descents), turn.spent, STRETCH)

    def _handed_over(self, at: Position, fit: Fit[Process], turn: Turn) -> Position | None:
        """Imports do most of the opening's work. It then only goes where they point, or it would huddle like them."""
        spent, budget = np.array([turn.spent, self.budget]) / (self.size + 1)
        if not (imported := len(turn.runs) - turn.spent >= IMPORTS * (self.size + 1)):
            length = min(OPENING * (self.size + 1), OPENING_SHARE * self.budget, LONGEST_OPENING)
            over = budget > FEW and len(turn.runs) - turn.count >= length
        elif turn.runs.exact:
            over = spent >= FOLLOWING_EXACT and budget > FEW - FOLLOWING_EXACT
        else:
            over = spent >= 1
        if not over:
            return None
        if imported and not turn.runs.exact:
            return self._alone(at, self.close.around(at.leaders[0], gaussian.FIRST_WIDTH))
        assert at.survey.near
        return self._alone(at, self._entering(fit, at.leaders[0], at.survey.near.shape))

    def _entering(self, fit: Fit[Process], bottom: Array, shape: Array) -> gaussian.Position:
        return self.close.shaped(bottom, basins.first_factor(fit, bottom, shape))

    def _next_leg(self, at: Position, spent: int) -> Position:
        look = int(np.clip(self.budget / 10, LOOK * (self.size + 1), 2 * LOOK * (self.size + 1)))
        long_end = int(min(spent + LONG_LOOK * (self.size + 1), LAST_SURVEY * self.budget))
        if at.running == SURVEYING and at.overview:
            bottoms = basins.bottoms(at.overview, at.leaders[0], BASINS)
            if len(bottoms) > 1 and not at.rugged and spent < long_end:
                return replace(at, rugged=True, until=long_end)
            old = tuple(at.descents[each] for each in race.ranked(at.descents)[:REMEMBERED])
            new = [
                Descent(self._entering(at.overview, point, np.eye(self.size)), None, value, error)
                for point, value, error in race.entrants(at.overview, bottoms, old)
            ]
            at = replace(at, descents=(*old, *new))

        best = at.descents[first := race.ranked(at.descents)[0]]
        exhausted, rival = best.exhausted, race.contender(at.descents)
        if rival is not None and (exhausted or spent < LAST_HEAT * self.budget):
            return self._leg(at, rival, spent, HEAT)
        travelling = np.linalg.norm(best.position.moves[:2].sum(0)) > self.size**0.5 and not at.unit
        unexplored = not at.unit and not travelling and spent + look < LAST_HEAT * self.budget
        if exhausted or unexplored:
            survey = replace(at.survey, leaders=best.position.leaders)
            return replace(at, survey=survey, running=SURVEYING, until=max(spent + look, long_end * at.rugged))
        return self._leg(replace(at, overview=None) if best.legs else at, first, spent, HEAT if travelling else STRETCH)

    def _leg(self, at: Position, running: int, spent: int, length: int) -> Position:
        at, descent = replace(at, running=running, until=spent + length * self.close.terms), at.descents[running]
        return at.with_descent(replace(descent, legs=descent.legs + 1))

    def near(self, at: Position, turn: Turn) -> tuple[Integers, Integers]:
        if self._family(at) is not self.wide:
            return self._family(at).near(at.inner, turn)
        rows = np.isin(turn.runs.arrivals, at.surveyed)
        rows[-turn.count :] = True
        return np.flatnonzero(rows), np.flatnonzero(rows & ~turn.lost)

    def fit(
        self, at: Position, earlier: Process | Quadratic | None, sample: Sample, turn: Turn
    ) -> tuple[Process | Quadratic, Checks]:
        return self._family(at).fit(at.inner, earlier, sample, turn)

    def moved(self, at: Position, fit: Fit, checks: Checks, turn: Turn) -> Position:
        inner, taken = self._family(at).moved(at.inner, fit, checks, turn), turn.runs.arrivals[-turn.count :]
        if at.running == SURVEYING:
            at = replace(at, survey=inner, overview=fit, unit=fit.likelihood.link.unit * bool(at.descents))
        else:
            at = at.with_descent(descent := at.descents[at.running].moved(inner, fit, checks.sample))
            taken = taken[(taken % THINNING == 0) & (descent.legs == 1 and turn.spent <= at.until)]
        swamped = fit.likelihood.event_variance > ORDINARY_NOISE or checks.sample.game or fit.hazard.patchy
        at = replace(at, drowned=at.drowned or bool((self.ample or at.unit) and swamped))
        return replace(at, surveyed=np.union1d(at.surveyed, taken)[-self.capacity :])

    def alternatives(self, at: Position) -> tuple[Rival, ...]:
        found = race.close_seconds(at.descents, at.unit) if at.descents else []
        return tuple(
            Rival(
                self.decode(each.bottom[None])[0],
                True,
                each.value / VALUE_SCALE,
                each.error / VALUE_SCALE,
                doubt / VALUE_SCALE,
            )
            for each, doubt in found
        )

    def answers(self, at: Position, fit: Fit) -> np.ndarray:
        return self._family(at).answers(at.inner, fit)

    def describe(self, at: Position, fit: Fit | None, runs: Observations) -> Summary:
        return self._family(at).describe(at.inner, fit, runs)
