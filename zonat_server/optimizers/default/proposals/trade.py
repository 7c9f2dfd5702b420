"""Several goals, risk or scenarios: Gaussian-process search on all channels, with the scenario as an input."""

from dataclasses import dataclass, replace

import numpy as np

from zonat_server.arrays import Array, Integers, Mask, distinct
from zonat_server.optimizers.base import Progress, Recommendation, Summary
from zonat_server.optimizers.default.cliffs import penalties
from zonat_server.optimizers.default.compromise import SLIGHT, nominate_trade
from zonat_server.optimizers.default.exposure import Exposure
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.fitting import Fitting
from zonat_server.optimizers.default.models.kernel import FIRM, LOOSE, Process
from zonat_server.optimizers.default.noise.disasters import Zone
from zonat_server.optimizers.default.noise.sample import Checks
from zonat_server.optimizers.default.observations import Observations
from zonat_server.optimizers.default.outlook import Outlook, Scenarios
from zonat_server.optimizers.default.proposals import candidates, neighbourhood
from zonat_server.optimizers.default.proposals.candidates import CandidateFamily
from zonat_server.optimizers.default.proposals.family import Draws, Turn
from zonat_server.optimizers.default.proposals.inquiry import Inquiry
from zonat_server.optimizers.default.term_fits import fit_terms
from zonat_server.optimizers.domain import Domain, Kind
from zonat_server.optimizers.hypervolume import Frame, rays
from zonat_server.optimizers.random_search import scatter
from zonat_server.optimizers.terms import Terms

SPARE = 30  # leaders between the answers of a front
GENERATIONS = 2  # of the search on the models, at each fit
BROOD, PARENTS = 160, 4  # settings in a generation, with one scenario; leaders that they are drawn around
ROWS, PICKS, MOST_PENDING = 360, 8, 64  # of an inquiry
LEAST_OPTIMISM, MOST_OPTIMISM = 1.6, 4.0
AT_THE_WALL = 0.3  # the share of batches that test whether a good setting runs in all scenarios
DARING, ELSEWHERE = 0.6, 0.33  # the most hazard of such a setting; the share of those tests in any scenario
PROBING = 0.6  # the share of batches that test where disasters end


@dataclass(frozen=True)
class Position(candidates.Position):
    frame: Frame | None = None
    blind: bool = False  # all runs agree on some part of the terms, so its model shows no way


class TradeFamily(CandidateFamily):
    def __init__(self, domain: Domain, budget: int, terms: Terms) -> None:
        super().__init__(domain, budget)
        self.terms, self.scenarios = terms, Scenarios(self.embedding, terms)
        self.size, self._several = self.scenarios.size, terms.answers > 1
        self._brood = round(BROOD / terms.scenarios**0.5)
        self.prior = FIRM if (domain.kinds[: self.size] == Kind.REAL).all() else LOOSE
        self.striding &= terms.answers == 1 and budget <= candidates.FEW * (domain.size + 1)
        self.shares_seeds = not terms.risks  # only a new seed can show more of a tail
        self.window = max(self.window, min(320 + 10 * self.embedding.size, 512))

    def start(self) -> Position:
        return Position(self.encode(self.domain.start[None]))

    def due(self, at: candidates.Position, spent: int) -> int:
        if not isinstance(at, Position) or not at.frame:
            return max(super().due(at, spent), self.scenarios.count)
        return int(np.clip(spent // 14, 1 + self.size // 5, 100))

    def lost(self, runs: Observations) -> Mask:
        """A penalty may be in any goal, and is judged within a scenario. Until it repeats, it may be the very risk."""
        lost, own = runs.failed, self.scenarios.of(runs.points)
        for at, part in enumerate(self.terms.parts):
            for scenario in np.unique(own) if part.term in self.terms.goals else ():
                high = penalties(ran := runs[own == scenario].channel(at))
                lost[own == scenario] |= high & (at in self.terms.riskless or ran.repeated[high].any())
        return lost

    def hazard(self, turn: Turn, near: Integers) -> Exposure:
        return Exposure.in_scenarios(turn.runs, turn.lost, self.scenarios)

    def fit_channels(self, at: candidates.Position, fitting: Fitting) -> None:
        fit_terms(fitting, self.scenarios)

    def moved(self, at: candidates.Position, fit: Fit[Process], checks: Checks, turn: Turn) -> Position:
        """Search the models for the best settings."""
        rows = self.scenarios.settings(fit.posterior.points)
        at = self._led(np.r_[at.leaders, turn.rng.permutation(rows)[: self._brood], rows[-8:]], fit)
        for _ in range(GENERATIONS):
            parents = turn.rng.permutation(at.leaders[: self.terms.answers])[:PARENTS]
            at = self._led(np.r_[at.leaders, self._children(at, parents, fit, turn.rng)], fit)
        ran = turn.runs[~turn.lost]
        return replace(at, blind=not all(np.ptp(ran.channel(part).values) for part in range(len(self.terms.parts))))

    def propose(
        self, at: candidates.Position, fit: Fit[Process] | None, rng: np.random.Generator, progress: Progress
    ) -> Draws:
        count, scenarios = self.due(at, progress.proposed - progress.running), self.scenarios
        if not (fit and isinstance(at, Position) and at.frame):
            vectors = self.encode(self.first_points(count, rng, progress))
            turns = (progress.proposed + np.arange(count)) % scenarios.count
            points = self.decode(scenarios.placed(vectors, scenarios.codes[turns]))
            return Draws.of(
                points if progress.proposed else np.r_[[self.domain.start], points[1:], [self.domain.start]]
            )

        if at.blind and rng.random() < 0.5 / (1 + progress.proposed / 100):
            return Draws.of(scatter(self.domain, min(count, PICKS), rng))
        for zone in (own.zone for own in fit.channels if own.zone):
            if rng.random() < min(PROBING, 3 * (1 - zone.everywhere)):
                return Draws.of(self.decode(self._probes(at, fit, zone, rng)[: min(count, PICKS)]))

        goals, frame = self.terms.goals, at.frame
        direction = rng.choice(rays(len(goals)), 1)
        depths = frame.depths(Outlook.of(at.leaders, fit, scenarios).means[:, goals], direction)[:, 0]
        leaders = at.leaders[np.argsort(-depths, kind="stable")] if self._several else at.leaders
        ran = scenarios.settings(rng.permutation(fit.posterior.points)[: self._brood // 8])
        pool = distinct(np.r_[leaders[:4], self._children(at, leaders[:1], fit, rng), ran])
        outlook = Outlook.of(pool, fit, scenarios)
        costs, weights = -frame.depths(outlook.means[:, goals], direction)[:, 0], np.zeros(self.terms.count)
        weights[goals] = direction[0] / frame.spans
        if scenarios.count > 1 and fit.hazard.walled and rng.random() < AT_THE_WALL:
            return Draws.of(self.decode(self._at_the_wall(pool, costs, fit, rng)))
        # Half of those that are asked about may gain the most. The others lend their leverage.
        order = np.r_[0, 1 + np.argsort((costs - 2 * outlook.errors @ weights)[1:], kind="stable")]
        half = max(ROWS // scenarios.count // 2, 3)
        kept = np.r_[order[:half], rng.permutation(order[half:])[:half]]

        rows, pending = scenarios.each(pool[kept]), self.encode(progress.unseen_points()[-MOST_PENDING:])
        inquiry = Inquiry(rows, pending, outlook[kept], fit, scenarios)
        # Repeats take no room in the table of runs. So under noise, there are so many that the budget's runs fit it.
        crowding = 2 * np.sqrt(progress.proposed / self.budget) * min(self.budget, self.capacity) / self.window
        repeats = max(int(crowding), 1) if max(own.noise for own in fit.channels) > 0.01 else 1
        reach = (MOST_OPTIMISM / LEAST_OPTIMISM) ** np.sqrt(max(0, 1 - progress.proposed / self.budget))
        optimisms = LEAST_OPTIMISM * reach ** rng.random(np.clip(count // repeats, 1, PICKS))
        picks = [inquiry.pick(costs[kept], weights, optimism) for optimism in optimisms]
        return Draws.of(self.decode(rows[np.repeat(picks, repeats)]))

    def describe(self, at: candidates.Position, fit: Fit[Process] | None, runs: Observations) -> Summary:
        spread = self.decode(runs.points[-32:]).std(0) if fit else np.ones(self.size)
        return Summary(self.scenarios.points(at.leaders[:1])[0], spread[: self.size])

    def own_answer(self, at: candidates.Position, fit: Fit[Process] | None, runs: Observations) -> Recommendation:
        return nominate_trade(self.scenarios, runs, at.leaders, fit)

    def _led(self, pool: Array, fit: Fit[Process]) -> Position:
        outlook = Outlook.of(pool := distinct(pool), fit, self.scenarios)
        order, allowed, _ = outlook.ranked((costs := outlook.costs)[:, 0], Process.optimism)
        errors = np.median(outlook.errors[allowed][:, self.terms.goals], 0)
        frame, ends = Frame.of(costs[allowed], Process.optimism * errors + 1e-290)
        if self._several and len(allowed) > 1:
            chosen = np.r_[frame.chosen(costs[allowed], self.terms.answers, SPARE), ends]
            return Position(distinct(pool[allowed[chosen]]), frame=frame)
        return Position(pool[order[:8]], frame=frame)

    def _at_the_wall(self, pool: Array, costs: Array, fit: Fit[Process], rng: np.random.Generator) -> Array:
        """The goal may have no need of runs in the scenario that fails, and then they would never move the wall."""
        rows = self.scenarios.each(pool)
        hazards = fit.hazard.at(rows).reshape(len(pool), -1)
        own = hazards[best := np.lexsort((costs, hazards.max(1) > DARING))[0]]
        scenario = own.argmax() if own.max() > SLIGHT and rng.random() > ELSEWHERE else rng.integers(len(own))
        return rows[[best * len(own) + scenario]]

    def _probes(self, at: Position, fit: Fit[Process], zone: Zone, rng: np.random.Generator) -> Array:
        """Only runs can clear a place of disasters. First come those that are best if the zone is as small as drawn."""
        ours, theirs = (
            rng.choice(at.leaders, self._brood),
            self.encode(rng.choice(self.scenarios.anywhere, self._brood)),
        )
        blends = self.encode(self.decode(ours + rng.random((self._brood, 1)) ** 2 * (theirs - ours)))
        if zone.size:
            pool, daring = self.scenarios.settings(blends), rng.random() ** 2
            outlook = Outlook.of(pool, fit, self.scenarios, daring)
            order = outlook.ranked(outlook.costs[:, rng.integers(len(self.terms.goals))], 1e-3)[0]
        else:  # no place is known to be safe
            order = np.argsort(zone.reaches(pool := self.scenarios.settings(theirs), -1), kind="stable")
        return self.scenarios.placed(pool[order], rng.choice(self.scenarios.codes, len(pool)))

    def _children(self, at: Position, parents: Array, fit: Fit[Process], rng: np.random.Generator) -> Array:
        embedding, scenarios, count = self.embedding, self.scenarios, self._brood
        if embedding.listing is not None:
            return distinct(scenarios.settings(self.encode(embedding.listing)))
        assert at.frame
        points, outlook = [rng.choice(self.scenarios.anywhere, count // 8)], Outlook.of(parents, fit, scenarios)
        for parent, loadings in zip(parents, outlook.loadings, strict=True):
            weights = np.zeros(self.terms.count)
            weights[self.terms.goals] = rng.exponential(size=len(at.frame.spans)) / at.frame.spans
            near = self._neighbourhood(parent, loadings * weights[self.terms.owners, None], fit)
            points += [
                neighbourhood.around(embedding, near, parent[None], count // 2 // len(parents), rng),
                neighbourhood.along_axes(embedding, near, count // 4 // len(parents), rng),
                neighbourhood.downhill(embedding, near),
            ]
        return scenarios.settings(self.near_runs(self.encode(np.vstack(points)), fit, parents[0], rng))

    def _neighbourhood(self, centre: Array, loadings: Array, fit: Fit[Process]) -> neighbourhood.Neighbourhood:
        """Shaped by a weighted sum of the channels, each in a blend of its scenarios."""
        gradient, hessian, fixed = np.zeros(len(centre)), np.zeros((len(centre),) * 2), self.scenarios.columns
        for own, shares in zip(fit.channels, loadings / loadings.sum(), strict=True):
            if weight := shares.sum():
                blend = self.scenarios.placed(centre[None], shares @ self.scenarios.codes / weight)[0]
                slopes, curvatures = own.posterior.derivatives(blend)
                gradient, hessian = gradient + weight * slopes, hessian + weight * curvatures
        hessian = hessian * np.outer(~fixed, ~fixed) + np.diag(fixed) * np.abs(hessian).max()
        return neighbourhood.shaped(fit.posterior, centre, gradient * ~fixed, hessian, np.empty((0, len(centre))))
