"""Each call of the protocol, from its request to its reply."""

from collections.abc import Iterable
from typing import Any

from zonat_client import limits
from zonat_client.records import Trial
from zonat_client.spec import check_name
from zonat_client.transport import StudyRef
from zonat_client.wire import columns, results, specs, values
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb
from zonat_server.study.studies import Studies

REVISION = 2
TRIALS_A_PAGE = 1000


def _ref(request: Any) -> StudyRef:
    return StudyRef(check_name(request.study), request.study_uid)


def _given(request: Any, field: str, default: Any = None) -> Any:
    return getattr(request, field) if request.HasField(field) else default


def _fitting(messages: Iterable[Any]) -> Iterable[Any]:
    """As many as fit in a reply, and at least one."""
    size = 0
    for at, message in enumerate(messages):
        size += message.ByteSize() + 5
        if at and size > limits.REPLY_BYTES:
            return
        yield message


def _trial(trial: Trial) -> pb.Trial:
    results.put_trial(message := pb.Trial(), trial)
    return message


class Handlers:
    """The methods are named as in the protocol. They block, and raise `ZonatError`."""

    def __init__(self, studies: Studies) -> None:
        self._studies = studies

    def GetRevision(self, request: pb.GetRevisionRequest) -> pb.GetRevisionResponse:
        return pb.GetRevisionResponse(revision=REVISION)

    def CreateStudy(self, request: pb.CreateStudyRequest) -> pb.CreateStudyResponse:
        status = self._studies.create_study(specs.from_spec(request.spec), request.same_objective)
        return pb.CreateStudyResponse(study=specs.to_study(status))

    def GetStudy(self, request: pb.GetStudyRequest) -> pb.GetStudyResponse:
        return pb.GetStudyResponse(study=specs.to_study(self._studies.get_study(_ref(request))))

    def ListStudies(self, request: pb.ListStudiesRequest) -> pb.ListStudiesResponse:
        return pb.ListStudiesResponse(studies=_fitting(map(specs.to_study, self._studies.list_studies(request.after))))

    def DeleteStudy(self, request: pb.DeleteStudyRequest) -> pb.DeleteStudyResponse:
        self._studies.delete_study(_ref(request), request.allow_missing)
        return pb.DeleteStudyResponse()

    def SetBudget(self, request: pb.SetBudgetRequest) -> pb.SetBudgetResponse:
        return pb.SetBudgetResponse(study=specs.to_study(self._studies.set_budget(_ref(request), request.budget)))

    def Ask(self, request: pb.AskRequest, *, may_fit: bool = True) -> pb.AskResponse:
        count, lease = _given(request, "count", 1), _given(request, "lease_seconds")
        trials = self._studies.ask(_ref(request), count, lease, request.worker, request.request_id, may_fit=may_fit)
        reply = pb.AskResponse(finished=trials.finished)
        if request.accept_columns and len(trials) > 1 and columns.fit_columns(trials):
            columns.put_columns(reply.columns, trials)
        else:
            for trial in trials:
                results.put_trial(reply.trials.add(), trial)
            if reply.ByteSize() > limits.REPLY_BYTES:  # a repeat, of trials that have results by now
                for message in reply.trials:
                    message.ClearField("outputs")
        return reply

    def Tell(self, request: pb.TellRequest) -> pb.TellResponse:
        receipts = self._studies.tell(_ref(request), list(map(results.from_result, request.results)))
        return pb.TellResponse(receipts=map(results.RECEIPTS.number.__getitem__, receipts), note=receipts.note)

    def Fail(self, request: pb.FailRequest) -> pb.FailResponse:
        receipts = self._studies.tell(_ref(request), list(map(results.from_failed_run, request.runs)))
        return pb.FailResponse(receipts=map(results.RECEIPTS.number.__getitem__, receipts))

    def RenewLeases(self, request: pb.RenewLeasesRequest) -> pb.RenewLeasesResponse:
        attempts = list(map(results.from_lease, request.leases))
        return pb.RenewLeasesResponse(
            held=self._studies.renew(_ref(request), attempts, _given(request, "lease_seconds"))
        )

    def ReleaseLeases(self, request: pb.ReleaseLeasesRequest) -> pb.ReleaseLeasesResponse:
        attempts = list(map(results.from_lease, request.leases))
        self._studies.release(_ref(request), attempts, request.worker, request.lost)
        return pb.ReleaseLeasesResponse()

    def AddResults(self, request: pb.AddResultsRequest) -> pb.AddResultsResponse:
        earlier = list(map(results.from_earlier, request.results))
        return pb.AddResultsResponse(first_id=self._studies.add(_ref(request), earlier, request.request_id))

    def EnqueueTrials(self, request: pb.EnqueueTrialsRequest) -> pb.EnqueueTrialsResponse:
        points = list(map(values.get_struct, request.params))
        return pb.EnqueueTrialsResponse(first_id=self._studies.enqueue(_ref(request), points, request.request_id))

    def GetBest(self, request: pb.GetBestRequest) -> pb.GetBestResponse:
        return results.to_best(self._studies.best(_ref(request)))

    def GetDistribution(self, request: pb.GetDistributionRequest) -> pb.GetDistributionResponse:
        return results.to_distribution(self._studies.distribution(_ref(request)))

    def ListTrials(self, request: pb.ListTrialsRequest) -> pb.ListTrialsResponse:
        trials = self._studies.list_trials(_ref(request), request.after, _given(request, "count", TRIALS_A_PAGE))
        return pb.ListTrialsResponse(trials=_fitting(map(_trial, trials)))
