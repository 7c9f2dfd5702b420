"""What the search asks of a family of search distributions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from zonat_server.arrays import Array, Integers, Mask, first_of_each
from zonat_server.optimizers.base import Progress, Recommendation, Rival, Summary
from zonat_server.optimizers.default.channels import Nature
from zonat_server.optimizers.default.cliffs import FIRST_RUNS, towering
from zonat_server.optimizers.default.failures import lost_runs
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.fitting import Fitting, Modeller
from zonat_server.optimizers.default.hazard import Hazard
from zonat_server.optimizers.default.look import Look
from zonat_server.optimizers.default.models.posterior import Model
from zonat_server.optimizers.default.noise.places import EVEN, NoiseMap
from zonat_server.optimizers.default.noise.sample import Checks, Sample
from zonat_server.optimizers.default.observations import Observations
from zonat_server.optimizers.domain import Domain

GROUP_SIZE = 4  # runs that share a seed: more would cost information where the seed also tilts the objective

Position = TypeVar("Position")


class Draws(NamedTuple):
    points: Array  # in the domain's coordinates
    groups: Integers  # trials that share a seed
    roles: tuple[str, ...]

    @classmethod
    def first(cls, points: Array, start: Array, progress: Progress) -> "Draws":
        """A study's first batch runs the start twice, for a first look at the noise."""
        return cls.of(points if progress.proposed else np.r_[start[None], points[1:-1], start[None]])

    @classmethod
    def of(cls, points: Array) -> "Draws":
        """Neighbours share a seed, so that they can be compared. Repeats of a point never do."""
        firsts = first_of_each(points)
        repeats = np.tril(firsts == firsts[:, None], -1).sum(1)  # how often each point has come before
        places = np.tril(repeats == repeats[:, None], -1).sum(1) // GROUP_SIZE
        groups = np.unique(repeats * len(points) + places, return_inverse=True)[1]
        order = np.argsort(groups, kind="stable")
        return cls(points[order], groups[order], ("sample",) * len(points))

    def then(self, later: "Draws") -> "Draws":
        groups = np.r_[self.groups, self.groups.max() + 1 + later.groups]
        return Draws(np.r_[self.points, later.points], groups, self.roles + later.roles)


@dataclass(frozen=True)
class Turn:
    """What one update has to go on."""

    runs: Observations
    lost: Mask  # the runs with no usable value
    count: int  # new results
    imported: int  # of those, the ones that the search did not propose
    spent: int  # results of its own so far
    rng: np.random.Generator


class Family(ABC, Generic[Position, Model]):
    """A position is a frozen dataclass of a distribution's parameters. Its `leaders` are the model's optimum, and then
    the points that may be better still.
    """

    domain: Domain
    encode: Callable[[Array], np.ndarray]  # to the coordinates of the family's model, archive and positions
    decode: Callable[[np.ndarray], Array]
    capacity: int  # runs in the archive
    intake: int  # results a fit; an import is taken in pieces
    shares_seeds = True
    samples = False  # from its model, which must then know where runs fail
    look = Look()

    def lost(self, runs: Observations) -> Mask:
        """The runs with no usable value."""
        return lost_runs(runs)

    def hazard(self, turn: Turn, near: Integers) -> Hazard:
        return Hazard.of(turn.runs, turn.lost, near)

    def local(self, at: Position) -> bool:
        """Whether the model holds only near the distribution."""
        return False

    @abstractmethod
    def start(self) -> Position: ...

    @abstractmethod
    def due(self, at: Position, spent: int) -> int: ...

    @abstractmethod
    def propose(self, at: Position, fit: Fit[Model] | None, rng: np.random.Generator, progress: Progress) -> Draws: ...

    def in_sight(self, at: Position, points: Array) -> Array:
        """These points of the domain, drawn in as far as the model needs to learn from them."""
        return points

    def relocated(self, at: Position, turn: Turn) -> Position | None:
        """Where to start the model afresh, if this position has nothing to offer."""
        return None

    def resumed(self, at: Position) -> Fit[Model] | None:
        """The fit to go on from, if the search has relocated to where it was before."""
        return None

    def standing(self, at: Position, fit: Fit[Model] | None) -> tuple[Position, Fit[Model] | None]:
        """What the answer comes from: the best so far, while the search looks elsewhere."""
        return at, fit

    def near(self, at: Position, turn: Turn) -> tuple[Integers, Integers]:
        """The runs that bear on the next fit, and of them the usable ones that set the unit."""
        usable = np.flatnonzero(~turn.lost)
        usable = usable[~towering(turn.runs[usable])]  # in their unit, all good points would look alike
        return np.arange(len(turn.runs)), usable[: max(FIRST_RUNS, len(usable) // 8)]

    @abstractmethod
    def fit(self, at: Position, earlier: Model | None, sample: Sample, turn: Turn) -> tuple[Model, Checks]: ...

    def model(self, at: Position, turn: Turn) -> Modeller:
        return lambda earlier, sample, rng: self.fit(at, earlier, sample, replace(turn, rng=rng))

    def fit_channels(self, at: Position, fitting: Fitting) -> None:
        runs, (start,) = fitting.runs[~self.lost(fitting.runs)], self.encode(self.domain.start[None])
        whole = len(fitting.runs) < self.capacity  # what is left of a pruned archive would pass for a flat mean
        fitting.goal(places=NoiseMap.of(runs, start, fitting.leader) if whole else EVEN)
        for limit in range(self.domain.limits):
            fitting.channel(1 + limit, Nature(limit=True))

    @abstractmethod
    def moved(self, at: Position, fit: Fit[Model], checks: Checks, turn: Turn) -> Position: ...

    def own_answer(self, at: Position, fit: Fit[Model] | None, runs: Observations) -> Recommendation | None:
        """If the goal is more than the first channel's mean, which is all that the nomination compares."""
        return None

    def answers(self, at: Position, fit: Fit[Model]) -> np.ndarray:
        """The points that the model would name. With limits, some should stand further back from them than others."""
        return at.leaders  # type: ignore[attr-defined]

    def alternatives(self, at: Position) -> tuple[Rival, ...]:
        """Points in other basins that are about as good, best first."""
        return ()

    @abstractmethod
    def describe(self, at: Position, fit: Fit[Model] | None, runs: Observations) -> Summary: ...
