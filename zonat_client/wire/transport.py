"""The transport to a remote server: each call as its messages."""

import logging
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from zonat_client.errors import InvalidInputError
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
from zonat_client.transport import StudyRef
from zonat_client.wire import REVISION, answers, columns, results, specs, values
from zonat_client.wire.channel import Channel
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb

logger = logging.getLogger(__name__)


def _named(study: StudyRef) -> dict[str, Any]:
    return {"study": study.name, "study_uid": study.uid}


class GrpcTransport(Channel):
    def _is_older(self) -> bool:
        """An older one is asked each time, as it may have been upgraded since."""
        return self.revision < REVISION and self.call(self.ask_revision, pb.GetRevisionRequest()) < REVISION

    def _need(self, feature: str) -> None:
        """An older server would drop, without a word, the fields that it does not know."""
        if self._is_older():
            raise InvalidInputError(
                f"the server at {self.address} is an older zonat, which does not know {feature}: upgrade it"
            )

    def create_study(self, spec: StudySpec, same_objective: bool) -> Status:
        if fields := specs.newer_fields(spec):
            self._need(", ".join(fields))
        request = pb.CreateStudyRequest(spec=specs.to_spec(spec), same_objective=same_objective)
        return specs.from_study(self.call(self.stub.CreateStudy, request).study)

    def get_study(self, study: StudyRef) -> Status:
        return specs.from_study(self.call(self.stub.GetStudy, pb.GetStudyRequest(**_named(study))).study)

    def list_studies(self, after: str) -> list[Status]:
        return list(map(specs.from_study, self.call(self.stub.ListStudies, pb.ListStudiesRequest(after=after)).studies))

    def delete_study(self, study: StudyRef, allow_missing: bool) -> None:
        self.call(self.stub.DeleteStudy, pb.DeleteStudyRequest(**_named(study), allow_missing=allow_missing))

    def set_budget(self, study: StudyRef, budget: int) -> Status:
        request = pb.SetBudgetRequest(**_named(study), budget=budget)
        return specs.from_study(self.call(self.stub.SetBudget, request).study)

    def steer(self, study: StudyRef, action: Steering) -> Status:
        self._need(action)
        request = pb.SteerRequest(**_named(study), action=specs.STEERINGS.number[action])
        return specs.from_study(self.call(self.stub.Steer, request).study)

    def set_deadline(self, study: StudyRef, until: float | None) -> Status:
        self._need("deadlines")
        request = pb.SetDeadlineRequest(**_named(study))
        values.put_time(request.deadline, until)
        return specs.from_study(self.call(self.stub.SetDeadline, request).study)

    def compare(self, study: StudyRef, settings: Mapping[str, Params], runs: int, request_id: str) -> Status:
        self._need("compare")
        request = pb.CompareRequest(**_named(study), runs=runs, request_id=request_id or uuid.uuid4().hex)
        for name, params in settings.items():
            values.put_struct(request.settings.add(name=name).params, params)
        return specs.from_study(self.call(self.stub.Compare, request).study)

    def ask(self, study: StudyRef, count: int, lease: float | None, worker: str, request_id: str) -> Trials:
        request = pb.AskRequest(
            **_named(study), count=count, lease_seconds=lease, worker=worker, request_id=request_id or uuid.uuid4().hex
        )
        request.accept_columns, request.revision = True, REVISION
        reply = self.call(self.stub.Ask, request)
        if reply.HasField("columns"):
            return Trials(columns.from_columns(reply.columns))
        return Trials(map(results.from_trial, reply.trials), reply.finished)

    def tell(self, study: StudyRef, outcomes: Sequence[Outcome]) -> list[Receipt]:
        """The outcomes are all results or all failures."""
        if outcomes and outcomes[0].failure:
            failures = pb.FailRequest(**_named(study), runs=map(results.to_failed_run, outcomes))
            reply = self.call(self.stub.Fail, failures)
        else:
            request = pb.TellRequest(**_named(study))
            for (trial, number), value, _, _ in outcomes:
                if isinstance(value, dict):
                    self._need("named outputs")
                    request.results.add(id=trial, attempt=number, outputs=value)
                else:
                    request.results.add(id=trial, attempt=number, value=value)
            reply = self.call(self.stub.Tell, request)
        return list(map(results.RECEIPTS.name, reply.receipts))

    def renew(self, study: StudyRef, attempts: Sequence[Attempt], lease: float | None) -> list[bool]:
        request = pb.RenewLeasesRequest(**_named(study), leases=results.to_leases(attempts), lease_seconds=lease)
        return list(self.call(self.stub.RenewLeases, request).held)

    def release(self, study: StudyRef, attempts: Sequence[Attempt], worker: str, lost: bool) -> None:
        request = pb.ReleaseLeasesRequest(**_named(study), leases=results.to_leases(attempts), worker=worker, lost=lost)
        self.call(self.stub.ReleaseLeases, request)

    def add(self, study: StudyRef, earlier: Sequence[EarlierResult], request_id: str) -> int:
        if any(isinstance(result.value, dict) for result in earlier):
            self._need("named outputs")
        request = pb.AddResultsRequest(
            **_named(study), results=map(results.to_earlier, earlier), request_id=request_id or uuid.uuid4().hex
        )
        return self.call(self.stub.AddResults, request).first_id

    def enqueue(self, study: StudyRef, points: Sequence[Params], request_id: str, repeat: bool = False) -> int:
        if not repeat and self._is_older():
            logger.warning("the server at %s is an older zonat, which skips no repeated enqueue", self.address)
        request = pb.EnqueueTrialsRequest(
            **_named(study), request_id=request_id or uuid.uuid4().hex, skip_repeats=not repeat
        )
        for params in points:
            values.put_struct(request.params.add(), params)
        return self.call(self.stub.EnqueueTrials, request).first_id

    def keep_file(self, study: StudyRef, trial: int, name: str, data: bytes) -> None:
        self._need("kept files")
        self.call(self.stub.KeepFile, pb.KeepFileRequest(**_named(study), trial=trial, name=name, data=data))

    def list_files(self, study: StudyRef, trial: int) -> dict[str, int]:
        self._need("kept files")
        reply = self.call(self.stub.ListFiles, pb.ListFilesRequest(**_named(study), trial=trial))
        return dict(sorted(reply.sizes.items()))

    def read_file(self, study: StudyRef, trial: int, name: str, offset: int) -> bytes:
        self._need("kept files")
        request = pb.ReadFileRequest(**_named(study), trial=trial, name=name, offset=offset)
        return self.call(self.stub.ReadFile, request).data

    def best(self, study: StudyRef) -> Best:
        return answers.from_best(self.call(self.stub.GetBest, pb.GetBestRequest(**_named(study), revision=REVISION)))

    def front(self, study: StudyRef) -> list[Best]:
        self._need("fronts")
        front: list[Best] = []
        while True:
            reply = self.call(self.stub.GetFront, pb.GetFrontRequest(**_named(study), offset=len(front)))
            front += map(answers.from_best, reply.answers)
            if not reply.more:
                return front

    def distribution(self, study: StudyRef) -> Distribution:
        request = pb.GetDistributionRequest(**_named(study))
        return answers.from_distribution(self.call(self.stub.GetDistribution, request))

    def list_trials(self, study: StudyRef, after: int, count: int) -> list[Trial]:
        request = pb.ListTrialsRequest(**_named(study), after=after, count=count)
        return list(map(results.from_trial, self.call(self.stub.ListTrials, request).trials))
