"""Each call of the protocol, from its request to its reply."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise, takewhile
from typing import Any

from zonat_client import limits
from zonat_client.errors import InvalidInputError, brief
from zonat_client.numbers import as_time
from zonat_client.records import Best, Trial, Trials
from zonat_client.spec import check_name
from zonat_client.transport import StudyRef
from zonat_client.wire import REVISION, answers, columns, results, specs, values
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb
from zonat_server.study.issuing import Ask
from zonat_server.study.studies import Studies

TRIALS_A_PAGE = 1000
UPGRADE = "upgrade this client, which would miss that. In a client of your own, set the request's revision to 2"


def _ref(request: Any) -> StudyRef:
    return StudyRef(check_name(request.study), request.study_uid)


def _offset(request: pb.ReadFileRequest | pb.GetFrontRequest) -> int:
    if request.offset < 0:
        raise InvalidInputError(f"offset must be 0 or more, not {request.offset}")
    return request.offset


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


def _ask(request: pb.AskRequest) -> Ask:
    count, lease = values.given(request, "count", 1), values.given(request, "lease_seconds")
    return Ask(count, lease, request.worker, request.request_id)


def _handed(trials: Trials, request: pb.AskRequest) -> pb.AskResponse:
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


def _answer(best: Best) -> pb.GetBestResponse:
    """Without the parts that grow with the space, one by one, for as long as it does not fit in a reply."""
    message, left_out = answers.to_best(best), []
    parts: dict[str, list[tuple[Any, str]]] = {
        "the alternatives": [(message, "alternatives")] * bool(best.alternatives),
        "the compared settings": [(comparison, "params") for comparison in message.comparisons],
        "the ranges": [(message, "ranges")] * bool(best.ranges),
        "the parameters held back by a bound": [(message, "held_back")] * bool(best.held_back),
    }
    for part, fields in parts.items():
        if fields and message.ByteSize() > limits.REPLY_BYTES:
            left_out.append(part)
            for holder, field in fields:
                holder.ClearField(field)
    if left_out:
        message.note = f"{message.note} Left out, as too large for a reply: {', '.join(left_out)}.".lstrip()
    return message


class Handlers:
    """Methods for one request are named as in the protocol. All block, and raise `ZonatError`."""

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

    def Steer(self, request: pb.SteerRequest) -> pb.SteerResponse:
        status = self._studies.steer(_ref(request), specs.STEERINGS.name(request.action))
        return pb.SteerResponse(study=specs.to_study(status))

    def SetDeadline(self, request: pb.SetDeadlineRequest) -> pb.SetDeadlineResponse:
        until = values.given_time(request, "deadline")
        status = self._studies.set_deadline(_ref(request), None if until is None else as_time("deadline", until))
        return pb.SetDeadlineResponse(study=specs.to_study(status))

    def Compare(self, request: pb.CompareRequest) -> pb.CompareResponse:
        settings = {check_name(setting.name): values.get_struct(setting.params) for setting in request.settings}
        if len(settings) < len(request.settings):
            raise InvalidInputError("settings: two have the same name")
        status = self._studies.compare(_ref(request), settings, request.runs, request.request_id)
        return pb.CompareResponse(study=specs.to_study(status))

    def _check_revision(self, requests: Sequence[pb.AskRequest]) -> None:
        if any(request.revision < 2 for request in requests) and self._studies.spec_of(_ref(requests[0])).scenarios:
            name = brief(requests[0].study)
            raise InvalidInputError(f"each trial of study {name} must be run in its scenario: {UPGRADE}")

    def Ask(self, request: pb.AskRequest) -> pb.AskResponse:
        self._check_revision([request])
        ask = _ask(request)
        return _handed(self._studies.ask(_ref(request), ask.count, ask.lease, ask.worker, ask.request_id), request)

    def ask_without_fit(self, requests: Sequence[pb.AskRequest]) -> list[pb.AskResponse]:
        """Of one study: the replies up to the first request that needs a fit, as a batch mostly does."""
        if not (singles := list(takewhile(lambda request: request.count <= 1, requests))):
            return []
        self._check_revision(singles)
        return list(map(_handed, self._studies.ask_without_fit(_ref(singles[0]), list(map(_ask, singles))), singles))

    def tell_together(self, requests: Sequence[pb.TellRequest]) -> list[pb.TellResponse]:
        """Of one study: all or none."""
        outcomes = [results.from_result(result) for request in requests for result in request.results]
        receipts, replies = self._studies.tell(_ref(requests[0]), outcomes), []
        for first, end in pairwise(accumulate((len(request.results) for request in requests), initial=0)):
            note = next((text for at, text in receipts.notes.items() if first <= at < end), "")
            numbers = map(results.RECEIPTS.number.__getitem__, receipts[first:end])
            replies.append(pb.TellResponse(receipts=numbers, note=note))
        return replies

    def Fail(self, request: pb.FailRequest) -> pb.FailResponse:
        receipts = self._studies.tell(_ref(request), list(map(results.from_failed_run, request.runs)))
        return pb.FailResponse(receipts=map(results.RECEIPTS.number.__getitem__, receipts))

    def RenewLeases(self, request: pb.RenewLeasesRequest) -> pb.RenewLeasesResponse:
        attempts = list(map(results.from_lease, request.leases))
        return pb.RenewLeasesResponse(
            held=self._studies.renew(_ref(request), attempts, values.given(request, "lease_seconds"))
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
        first = self._studies.enqueue(_ref(request), points, request.request_id, not request.skip_repeats)
        return pb.EnqueueTrialsResponse(first_id=first)

    def KeepFile(self, request: pb.KeepFileRequest) -> pb.KeepFileResponse:
        self._studies.keep_file(_ref(request), request.trial, request.name, request.data)
        return pb.KeepFileResponse()

    def ListFiles(self, request: pb.ListFilesRequest) -> pb.ListFilesResponse:
        return pb.ListFilesResponse(sizes=self._studies.list_files(_ref(request), request.trial))

    def ReadFile(self, request: pb.ReadFileRequest) -> pb.ReadFileResponse:
        page = self._studies.read_file(_ref(request), request.trial, request.name, _offset(request))
        return pb.ReadFileResponse(data=page[: limits.REPLY_BYTES])

    def GetBest(self, request: pb.GetBestRequest) -> pb.GetBestResponse:
        best = self._studies.best(_ref(request))
        if request.revision < 2 and (best.goals or not best.feasible):
            caveat = "is one of a front" if best.goals else "likely breaks a limit"
            raise InvalidInputError(f"the answer of study {brief(request.study)} {caveat}: {UPGRADE}")
        return _answer(best)

    def GetFront(self, request: pb.GetFrontRequest) -> pb.GetFrontResponse:
        rest = self._studies.front(_ref(request))[_offset(request) :]
        page = list(_fitting(map(_answer, rest)))
        return pb.GetFrontResponse(answers=page, more=len(page) < len(rest))

    def GetDistribution(self, request: pb.GetDistributionRequest) -> pb.GetDistributionResponse:
        reply = answers.to_distribution(self._studies.distribution(_ref(request)))
        excess = reply.ByteSize() - limits.REPLY_BYTES
        while excess > 0 and reply.slices:
            excess -= reply.slices.pop().ByteSize()
        return reply

    def ListTrials(self, request: pb.ListTrialsRequest) -> pb.ListTrialsResponse:
        trials = self._studies.list_trials(_ref(request), request.after, values.given(request, "count", TRIALS_A_PAGE))
        return pb.ListTrialsResponse(trials=_fitting(map(_trial, trials)))
