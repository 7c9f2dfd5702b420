"""Runs that find out where lopsided events strike, which the model's sharp rows do not tell."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zonat_server.arrays import Array, empty
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.observations import Observations
from zonat_server.optimizers.default.proposals.family import Family
from zonat_server.optimizers.random_search import scatter

MOST_SCOUTING, ENOUGH_EVENTS = 0.9, 20  # a share of the runs; a count
FAINT, KNOWN, DECISIVE = 0.7, 3.0, 5.0  # log odds of a trend
OVERSHOOT = 2.2  # the farthest scout, as a multiple of the way to a blind point
CHOICE, TRIES = 3, 12  # candidates for each scout: in the open, and at the edge
AT_THE_EDGE = 0.4  # the share of batches
LURES, LATEST = 16, 32  # runs: the lowest, and those that scouts at the edge set out from
BINDING = 3.0  # standard errors
DARING = 0.1, 0.5  # of a lure's toll


@dataclass(frozen=True)
class Scouts:
    family: Family
    position: Any
    fit: Fit
    runs: Observations
    rng: np.random.Generator

    @classmethod
    def of(cls, family: Family, position: Any, fit: Fit, runs: Observations, rng: np.random.Generator) -> "Scouts":
        """For the channel whose events weigh the most: the goal, or a limit that may bind."""
        stakes = np.array([each.likelihood.event_variance for each in (fit, *fit.limits)])
        if stakes[1:].any():
            (excesses,), (errors,) = fit.margins(position.leaders[:1])
            stakes[1:] *= excesses + BINDING * errors > 0
        return cls(family, position, fit.channels[at := int(stakes.argmax())], runs.channel(at), rng)

    def sent(self, count: int, chance: float) -> Array:
        """A batch, or none, as a uniform `chance` falls."""
        if chance < self._share():
            return self._in_the_open(count)
        events = self.fit.likelihood.events  # many show the trend's shape, and scouts would only narrow the runs' range
        unplaced = events.up.evidence > KNOWN and events.count < 2 * ENOUGH_EVENTS
        return self._at_the_edge(count) if unplaced and chance > 1 - AT_THE_EDGE else empty()

    def _share(self) -> float:
        """Of the batches that go into the open."""
        events, noise = self.fit.likelihood.events, self.fit.likelihood.link.unit * np.hypot(self.fit.noise, 0.1)
        if not events.deviation or max(events.up.evidence, events.down.evidence) > DECISIVE:
            return 0.0
        stake = float(events.deviation / np.hypot(events.deviation, 2 * noise)) ** 2
        # Once a few events show a trend, it takes further ones to place it, and those strike near the leader.
        shown = 1 + 1.5 * max(events.up.evidence - FAINT, 0) * (events.count < ENOUGH_EVENTS / 2)
        return MOST_SCOUTING * stake / (1 + (events.count / ENOUGH_EVENTS) ** 2) / shown

    def _in_the_open(self, count: int) -> Array:
        """On the way from the leader to blind points, where the rate of events matters, or beyond, where a trend shows.

        Of a few, the one that seems safest: while a trend is in doubt, its safe side has the fewest runs.
        """
        blind = scatter(self.family.domain, CHOICE * count, self.rng)
        points, costs = self._on_the_way(self.family.decode(self.position.leaders[:1]), blind, OVERSHOOT)
        return points[CHOICE * np.arange(count) + costs.reshape(count, CHOICE).argmin(1)]

    def _at_the_edge(self, count: int) -> Array:
        """Part of the way to lures, if there are any: runs that only the trend rules out.

        Around the leader, events are too rare to tell whether the risk is gradual or begins close to the lures.
        """
        fit, events, leader = self.fit, self.fit.likelihood.events, self.position.leaders[:1]
        runs = self.runs[~self.runs.failed]
        lures = runs[self.rng.choice(np.argsort(runs.expected, kind="stable")[:LURES], count)]
        gains = fit.likelihood.ordinary(fit.posterior.predict(leader)[0][:, 0], leader)[0] - lures.expected
        tolls = events.variation(lures.points) - (cost := events.variation(leader))
        if not fit.noise * fit.likelihood.link.unit <= np.median(gains) <= np.median(tolls):
            return empty()
        starts, ends = self.rng.choice(runs.points[-LATEST:], count * TRIES), lures.points.repeat(TRIES, 0)
        points, costs = self._on_the_way(self.family.decode(starts), self.family.decode(ends), 1)
        wanted = cost + tolls * self.rng.uniform(*DARING, count)
        return points[TRIES * np.arange(count) + np.abs(costs.reshape(count, TRIES) - wanted[:, None]).argmin(1)]

    def _on_the_way(self, starts: Array, ends: Array, farthest: float) -> tuple[Array, Array]:
        """A random point towards each end, and what events cost there."""
        domain, ways = self.family.domain, self.rng.uniform(0, farthest, (len(ends), 1))
        shares = np.where(domain.unordered, self.rng.random(ends.shape) < ways, ways)
        points = self.family.in_sight(self.position, domain.snap(starts + shares * (ends - starts)))
        return points, self.fit.likelihood.events.variation(self.family.encode(points))
