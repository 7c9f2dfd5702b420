"""What a client needs from a server, near or far. protos/zonat/v1/zonat.proto specifies each call."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from zonat_client.parameters import Params
from zonat_client.records import Attempt, Best, Distribution, EarlierResult, Outcome, Receipt, Status, Trial, Trials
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

    def ask(self, study: StudyRef, count: int, lease: float | None, worker: str, request_id: str) -> Trials: ...

    def tell(self, study: StudyRef, outcomes: Sequence[Outcome]) -> list[Receipt]: ...

    def renew(self, study: StudyRef, attempts: Sequence[Attempt], lease: float | None) -> list[bool]: ...

    def release(self, study: StudyRef, attempts: Sequence[Attempt], worker: str, lost: bool) -> None: ...

    def add(self, study: StudyRef, earlier: Sequence[EarlierResult], request_id: str) -> int:
        """Returns the first of the consecutive trial ids, as does `enqueue`."""

    def enqueue(self, study: StudyRef, points: Sequence[Params], request_id: str) -> int: ...

    def best(self, study: StudyRef) -> Best: ...

    def distribution(self, study: StudyRef) -> Distribution: ...

    def list_trials(self, study: StudyRef, after: int, count: int) -> list[Trial]:
        """One page of at most `count`, in order of id. An empty page is the end."""

    def close(self) -> None: ...
