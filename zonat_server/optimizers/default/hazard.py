"""Where runs are lost, and which losses their place accounts for.

Most failures are the setting's doing. So they are taken to be, until one point has both failed and run. From then on
the place is blamed only as far as the evidence goes, and repeats tell whether it is a wall or lets some runs through.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from zonat_server.arrays import Array, Integers, Mask
from zonat_server.families.gaussian import Gaussian
from zonat_server.optimizers.default.cliffs import by_chance
from zonat_server.optimizers.default.noise.trend import CONSTANT, Trend, savings
from zonat_server.optimizers.default.observations import Observations

EVIDENCE, PROOF = 1.5, 8.0  # log odds: below the first failures count as random, and up to the second they may be
FOR_THE_PLACE = 1.0  # log odds against the time: leaving a place soon shows which is to blame
WALL, SETTLED = 1.0, 3.0  # log odds of a wall: enough to act on, and to stop testing
SHEER, FOR_A_WALL = 0.6, 3.0  # a hazard, and the prior log odds where it is reached
MOST_TRIES = 16  # of one point
SLIGHT, TOLERATED, HOPELESS = 0.07, 0.1, 0.75  # hazards
RAREST = 1e-3  # chance of a failure, once chance has been seen to decide one
SAFEST = 8  # runs: a share of all would move with a search that lingers where runs fail
NUDGE = 0.25  # of the runs' spread, for the slope of a hazard that may rise in one step


class Fence(NamedTuple):
    """A plane that the mean of a Gaussian stays behind. A price on failures would shrink with its width."""

    post: Array  # a point on it
    normal: Array  # towards the failures

    def whitened(self, gaussian: Gaussian) -> tuple[Array, float]:
        """Its unit normal, and how far the mean is behind it."""
        normal = self.normal @ gaussian.factor
        normal /= np.linalg.norm(normal)
        return normal, float(normal @ gaussian.whiten(self.post))


@dataclass(frozen=True)
class Hazard:
    """The chance that a run is lost, over and above that at the safest points."""

    rarer: Trend = CONSTANT  # of the rarer outcome
    sign: float = 1.0
    least: float = 0.0  # variation
    chance: float = 0.0  # of a loss at the safest points
    typical: float = 0.0  # its mean where runs were lost, if chance decides
    wall: float = np.inf  # log odds that each point either always fails, or no more often than the safest

    @classmethod
    def of(cls, runs: Observations, lost: Mask, near: Integers) -> "Hazard":
        """Deep in a place where runs often fail, only those from elsewhere show that the place is to blame."""
        repeatable = not by_chance(runs.sites, lost)
        views = [near] if repeatable or len(near) == len(runs) else [near, np.arange(len(runs))]
        hazards = (cls._among(runs[rows], lost[rows], repeatable) for rows in views)
        hazard = max(hazards, key=lambda hazard: hazard.rarer.evidence)
        if hazard.patchy:  # a search moves on, so a bad spell of the farm looks like a bad place
            spell = Trend.of(times := runs.arrivals[:, None].astype(float), lost.astype(float), rare=True)
            calm = spell.variation(times) <= 0
            if spell.evidence > hazard.rarer.evidence + FOR_THE_PLACE and not lost[calm].all():
                return cls._among(runs[calm], lost[calm], False)
        return hazard

    @classmethod
    def _among(cls, runs: Observations, lost: Mask, repeatable: bool) -> "Hazard":
        points, sign = runs.points, 1.0 if lost.mean() <= 0.5 else -1.0
        saving = None if repeatable or sign < 0 or not lost.any() else savings(points[~lost], runs.ordinary[~lost])
        trend = Trend.of(points, (lost if sign > 0 else ~lost).astype(float), saving=saving)
        if trend.evidence < EVIDENCE and not repeatable:
            return cls(chance=max(float(lost.mean()), RAREST), wall=-np.inf)
        least = float(np.quantile(sign * trend.variation(points[~lost]), min(0.25, SAFEST / (~lost).sum())))
        if repeatable:
            return cls(trend, sign, least)
        typical = sign * float(trend.variation(points[lost]).mean()) - least
        hazard = cls(trend, sign, least, float(np.clip(lost.mean() + least, RAREST, 1)), typical)
        return replace(hazard, wall=_evidence_of_a_wall(hazard.at(points), runs.sites, lost))

    def at(self, points: np.ndarray) -> Array:
        return np.clip(self.sign * self.rarer.variation(points) - self.least, 0, 1)

    def exposed(self, points: np.ndarray) -> Mask:
        """Whether each is in a scenario that has lost a run."""
        return np.zeros(len(points), bool)

    @property
    def repeatable(self) -> bool:
        """Whether a point that has run is as safe as any."""
        return self.wall > WALL

    @property
    def walled(self) -> bool:
        """Whether some places always fail."""
        return bool(self.repeatable and self.rarer.evidence > 0)

    @property
    def patchy(self) -> bool:
        """Whether runs fail by chance, and more often in some places."""
        return bool(not self.repeatable and self.rarer.evidence >= EVIDENCE)

    @property
    def tolerated(self) -> float:
        """Where chance decides, no success proves a point safe. So a sure and high trend tightens the margin."""
        tightening = min(self.rarer.evidence / EVIDENCE, self.typical / SLIGHT) if self.patchy else 1
        return (TOLERATED + self.chance) / np.clip(tightening, 1, 3)

    def safety(self, points: np.ndarray) -> Array:
        """1 where runs fail hardly more often than at the safest points, falling towards 0 where failures cluster."""
        return np.exp(-(np.clip(self.at(points) / self.tolerated - 1, 0, 5) ** 2))

    def doubted(self, runs: Observations) -> Integers:
        """At most one run to make again: in turn, the lowest that is ruled out and the first that is safe.

        The search itself keeps to the hazard's edge, where runs tell the least about it.
        """
        ran, unproven = np.flatnonzero(~runs.failed), self.rarer.evidence < PROOF
        if not ((self.patchy and unproven) or abs(self.wall) < SETTLED):
            return ran[:0]
        lowest, safe = runs.ranked[:1], ran[self.at(runs.points[ran]) <= self.tolerated / 2]
        ends = np.r_[lowest[self.safety(runs.points[lowest]) < 1], safe[:unproven]]
        tries = (runs.sites[ends, None] == runs.sites).sum(1)
        return ends[np.argsort(tries, kind="stable")[: int((tries < MOST_TRIES).any())]]

    def fence(self, point: Array, ran: Array) -> Fence | None:
        """Where the hazard passes what is tolerated, between the nearest points on either side."""
        if not self.patchy:
            return None
        spread = ran.std(0) + 1e-100
        nearest = np.r_[point[None], ran[np.argsort((((ran - point) / spread) ** 2).sum(1), kind="stable")]]
        safe = self.safety(nearest) == 1
        way = np.linspace(nearest[safe.argmax()], nearest[safe.argmin()], 64)
        post, nudges = way[(self.safety(way) == 1).argmin() - 1], np.diag(NUDGE * spread)
        normal = (self.at(post + nudges) - self.at(post - nudges)) / spread
        return Fence(post, normal) if safe.any() and not safe.all() and normal.any() else None

    def blamed(self, runs: Observations, lost: Integers, everywhere: bool) -> Integers:
        """Of lost runs, those that are likelier due to their place than to chance. A penalty always is.

        A search that passes over hopeless places needs none there. They would hem in the runs so far on all sides, also
        on those where nothing fails.
        """
        hazards = self.at(runs.points[lost])
        return lost[((hazards >= self.chance) | ~runs.failed[lost]) & (everywhere | (hazards < HOPELESS))]


def _evidence_of_a_wall(hazards: Array, sites: Integers, lost: Mask) -> float:
    """Equation (6a). A point that has run once is as likely either way."""
    safe = hazards < TOLERATED / 2
    chance = (lost[safe].sum() + 0.5) / (safe.sum() + 1)
    _, firsts, places, runs = np.unique(sites, return_index=True, return_inverse=True, return_counts=True)
    losses, walled = np.bincount(places, lost), np.clip(hazards[firsts] / (1 - chance), 0.01, 0.95)

    def log_chance(rate: Array | float) -> Array:
        return losses * np.log(rate) + (runs - losses) * np.log1p(-rate)

    sharp = np.logaddexp(np.log1p(-walled) + log_chance(chance), np.where(losses == runs, np.log(walled), -np.inf))
    prior = FOR_A_WALL * (hazards[lost].max() > SHEER)
    return float(prior + (sharp - log_chance(chance + (1 - chance) * walled)).sum())
