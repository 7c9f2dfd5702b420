"""What a study reports. Times are seconds since 1970, and values are in the user's units and sign."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from zonat_client.parameters import Params, Scalar
from zonat_client.spec import StudySpec

Interval = tuple[float, float]
Outputs = dict[str, float]  # of one run; a single number is the output "value"


class TrialState(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"  # its lease was lost or handed back; it will be issued again
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REFUNDED = "refunded"  # issued before the objective first worked, or out at a deadline; uses no budget


class Failure(StrEnum):
    ERROR = "error"  # the objective raised, or its output held no number
    CRASH = "crash"  # its process died or exited with an error
    TIMEOUT = "timeout"
    NON_FINITE = "non-finite"
    LOST = "lost"  # three attempts ended without a word


class Receipt(StrEnum):
    ACCEPTED = "accepted"
    DUPLICATE = "duplicate"  # a repeat of the tell that was accepted
    SUPERSEDED = "superseded"  # another attempt's result came first


class StudyState(StrEnum):
    SEARCHING = "searching"
    CONFIRMING = "confirming"
    PAUSED = "paused"  # nothing is handed out until it is resumed; results are still taken
    FINISHED = "finished"
    STOPPED = "stopped"  # its first trials all failed; creating it again starts it again


class Steering(StrEnum):
    FINISH = "finish"  # end the search, and confirm now
    PAUSE = "pause"
    RESUME = "resume"


class Role(StrEnum):
    """The roles that a study gives. A method's own are "centre", "plus", "minus", "sample" and the like."""

    RUNOFF = "run-off"  # after the search, a few candidates race on shared seeds
    CONFIRM = "confirm"  # after a fallback, one round has these at more than one point
    CONFIRM_START = "confirm-start"
    COMPARE = "compare"  # at a setting that the user compares the answer with
    ENQUEUED = "enqueued"
    IMPORTED = "imported"


@dataclass(slots=True)
class Trial:
    id: int
    params: Params
    seed: int  # 0 only for an imported result that came without one
    group: int
    role: str
    state: TrialState = TrialState.RUNNING
    attempt: int = 1  # how many times it has been issued
    value: float | None = None  # of the first goal's term in this run
    failure: Failure | None = None
    message: str = ""
    lost: int = 0  # attempts that ended without a word
    worker: str = ""
    issued_at: float | None = None  # of the latest attempt
    finished_at: float | None = None
    outputs: Outputs = field(default_factory=dict)  # all that the run gave, also if one of them made it a failure
    scenario: Scalar | None = None  # one of the study's, if it has any


class Trials(list[Trial]):
    """The answer to an ask. When it is empty, `finished` says whether to stop or to ask again later."""

    def __init__(self, trials: Iterable[Trial] = (), finished: bool = False) -> None:
        super().__init__(trials)
        self.finished = finished


class Attempt(NamedTuple):
    trial: int
    number: int = 0  # 0: not known


class Outcome(NamedTuple):
    """How an attempt ended: with one number or named ones, or with a failure."""

    attempt: Attempt
    value: float | Outputs | None
    failure: Failure | None = None
    message: str = ""


class EarlierResult(NamedTuple):
    """A run made outside the study: one number or named ones, or None and a failure."""

    params: Params
    value: float | Outputs | None
    seed: int = 0
    failure: Failure | None = None
    message: str = ""
    scenario: Scalar | None = None  # needed if the study has scenarios


@dataclass(frozen=True)
class Status:
    spec: StudySpec  # with today's budget, and the seed that was drawn
    uid: str  # changes when the name comes to mean another problem
    state: StudyState
    succeeded: int
    failed: int
    running: int
    reissued: int
    imported: int
    created_at: float
    reason: str = ""  # why it stopped
    note: str = ""  # plain text on how the problem was read, as when a rule moved the start
    until: float | None = None  # the time by which the answer should be confirmed
    active_at: float | None = None  # when a trial was last issued or told
    compare_runs: int = 0  # the part of the budget that comparisons have added

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def budget(self) -> int:
        return self.spec.budget

    @property
    def evaluations(self) -> int:
        return self.succeeded + self.failed

    @property
    def finished(self) -> bool:
        """Nothing more will be handed out."""
        return self.state in (StudyState.FINISHED, StudyState.STOPPED)


@dataclass(frozen=True)
class Estimate:
    """Of a mean at the answer."""

    value: float
    interval: Interval | None  # 95%


@dataclass(frozen=True)
class LimitEstimate:
    """Of the term that a limit compares with its bound."""

    constraint: str
    value: float
    interval: Interval | None
    probability: float  # that the limit holds


@dataclass(frozen=True)
class Alternative:
    """A setting in another basin that is about as good as the answer, by the model's estimate."""

    params: Params
    value: float
    interval: Interval | None


@dataclass(frozen=True)
class GoalEstimate:
    goal: str  # as it was written
    value: float
    interval: Interval | None


@dataclass(frozen=True)
class Comparison:
    """A setting of the user's, run on the same seeds as the answer."""

    params: Params
    value: float | None  # None until a run of it has succeeded
    interval: Interval | None
    gain: float | None  # the answer's, over it; above 0 if the answer is better
    gain_interval: Interval | None
    runs: int = 0
    failed_runs: int = 0
    feasibility: float | None = None  # None with no limits


@dataclass(frozen=True)
class Forecast:
    """Of the gain from doubling the budget."""

    gain: float
    interval: Interval  # 80%
    worthwhile: bool


@dataclass(frozen=True)
class Best:
    """The method's recommendation. Until `confirmed`, the value and its interval are the model's estimate.

    With several goals it is one answer of a front, and `value` is of the first goal.
    """

    params: Params
    value: float
    interval: Interval | None  # 95%, for the mean; None while there are too few results to tell
    evaluations: int
    confirmed: bool = False
    runs: int = 0  # confirmation runs of this point that succeeded
    failed_runs: int = 0
    start_value: float | None = None
    start_runs: int = 0
    failed_start_runs: int = 0
    gain: float | None = None  # over the start; above 0 is better, whatever the goal
    gain_interval: Interval | None = None
    fails_more: bool = False  # it fails clearly more often than the start
    note: str = ""  # plain text, to be read before the answer
    outputs: dict[str, Estimate] = field(default_factory=dict)
    limits: tuple[LimitEstimate, ...] = ()
    feasibility: float = 1.0  # the probability that every limit holds
    start_feasibility: float | None = None  # None with no limits, or no runs of the start
    alternatives: tuple[Alternative, ...] = ()  # best first
    goals: tuple[GoalEstimate, ...] = ()  # if there are several
    front_size: int = 0  # how many answers their front has
    scenarios: dict[Scalar, Estimate] = field(default_factory=dict)  # the mean of the runs' values in each
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    runs_to_settle: int | None = None  # about how many more would show a gain that is still unclear
    # Settings that the data cannot tell from the best, by the names of `Distribution`: a number's lowest and highest,
    # or all such values of a switch or a choice.
    ranges: dict[str, tuple[Scalar, ...]] = field(default_factory=dict)
    held_back: tuple[str, ...] = ()  # parameters on a bound beyond which the goal would improve
    forecast: Forecast | None = None

    @property
    def feasible(self) -> bool:
        """Likelier than not. Otherwise the answer is the least violation found, and `note` starts by saying so."""
        return self.feasibility >= 0.5

    @property
    def improved(self) -> bool:
        """The confirmation runs show a gain over the start beyond their noise, or that the start breaks a limit.

        Never at the price of failures or of a limit.
        """
        gained = self.gain_interval is not None and self.gain_interval[0] > 0
        mended = self.start_feasibility is not None and self.start_feasibility < 0.05
        return self.feasible and not self.fails_more and (gained or mended)


@dataclass(frozen=True)
class Effect:
    parameters: tuple[str, ...]  # one for a main effect, more for an interaction
    size: float  # the objective's standard deviation from it, with numbers varied by a step and the rest at random
    interval: Interval | None = None  # 95%


@dataclass(frozen=True)
class Slice:
    """The goal's term along one parameter, with the others as in the answer, by the model."""

    name: str
    settings: list[Scalar]
    values: list[float]
    lows: list[float]  # the 95% band
    highs: list[float]


@dataclass(frozen=True)
class Distribution:
    """The search distribution or iterate. The lists follow `names`: each free parameter or element of a vector."""

    names: list[str]
    mean: list[Scalar]
    spread: list[float]  # standard deviations
    gradient: list[float] | None  # of the objective at the mean, where the method has one
    hessian: list[list[float]] | None
    effects: list[Effect]  # strongest first
    slices: list[Slice] = field(default_factory=list)
