"""What a client needs from a server, near or far. protos/zonat/v1/zonat.proto specifies each call."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from zonat_client.parameters import Params
from zonat_client.records import (
    Attempt,
    Best,
    Distribution,
    EarlierResult,
    Outcome,
    Receipt,
    Status,
    Steering,
    Trial,
    Trials,
)
from zonat_client.spec import StudySpec


class StudyRef(NamedTuple):
    name: str
    uid: str = ""  # if given, the call is refused once the name means another problem


class Transport(Protocol):
    def create_study(self, spec: StudySpec, same_objective: bool) -> Status: ...

    def get_study(self, study: StudyRef) -> Status: ...

    def list_studies(self, after: str) -> list[Status]:
        """One page, in order of name. An empty page is the end."""

    def delete_study(self, study: StudyRef, allow_missing: bool) -> None: ...

    def set_budget(self, study: StudyRef, budget: int) -> Status: ...

    def steer(self, study: StudyRef, action: Steering) -> Status: ...

    def set_deadline(self, study: StudyRef, until: float | None) -> Status:
        """In seconds since 1970. None takes it away."""

    def compare(self, study: StudyRef, settings: Mapping[str, Params], runs: int, request_id: str) -> Status:
        """Add `runs` runs of the answer and of each setting; with none, of the answer and the start."""

    def ask(self, study: StudyRef, count: int, lease: float | None, worker: str, request_id: str) -> Trials: ...

    def tell(self, study: StudyRef, outcomes: Sequence[Outcome]) -> list[Receipt]: ...

    def renew(self, study: StudyRef, attempts: Sequence[Attempt], lease: float | None) -> list[bool]: ...

    def release(self, study: StudyRef, attempts: Sequence[Attempt], worker: str, lost: bool) -> None: ...

    def add(self, study: StudyRef, earlier: Sequence[EarlierResult], request_id: str) -> int:
        """Returns the first of the consecutive trial ids, as does `enqueue`."""

    def enqueue(self, study: StudyRef, points: Sequence[Params], request_id: str, repeat: bool = False) -> int:
        """Unless `repeat`, a point that was enqueued before is not run again."""

    def keep_file(self, study: StudyRef, trial: int, name: str, data: bytes) -> None: ...

    def list_files(self, study: StudyRef, trial: int) -> dict[str, int]:
        """Their sizes in bytes, by name."""

    def read_file(self, study: StudyRef, trial: int, name: str, offset: int) -> bytes:
        """One page. An empty page is the end."""

    def best(self, study: StudyRef) -> Best: ...

    def front(self, study: StudyRef) -> list[Best]:
        """In order of the first goal, best first. With one goal, it holds only the best."""

    def distribution(self, study: StudyRef) -> Distribution: ...

    def list_trials(self, study: StudyRef, after: int, count: int) -> list[Trial]:
        """One page of at most `count`, in order of id. An empty page is the end."""

    def close(self) -> None: ...
