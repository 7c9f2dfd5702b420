"""The rows of the store. Each field is a column; whole rows have them in the schema's order."""

import json
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import NamedTuple

from zonat_client.terms import VALUE

QUEUED = "queued"  # proposed and not yet issued; no client sees this state

# A trial's `due` is the time from which it may be handed out: for a running one, the end of its lease. Those that
# may go now have one of these instead, and go in this order.
DUE_REISSUE, DUE_ENQUEUED, DUE_PROPOSED = -3.0, -2.0, -1.0


@dataclass(slots=True)
class StudyRow:
    id: int
    name: str
    uid: str
    created_at: float
    budget: int  # what will be spent, apart from comparisons
    last_trial: int = 0
    next_group: int = 1
    batches: int = 0  # numbers the random streams of proposals
    planned: int = 0  # trials that take budget: queued, running or done
    succeeded: int = 0
    failed: int = 0
    reissued: int = 0
    imported: int = 0
    logged: int = 0  # the length of the result log
    imports_pending: bool = False  # the next proposal must first learn from the whole log
    round: int = 0  # a search and its confirmation; raising the budget afterwards begins another
    round_start: int = 0  # `planned` when it began
    frozen: bool = False
    stopped: str = ""  # why, if it is
    granted: int = 0  # the user's budget; a deadline may leave time for less
    search_end: int = 0  # `planned` at which the round's search ends; 0 in a study from format 1
    reserve: int = 0  # runs that the noise calls for after this round's search
    sized_with: int = 0  # the runs that were left when `reserve` was last sized, if it has been
    compare_runs: int = 0  # trials that comparisons have added to the budget
    compare_planned: int = 0  # those of them that have rows
    paused: bool = False
    until: float | None = None
    until_set_at: float = 0.0
    pace_due: float = 0.0  # when the budget is next fitted to the deadline
    active_at: float | None = None
    replies: int = 0  # stored so far, pruned or not
    kept_bytes: int = 0
    checking: bool = False  # whether the objective still gives the inherited results is yet to be seen

    @property
    def unfinished(self) -> int:
        return self.planned + self.compare_planned - self.succeeded - self.failed

    def copy(self) -> "StudyRow":
        """Every call makes one, and `dataclasses.replace` is several times slower."""
        return StudyRow(*_study_fields(self))


_study_fields = attrgetter(*(field.name for field in fields(StudyRow)))


@dataclass(slots=True)
class TrialRow:
    study: int
    id: int
    grp: int
    role: str
    seed: int
    round: int | None = None  # of a confirmation run
    state: str = QUEUED
    due: float | None = DUE_PROPOSED
    attempt: int = 0
    lost: int = 0
    lease: float = 0.0
    worker: str = ""
    issued_at: float | None = None
    finished_at: float | None = None
    told_attempt: int = 0  # whose result is stored; 0 if unknown, -1 if nobody's, -2 if one may yet come late
    value: float | None = None
    failure: str | None = None
    message: str = ""
    params: bytes = b""  # little-endian doubles in the user's units; a choice is its index
    point: bytes = b""  # the same in the method's coordinates
    memo: bytes = b""
    outputs: str | None = None  # JSON; None if the run gave nothing but its value
    excesses: bytes = b""  # little-endian doubles, one for each limit; empty if the run failed
    scenario: int = 0  # its place among the study's


class Result(NamedTuple):
    """The columns of a trial that say how it ended."""

    value: float | None
    failure: str | None = None
    message: str = ""
    outputs: str | None = None
    excesses: bytes = b""


@dataclass(slots=True)
class Standing:
    """The columns of a trial that a tell needs. Reading and writing whole rows would double its time."""

    id: int
    round: int | None
    attempt: int
    due: float | None
    told_attempt: int
    value: float | None
    outputs: str | None
    failure: str | None = None  # from here on they are written, not read
    message: str = ""
    excesses: bytes = b""


class Placement(NamedTuple):
    """Where a trial runs."""

    point: bytes
    scenario: int


class LogEntry(NamedTuple):
    """A result as the method learns from it."""

    position: int
    budget: int  # in force when it arrived
    forces_update: bool
    grp: int
    role: str
    seed: int
    value: float | None
    point: bytes
    memo: bytes
    outputs: str | None = None
    excesses: bytes = b""
    scenario: int = 0


def outputs_text(outputs: dict[str, float]) -> str:
    """In order of name, as the protocol keeps no other order."""
    return json.dumps(outputs, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


def outputs_of(row: TrialRow | LogEntry | Standing | Result) -> dict[str, float]:
    if row.outputs:
        return json.loads(row.outputs)
    return {} if row.value is None else {VALUE: row.value}
