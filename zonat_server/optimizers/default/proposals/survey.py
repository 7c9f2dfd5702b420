"""Gaussian-process search for other basins. It leaves small gains to the descents."""

from dataclasses import replace

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.base import Progress
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.models.kernel import FIRM, Process
from zonat_server.optimizers.default.proposals.basins import dips
from zonat_server.optimizers.default.proposals.candidates import CandidateFamily, Position
from zonat_server.optimizers.default.proposals.design import expected_gain
from zonat_server.optimizers.default.proposals.family import Draws
from zonat_server.optimizers.domain import Domain
from zonat_server.optimizers.random_search import scatter

DRAWN, KEPT = 250, 100  # candidates of each kind; of all kinds
SHORTEST = 0.05  # steps, of a hop
OPTIMISM = 0.7, 6.0
FOLLOWING, BLIND = 0.4, 0.2  # shares of the runs: those that follow dips, and those that go anywhere
RESOLVED = 0.15  # steps in each parameter, to a dip's neighbours
TRIES = 24  # candidates for each step down a dip


class SurveyFamily(CandidateFamily):
    negligible, most_bonus = 0.03, 1.0

    def __init__(self, domain: Domain, budget: int) -> None:
        super().__init__(domain, budget)
        self.prior, self.rounds, self.window = replace(FIRM, coarse=50), 1, 400

    def optimism(self, progress: Progress, rng: np.random.Generator) -> float:
        return float(np.exp(rng.uniform(*np.log(OPTIMISM))))

    def due(self, at: Position, spent: int) -> int:
        return max(3 * self.domain.size, min(spent // 36, 30))

    def propose(self, at: Position, fit: Fit[Process] | None, rng: np.random.Generator, progress: Progress) -> Draws:
        if not fit:
            return Draws.of(scatter(self.domain, self.due(at, 0), rng))
        count = self.due(at, progress.proposed - progress.running)
        following = self._following(fit, round(FOLLOWING * count), progress.unseen_points(), rng)
        blind = scatter(self.domain, round(BLIND * count), rng)
        others = np.r_[following, blind[fit.hazard.safety(blind) > 0.5]]
        return Draws.of(np.r_[self.picks(at, fit, rng, progress, count - len(others)), others])

    def _following(self, fit: Fit[Process], count: int, pending: Array, rng: np.random.Generator) -> Array:
        """A step down each of the lowest dips that few runs surround.

        The model takes a shallow dip for no more than that, but it may be the rim of a deep and narrow basin.
        """
        model, size = fit.posterior, self.domain.size
        points, reaches = dips(model, pending)
        rows = np.repeat(np.flatnonzero(reaches > RESOLVED), 2)[:count]
        if not len(rows):
            return points[:0]
        moves = rng.uniform(0.2, 0.8, (len(rows), TRIES, 1)) * rng.normal(size=(len(rows), TRIES, size))
        tries = self.domain.snap((points[rows, None] + reaches[rows, None, None] * moves).reshape(-1, size))
        means, variances = model.predict(tries)
        scores = (means[:, 0] - np.sqrt(variances) - np.log(fit.hazard.safety(tries))).reshape(-1, TRIES)
        return tries[TRIES * np.arange(len(rows)) + scores.argmin(1)]

    def pool(self, at: Position, fit: Fit[Process], rng: np.random.Generator, haste: float = 1.0) -> Array:
        """Anywhere; the leader with one parameter drawn afresh; and hops of all lengths from the lower points."""
        size, rows, model = self.domain.size, np.arange(DRAWN), fit.posterior
        anywhere, lowest = scatter(self.domain, DRAWN, rng), model.points[np.argsort(model.mean(model.points))]
        lengths = SHORTEST ** rng.random((DRAWN, 1))
        along, axes = np.tile(at.leaders[0], (DRAWN, 1)), rng.integers(size, size=DRAWN)
        along[rows, axes] += (np.sqrt(lengths) * (anywhere - along))[rows, axes]
        bases = lowest[(len(lowest) * rng.random(DRAWN) ** 4).astype(int)]
        pool = self.domain.snap(np.r_[anywhere, along, bases + lengths * rng.normal(size=bases.shape)])
        means, variances = model.predict(np.r_[at.leaders[:1], pool])
        gains = expected_gain(means[1:, 0] - means[0, 0] + self.negligible, 2 * np.sqrt(variances[1:]))
        return pool[np.argsort(-np.log(gains) - rng.gumbel(size=len(pool)))[:KEPT]]
