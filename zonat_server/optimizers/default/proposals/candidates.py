"""Mixed and small spaces: Gaussian-process search. Of many candidates, it runs those that the kernel model needs."""

from dataclasses import dataclass, replace

import numpy as np

from zonat_server.arrays import Array, among, distinct
from zonat_server.optimizers.base import Progress, Summary
from zonat_server.optimizers.default.embedding import Embedding
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.look import Look
from zonat_server.optimizers.default.models import kernel
from zonat_server.optimizers.default.models.kernel import FIRM, LOOSE, Kernel, Process
from zonat_server.optimizers.default.noise.sample import Checks, Sample
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations
from zonat_server.optimizers.default.proposals import neighbourhood
from zonat_server.optimizers.default.proposals.design import Design, leaders_of
from zonat_server.optimizers.default.proposals.family import GROUP_SIZE, Draws, Family, Turn
from zonat_server.optimizers.default.proposals.neighbourhood import Neighbourhood
from zonat_server.optimizers.domain import Domain
from zonat_server.optimizers.random_search import scatter

CANDIDATES = 160
FEW = 20  # runs for each parameter, and one more, with which a mixed space too is searched in short strides
STRIDE = 0.4  # steps in each fine number, by which a run may leave the one nearest to the leader
LEAST_OPTIMISM, MOST_OPTIMISM, MOST_IF_WARY = 0.7, 5.6, 4.0
TRAVELLED = 2.0  # steps from the start, past which the step was evidently too short and strides grow
MOST_GROWTH = 5.0  # for each step that the best run lies from the start
WIDE_SHARE, WIDE_UNTIL, WIDE_SCALES = 0.25, 0.65, (0.9, 2.2)  # of a batch; of the budget; of the widest candidates
CHANGING = 0.2, 0.85  # shares of the budget, between which each batch changes one of the leader's choices


@dataclass(frozen=True)
class Position:
    leaders: Array
    near: Neighbourhood | None = None


def _haste(progress: Progress) -> float:
    """A factor on the stride, since many workers leave few rounds in which to travel."""
    return float(np.sqrt(1 + progress.running / 4))


def _growth(centre: Array, fit: Fit) -> float:
    """Another, for a leader far from the start. Runs must bear it out, or each overshoot would lengthen the next."""
    if (growth := (np.abs(centre).max() / TRAVELLED) ** 2) <= MOST_GROWTH:
        return max(growth, 1)
    best = fit.posterior.points[fit.posterior.mean(fit.posterior.points).argmin()]
    return min(growth, MOST_GROWTH * max(np.abs(best).max(), 1))


class CandidateFamily(Family[Position, Process]):
    capacity, intake = 8192, 128
    negligible = 0.0  # in units, a gain that is not worth a run
    most_bonus = 4.0  # a repeat takes no room in the table of runs, so a full table favours repeats

    def __init__(self, domain: Domain, budget: int) -> None:
        self.domain, self.budget = domain, budget
        self.embedding = embedding = Embedding(domain)
        self.encode, self.decode, listing = embedding.embed, embedding.points, embedding.listing
        rows = (260 if domain.continuous else 140) + 10 * embedding.size
        self.window = min(rows, 512) if listing is None else len(listing) + 96  # rows in a fit
        self.wary = domain.continuous or (budget <= FEW * (domain.size + 1) and listing is None)
        self.striding = embedding.fine & self.wary
        self.prior = replace(FIRM, rugged=domain.continuous) if self.wary else LOOSE
        self.first_batch = max(4, min(embedding.size + 6, budget // 5, self.intake))
        self.look = Look.of(domain, budget) if listing is None else Look()
        self.rounds = 3 if listing is None else 2

    def start(self) -> Position:
        return Position(self.encode(self.domain.start[None]))

    def due(self, at: Position, spent: int) -> int:
        if not at.near:
            return self.first_batch
        least = min(2 - self.domain.continuous + self.domain.size // 5 + self.embedding.hot // 25, 32)
        return int(np.clip(spent // 40, least, least + 30))

    def propose(self, at: Position, fit: Fit[Process] | None, rng: np.random.Generator, progress: Progress) -> Draws:
        least = max(1 if self.domain.continuous else GROUP_SIZE, min(progress.running // 4, 32))
        if not fit:
            count = least if progress.proposed else self.first_batch  # a second batch would outlast the wait for a fit
            return Draws.first(self.first_points(count, rng, progress), self.domain.start, progress)
        count = max(self.due(at, progress.proposed - progress.running), least)
        blind = self._blind(at, fit, rng, count, progress.proposed / self.budget)
        return Draws.of(np.r_[self.picks(at, fit, rng, progress, count - len(blind)), blind])

    def first_points(self, count: int, rng: np.random.Generator, progress: Progress) -> Array:
        start, points = self.domain.start, neighbourhood.first_points(self.embedding, count, rng)
        striding = np.isin(np.arange(len(start)), self.embedding.owners[self.striding])
        nearer = start + (points - start) * min(STRIDE * _haste(progress), 1)
        return self.domain.snap(np.where(striding, nearer, points))

    def _blind(self, at: Position, fit: Fit[Process], rng: np.random.Generator, count: int, spent: float) -> Array:
        """Runs of a mixed space that the model does not choose, since its own only confirm what it believes.

        Wide draws show it the valley's shape, and a changed choice an effect that it has taken for nil.
        """
        embedding, leader = self.embedding, at.leaders[:1]
        points = self.decode(leader)[:0]
        if self.wary or embedding.listing is not None or not at.near:
            return points
        if spent < WIDE_UNTIL:
            finest, widest = at.near.widest * np.array(WIDE_SCALES)
            wide = replace(at.near, finest=finest, widest=widest)
            points = neighbourhood.around(embedding, wide, leader, int(WIDE_SHARE * count), rng)
        if embedding.blocks and CHANGING[0] < spent < CHANGING[1]:
            points = np.r_[points, neighbourhood.with_another_choice(embedding, leader, rng)]
        vectors = self.encode(points)
        return points[(fit.hazard.safety(vectors) > 0.5) & ~among(vectors, fit.posterior.points)]

    def picks(self, at: Position, fit: Fit[Process], rng: np.random.Generator, progress: Progress, count: int) -> Array:
        pool = self.pool(at, fit, rng, _haste(progress))
        candidates = np.r_[at.leaders, pool, rng.permutation(fit.posterior.points)[:48]]
        design = Design.of(candidates, self.encode(progress.unseen_points()), fit)

        bonus = float(np.clip(progress.proposed / self.window, 1, self.most_bonus))
        preference, picks = np.where(among(design.pool, fit.posterior.points), bonus, 1), []
        for _ in range(count):
            picks.append(design.pick(self.optimism(progress, rng), preference, self.negligible))
            preference[picks[-1]] = bonus
        return self.decode(design.pool[picks])

    def optimism(self, progress: Progress, rng: np.random.Generator) -> float:
        """A factor on the doubts, which falls as the budget runs out."""
        most = MOST_IF_WARY if self.wary else MOST_OPTIMISM
        reach = (most / LEAST_OPTIMISM) ** np.sqrt(max(0, 1 - progress.proposed / self.budget))
        return float(LEAST_OPTIMISM * reach ** rng.random())

    def fit(self, at: Position, earlier: Process | None, sample: Sample, turn: Turn) -> tuple[Process, Checks]:
        prior = Kernel.around(at.leaders[0], self.embedding.hot, self.domain.size, self.prior)
        return kernel.fit(sample, earlier, prior, self.window)

    def moved(self, at: Position, fit: Fit[Process], checks: Checks, turn: Turn) -> Position:
        """Search the model for its best point, and for the points that may be better still."""
        rows, heights = fit.posterior.points, checks.sample.targets[:, 0] - checks.residuals / 2
        pool = np.r_[rows[np.argsort(heights, kind="stable")[:8]], rows if fit.limits else rows[-8:]]
        for remaining in reversed(range(self.rounds)):
            leaders = leaders_of(np.r_[at.leaders, pool], fit)
            at = replace(at, leaders=leaders, near=neighbourhood.survey(self.embedding, fit, leaders[0]))
            pool = self.pool(at, fit, turn.rng) if remaining else pool
        return at

    def describe(self, at: Position, fit: Fit[Process] | None, runs: Observations) -> Summary:
        best = self.decode(at.leaders[:1])[0]
        if not fit:
            return Summary(best, np.ones(self.domain.size))
        summary = Summary(best, self.decode(runs.points[-32:]).std(0))
        if not self.domain.continuous:
            return summary
        slope = fit.likelihood.link.slope(fit.posterior.mean(at.leaders[:1]))[0] / VALUE_SCALE
        with np.errstate(over="ignore", invalid="ignore"):
            gradient, hessian = (np.nan_to_num(slope * each) for each in fit.posterior.derivatives(at.leaders[0]))
        return replace(summary, gradient=gradient, hessian=hessian)

    def pool(self, at: Position, fit: Fit[Process], rng: np.random.Generator, haste: float = 1.0) -> Array:
        embedding, near = self.embedding, at.near
        if embedding.listing is not None:
            return self.encode(distinct(embedding.listing))
        assert near
        nearby = neighbourhood.around(embedding, near, at.leaders, CANDIDATES * 3 // 4, rng)
        axial = neighbourhood.along_axes(embedding, near, CANDIDATES // 4, rng)
        anywhere = scatter(self.domain, CANDIDATES // 4 * self.domain.continuous, rng)
        pool = self.encode(np.r_[nearby, axial, anywhere, neighbourhood.downhill(embedding, near)])
        pool = self.near_runs(pool, fit, near.centre, rng, haste)
        if fit.limits:
            pool[::2] = neighbourhood.onto_limits(embedding, near, fit, pool[::2], rng)
        return pool

    def near_runs(self, pool: Array, fit: Fit, centre: Array, rng: np.random.Generator, haste: float = 1.0) -> Array:
        """A trust region: far runs have leverage only if the model holds that far."""
        if not self.striding.any():
            return pool
        ran = fit.posterior.points[((fit.posterior.points - centre) ** 2).sum(1).argmin()]
        offsets = (pool - ran)[:, self.striding]
        stride = STRIDE * haste * _growth(centre, fit)
        lengths = np.sqrt((offsets**2).mean(1, keepdims=True)) / stride
        shrinkage = np.where(lengths > 1, lengths / rng.uniform(0.85, 1, lengths.shape), 1)  # so that none coincide
        pool[:, self.striding] = ran[self.striding] + offsets / shrinkage
        return self.encode(self.decode(pool))
