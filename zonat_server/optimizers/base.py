"""The contract between a study and its method.

A method minimizes the mean of noisy values. It holds only frozen settings. All that it learns is in a state: a
dataclass of arrays, numbers, strings, None, tuples and other such dataclasses. `update` returns a new state and
leaves the old one as it was, and randomness comes only from the generator that is passed in. So the state is a
function of the result log, which is what lets a study resume exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from zonat_server.arrays import Array, Integers

State = TypeVar("State")

LARGEST_SEED = 2**31 - 1
CONFIDENCE = 0.95  # with which an answer should keep all its limits
NOISE_SAMPLE = 1000  # runs, at most, that show the noise at an answer
OUTSIDE = -1  # the group of a result that the method did not propose


class Settings(BaseModel):
    """The base of a method's options."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class UnsuitableError(ValueError):
    """The method or an option does not suit the space. The message says what would work."""


def check_size(count: float, limit: int, what: str) -> None:
    if count > limit:
        raise UnsuitableError(
            f"the space has {count:.0f} {what} in all, past the limit of {limit}; fix some, or use method 'random'"
        )


def draw_seeds(rng: np.random.Generator, count: int) -> Integers:
    return rng.integers(1, LARGEST_SEED, count, endpoint=True)


@dataclass(frozen=True)
class Batch:
    """Trials to hand out, in order. All are handed out before the next batch is proposed, budget allowing."""

    points: Array  # (n, size), as `Domain.snap` leaves them
    seeds: Integers  # trials that are compared share one
    groups: Integers  # numbered from 0 in each batch; a pair or a triple shares one
    roles: tuple[str, ...]  # "centre", "plus", "minus", "sample", ...
    memos: Array  # (n, k), k >= 0: stored with each trial and returned with its result
    blind: bool = False  # no result has yet told one point from another


@dataclass(frozen=True)
class Results:
    """Results in order of arrival. They may be late, and a group's may be spread over several updates."""

    points: Array
    values: Array  # NaN where the run failed
    seeds: Integers  # 0 where unknown
    groups: Integers  # unique in the study; OUTSIDE for imported and enqueued points
    roles: tuple[str, ...]
    memos: tuple[Array, ...]  # empty arrays for OUTSIDE
    excesses: Array | None = None  # a column for each of the domain's limits, whose mean must be at most 0
    numbers: Array | None = None  # a column for each part of the domain's terms, if it has such

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True)
class Progress:
    """What is going on outside the state when a batch is proposed."""

    proposed: int  # search trials so far, finished or not
    running: int  # of those, the ones with no result yet
    unseen_points: Callable[[], Array]  # points that are running, or finished since the last update
    seed: int = 0  # the study's


class Excesses(NamedTuple):
    """What a method knows of each limit at one point."""

    means: Array
    standard_errors: Array
    noises: Array  # the standard deviation of one run


class Prospect(NamedTuple):
    """What a method knows of all terms at one point."""

    terms: Excesses
    channels: Excesses  # a row for each, with a column for each scenario
    shares: Array  # how much each scenario bears on the terms; they sum to 1
    hazards: Array  # the chance that a run in each fails, beyond that at the safest points


@dataclass(frozen=True)
class Rival:
    """A point that may be better than the recommended one, for the run-off."""

    point: Array
    independent: bool = True  # of a flaw in the model that misjudges the recommendation
    value: float = np.nan
    standard_error: float = np.nan
    doubt: float = np.inf  # the standard error of its gap to the recommended point
    excesses: Excesses | None = None


@dataclass(frozen=True)
class Recommendation:
    point: Array
    value: float  # the model's estimate of the mean there; NaN if it has none
    standard_error: float  # NaN if unknown
    rivals: tuple[Rival, ...] | None = None  # likeliest first; None if the method's answer stands without a run-off
    noise: Array | None = None  # a sample of how runs there depart from their mean, if the method has one
    failure_rate: float = 0.0  # by chance, wherever the point is
    excesses: Excesses | None = None
    alternatives: tuple[Rival, ...] = ()  # in other basins, and about as good
    unshared: float = 1.0  # the share of the noise's variance that a common seed leaves in a comparison
    front: Array | None = None  # with several goals: good points all along it, more than will be answers
    prospects: Callable[[Array], list[Prospect]] | None = None  # if the domain has terms, once there is a fit
    rare_cost: Callable[[Array], float] = lambda point: 0.0  # what rare events add to the mean, up to a constant
    spikes: tuple[int, ...] = ()  # places in `noise` of events that strike both ways alike, and so decide no choice


@dataclass(frozen=True)
class Effect:
    """A term of the fitted model, sized by the standard deviation that it causes when each number varies by one
    step, and each switch or choice at random.
    """

    coordinates: tuple[int, ...]  # one for a main effect, more for an interaction
    size: float


@dataclass(frozen=True)
class Summary:
    """The search distribution or iterate, and what is known of the objective around it."""

    mean: Array  # for a categorical coordinate, the likeliest index
    spread: Array  # a standard deviation for each coordinate
    gradient: Array | None = None  # at the mean
    hessian: Array | None = None
    effects: tuple[Effect, ...] = ()  # a field's terms: the study sizes these interactions too


class Optimizer(Protocol[State]):
    def start(self) -> State: ...

    def propose(self, state: State, rng: np.random.Generator, progress: Progress) -> Batch:
        """At least one trial. With many workers this is called again and again on one state."""

    def due(self, state: State) -> int:
        """How many more results of its own trials, failures included, the next update waits for."""

    def update(self, state: State, results: Results, rng: np.random.Generator) -> State:
        """Usually `due` results, but any number from 1 up: a study's last few, or thousands of imported ones."""

    def recommend(self, state: State) -> Recommendation: ...

    def describe(self, state: State) -> Summary: ...
