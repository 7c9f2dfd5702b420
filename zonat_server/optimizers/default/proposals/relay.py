"""A few real parameters: Gaussian-process search surveys the space, and hands over to the natural gradient.

If the survey finds ridges between good points and the budget allows, several basins race, and the best goes on.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.base import Progress, Rival, Summary
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.models.kernel import Process
from zonat_server.optimizers.default.models.quadratic import Quadratic
from zonat_server.optimizers.default.noise.sample import Checks, Sample
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations
from zonat_server.optimizers.default.proposals import basins, candidates, gaussian
from zonat_server.optimizers.default.proposals.family import Draws, Family, Turn

SURVEYING = -1
WIDEST = 12  # parameters
# Runs for each parameter, and one more: the survey has up to FEW to itself, and otherwise takes SURVEY.
FEW, SURVEY = 16, 10
FOLLOWING_EXACT = 4  # in the same measure, its runs after imports that have no noise
TIGHT = 40  # runs for each parameter, above which so short a survey gains nothing
AMPLE = 40  # runs, times the square of the number of parameters: enough to look for other basins
FEWEST_TO_RACE = 300  # runs, below which a racer's leg would be too short to judge it by
LONGEST_SURVEY, SURVEY_SHARE = 400, 0.28  # of a landscape with ridges: in runs, and of the budget
DROWNING = 0.3  # the noise at the leader, in units
FARTHEST_SURVEYED = 100.0  # steps from the start, beyond which they no longer give the scale
RACE_SHARE, BASINS = 0.36, 4
NEGLIGIBLE, CLOSE = 0.01, 0.05  # in the survey's units: a gain that it leaves to the racers; a basin's gap to the best


@dataclass(frozen=True)
class Position:
    survey: candidates.Position
    racers: tuple[gaussian.Position, ...] = ()
    estimates: Array = field(default_factory=lambda: np.empty((0, 2)))  # each racer's value, and its standard error
    rugged: bool = False  # the survey has seen a ridge between low points
    unit: float = 0.0  # of the survey's values
    running: int = SURVEYING  # the racer
    waiting: tuple[int, ...] = ()  # those that have yet to run in this heat
    heat: tuple[int, ...] = ()
    until: float = 0.0  # the count of results at which the next one takes over

    @property
    def inner(self) -> candidates.Position | gaussian.Position:
        return self.survey if self.running == SURVEYING else self.racers[self.running]

    @property
    def leaders(self) -> Array:
        return self.inner.leaders

    def with_inner(self, inner: gaussian.Position) -> "Position":
        return replace(self, racers=(*self.racers[: self.running], inner, *self.racers[self.running + 1 :]))


class RelayFamily(Family[Position, Process | Quadratic]):
    def __init__(self, near: gaussian.GaussianFamily) -> None:
        self.domain, self.budget, self.size = near.domain, near.budget, near.size
        self.encode, self.decode, self.capacity, self.intake = near.encode, near.decode, near.capacity, near.intake
        self.enough = max(AMPLE * self.size**2, FEWEST_TO_RACE)
        self.ample = self.budget >= self.enough and not self.domain.limits
        self.wide, self.close = candidates.CandidateFamily(near.domain, near.budget, NEGLIGIBLE * self.ample), near

    def _family(self, at: Position) -> Family:
        return self.wide if at.running == SURVEYING else self.close

    def _own(self, at: Position, fit: Fit | None) -> Fit | None:
        """The last fit is the survey's until a racer has one."""
        return fit if fit and isinstance(fit.posterior, Process) == (at.running == SURVEYING) else None

    def start(self) -> Position:
        if TIGHT * self.size < self.budget < self.enough:
            return replace(self._alone(Position(self.wide.start())), running=0)
        return Position(self.wide.start())

    def _alone(self, at: Position, since: int = 0) -> Position:
        """One racer, from the start."""
        racer = replace(self.close.start(), since=since)
        return replace(at, racers=(racer,), estimates=np.full((1, 2), np.inf), waiting=(0,), heat=(0,))

    def local(self, at: Position) -> bool:
        return at.running != SURVEYING

    def due(self, at: Position, spent: int) -> int:
        return self._family(at).due(at.inner, spent)

    def propose(self, at: Position, fit: Fit | None, rng: np.random.Generator, progress: Progress) -> Draws:
        return self._family(at).propose(at.inner, self._own(at, fit), rng, progress)

    def relocated(self, at: Position, turn: Turn) -> Position | None:
        if not at.racers:
            return None
        if turn.spent < at.until or len(at.heat) == 1 == at.heat.count(at.running):
            inner = self.close.relocated(at.racers[at.running], turn)
            return at.with_inner(inner) if inner else None
        heat = at.heat
        if not (waiting := at.waiting):  # sequential halving
            waiting = heat = tuple(sorted(heat, key=lambda racer: at.estimates[racer].sum())[: max(len(heat) // 2, 1)])
        leg = RACE_SHARE * min(self.budget, 200 * self.size**2) / 2 / len(heat)
        return replace(at, running=waiting[0], waiting=waiting[1:], heat=heat, until=turn.spent + leg)

    def near(self, at: Position, turn: Turn) -> tuple[Integers, Integers]:
        return self._family(at).near(at.inner, turn)

    def fit(
        self, at: Position, earlier: Process | Quadratic | None, sample: Sample, turn: Turn
    ) -> tuple[Process | Quadratic, Checks]:
        return self._family(at).fit(at.inner, earlier, sample, turn)

    def moved(self, at: Position, fit: Fit, checks: Checks, turn: Turn) -> Position:
        inner = self._family(at).moved(at.inner, fit, checks, turn)
        if at.running == SURVEYING:
            return self._surveyed(replace(at, survey=inner), fit, turn)
        (means, variances), estimates = fit.posterior.predict(inner.leaders), at.estimates.copy()
        mean, likelihood = means[0, 0], fit.likelihood
        with np.errstate(over="ignore"):
            estimates[at.running] = likelihood.mean(mean), likelihood.link.slope(mean) * variances[0] ** 0.5
        return replace(at.with_inner(inner), estimates=estimates)

    def _surveyed(self, at: Position, fit: Fit[Process], turn: Turn) -> Position:
        """Name the racers once the survey is over."""
        seen, least = len(turn.runs), SURVEY * (self.size + 1) * (1 + self.ample)
        if seen - turn.spent >= least and not self.ample:
            return self._after_imports(at, fit, turn)
        astray = np.abs(at.leaders[0]).max() > FARTHEST_SURVEYED
        if self.budget > TIGHT * self.size and seen >= least / 1.5 and (astray or _drowned(fit, turn.runs)):
            # The survey's runs cluster where it was misled, so the racer leaves them out.
            return self._alone(at, int(turn.runs.arrivals[-1]) + 1)
        longest = min(LONGEST_SURVEY, SURVEY_SHARE * self.budget)
        if self.budget <= FEW * (self.size + 1) or seen < max(least, longest * at.rugged):
            return at
        bottoms = basins.bottoms(fit, at.leaders[0], BASINS) if self.ample else at.leaders[:1]
        if len(bottoms) > 1 and not at.rugged:
            return replace(at, rugged=True)
        racers = [self.close.around(each, basins.widths(fit, each)) for each in bottoms if at.rugged or not self.ample]
        if self.ample:  # a wide view may see a trend beneath the ridges
            wide = self.close.around(at.leaders[0], gaussian.FIRST_WIDTH)
            # The survey's runs were chosen for their values, so they would hide a rare cost that it has not met.
            racers.append(wide if at.rugged else replace(wide, since=int(turn.runs.arrivals[-1]) + 1))
        heat, estimates = tuple(range(len(racers))), np.full((len(racers), 2), np.inf)
        at = replace(at, racers=tuple(racers), estimates=estimates, unit=fit.likelihood.link.unit)
        return replace(at, waiting=heat, heat=heat)

    def _after_imports(self, at: Position, fit: Fit[Process], turn: Turn) -> Position:
        """They have done most of the survey's work. It only goes where they point, or it would huddle like them."""
        exact, rounds = turn.runs.exact, np.array([turn.spent, self.budget]) / (self.size + 1)
        if rounds[0] < (FOLLOWING_EXACT if exact else 1) or (exact and rounds[1] <= FEW - FOLLOWING_EXACT):
            return at
        width = basins.widths(fit, at.leaders[0]) if exact else gaussian.FIRST_WIDTH
        return replace(self._alone(at), racers=(self.close.around(at.leaders[0], width),))

    def alternatives(self, at: Position) -> tuple[Rival, ...]:
        """The other basins that come close to the running racer's."""
        found, points = [], [at.leaders[0]]
        for racer in np.argsort(at.estimates[:, 0], kind="stable") if at.running != SURVEYING else ():
            (value, error), (best, its_error) = at.estimates[[racer, at.running]] / VALUE_SCALE
            point, doubt = at.racers[racer].leaders[0], float(np.hypot(error, its_error))
            apart = np.linalg.norm(point - points, axis=1).min() > 2 * basins.APART
            if apart and np.isfinite(doubt) and value - best < 2 * doubt + CLOSE * at.unit / VALUE_SCALE:
                found.append(Rival(self.decode(point[None])[0], True, float(value), float(error), doubt))
                points.append(point)
        return tuple(found)

    def answers(self, at: Position, fit: Fit) -> np.ndarray:
        return self._family(at).answers(at.inner, fit) if self._own(at, fit) else at.leaders

    def describe(self, at: Position, fit: Fit | None, runs: Observations) -> Summary:
        return self._family(at).describe(at.inner, self._own(at, fit), runs)


def _drowned(fit: Fit[Process], runs: Observations) -> bool:
    """Whether the noise is too large or too lopsided for single runs to tell basins apart. It takes many, close by."""
    lopsided = fit.likelihood.events.deviation or fit.likelihood.skew.deviation
    return bool(fit.noise > DROWNING or lopsided or runs.mostly_equal)
