"""The transport to a remote server, with retries."""

import random
import time
import uuid
from collections.abc import Sequence
from typing import Any

import grpc

from zonat_client import limits
from zonat_client.errors import InvalidInputError, UnavailableError, ZonatError
from zonat_client.parameters import Params
from zonat_client.records import Attempt, Best, Distribution, EarlierResult, Outcome, Receipt, Status, Trial, Trials
from zonat_client.spec import StudySpec
from zonat_client.transport import StudyRef
from zonat_client.wire import columns, results, specs, values
from zonat_client.wire.codes import ERRORS
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb
from zonat_client.wire.zonat.v1.zonat_pb2_grpc import ZonatServiceStub

# Calls have no deadline, as an ask may wait for a long fit. Pings find a server that died without a word.
PING_MS = 15_000
CHANNEL_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.keepalive_time_ms", PING_MS),
    ("grpc.keepalive_timeout_ms", PING_MS),
    ("grpc.http2.ping_timeout_ms", PING_MS),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_send_message_length", limits.REQUEST_BYTES),
)
# A server that is shutting down cancels the calls that it has not begun.
RETRIED = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


def _named(study: StudyRef) -> dict[str, Any]:
    return {"study": study.name, "study_uid": study.uid}


class GrpcTransport:
    def __init__(self, address: str, token: str | None, tls: bool, roots: bytes | None, wait: float) -> None:
        if tls:
            self._channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(roots), CHANNEL_OPTIONS)
        else:
            self._channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)
        self._stub = ZonatServiceStub(self._channel)
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._address, self._tls, self._wait = address, tls, wait
        self._revision = 1  # the server's, as far as is known

    def _call(self, method: Any, request: Any) -> Any:
        give_up, pause = None, 0.05
        while True:
            try:
                return method(request, metadata=self._metadata)
            except grpc.RpcError as error:
                code, details = error.code(), error.details()
            if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
                raise InvalidInputError(f"a request may hold {limits.REQUEST_BYTES >> 20} MiB at most: {details}")
            if code == grpc.StatusCode.UNIMPLEMENTED and method is self._stub.GetRevision:
                return pb.GetRevisionResponse(revision=1)
            if code not in RETRIED:
                raise ERRORS.get(code, ZonatError)(details)
            give_up = give_up or time.monotonic() + self._wait
            if time.monotonic() >= give_up:
                hint = "" if self._tls else " If it uses TLS, set ZONAT_TLS_CA to its certificate."
                raise UnavailableError(f"no server answered at {self._address} in {self._wait:g} s: {details}.{hint}")
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, 1.0)

    def _need_revision_2(self) -> None:
        """An older server would drop, without a word, the fields that it does not know."""
        if self._revision < 2:
            self._revision = self._call(self._stub.GetRevision, pb.GetRevisionRequest()).revision
        if self._revision < 2:
            raise InvalidInputError(
                f"the server at {self._address} is an older zonat, which knows no named outputs, constraints, "
                "`every` or `when`: upgrade it"
            )

    def create_study(self, spec: StudySpec, same_objective: bool) -> Status:
        if specs.needs_revision_2(spec):
            self._need_revision_2()
        request = pb.CreateStudyRequest(spec=specs.to_spec(spec), same_objective=same_objective)
        return specs.from_study(self._call(self._stub.CreateStudy, request).study)

    def get_study(self, study: StudyRef) -> Status:
        return specs.from_study(self._call(self._stub.GetStudy, pb.GetStudyRequest(**_named(study))).study)

    def list_studies(self, after: str) -> list[Status]:
        return list(
            map(specs.from_study, self._call(self._stub.ListStudies, pb.ListStudiesRequest(after=after)).studies)
        )

    def delete_study(self, study: StudyRef, allow_missing: bool) -> None:
        self._call(self._stub.DeleteStudy, pb.DeleteStudyRequest(**_named(study), allow_missing=allow_missing))

    def set_budget(self, study: StudyRef, budget: int) -> Status:
        request = pb.SetBudgetRequest(**_named(study), budget=budget)
        return specs.from_study(self._call(self._stub.SetBudget, request).study)

    def ask(self, study: StudyRef, count: int, lease: float | None, worker: str, request_id: str) -> Trials:
        request = pb.AskRequest(
            **_named(study), count=count, lease_seconds=lease, worker=worker, request_id=request_id or uuid.uuid4().hex
        )
        request.accept_columns = True
        reply = self._call(self._stub.Ask, request)
        if reply.HasField("columns"):
            return Trials(columns.from_columns(reply.columns))
        return Trials(map(results.from_trial, reply.trials), reply.finished)

    def tell(self, study: StudyRef, outcomes: Sequence[Outcome]) -> list[Receipt]:
        """The outcomes are all results or all failures."""
        if outcomes and outcomes[0].failure:
            failures = pb.FailRequest(**_named(study), runs=map(results.to_failed_run, outcomes))
            reply = self._call(self._stub.Fail, failures)
        else:
            request = pb.TellRequest(**_named(study))
            for (trial, number), value, _, _ in outcomes:
                if isinstance(value, dict):
                    self._need_revision_2()
                    request.results.add(id=trial, attempt=number, outputs=value)
                else:
                    request.results.add(id=trial, attempt=number, value=value)
            reply = self._call(self._stub.Tell, request)
        return list(map(results.RECEIPTS.name, reply.receipts))

    def renew(self, study: StudyRef, attempts: Sequence[Attempt], lease: float | None) -> list[bool]:
        request = pb.RenewLeasesRequest(**_named(study), leases=results.to_leases(attempts), lease_seconds=lease)
        return list(self._call(self._stub.RenewLeases, request).held)

    def release(self, study: StudyRef, attempts: Sequence[Attempt], worker: str, lost: bool) -> None:
        request = pb.ReleaseLeasesRequest(**_named(study), leases=results.to_leases(attempts), worker=worker, lost=lost)
        self._call(self._stub.ReleaseLeases, request)

    def add(self, study: StudyRef, earlier: Sequence[EarlierResult], request_id: str) -> int:
        if any(isinstance(result.value, dict) for result in earlier):
            self._need_revision_2()
        request = pb.AddResultsRequest(
            **_named(study), results=map(results.to_earlier, earlier), request_id=request_id or uuid.uuid4().hex
        )
        return self._call(self._stub.AddResults, request).first_id

    def enqueue(self, study: StudyRef, points: Sequence[Params], request_id: str) -> int:
        request = pb.EnqueueTrialsRequest(**_named(study), request_id=request_id or uuid.uuid4().hex)
        for params in points:
            values.put_struct(request.params.add(), params)
        return self._call(self._stub.EnqueueTrials, request).first_id

    def best(self, study: StudyRef) -> Best:
        return results.from_best(self._call(self._stub.GetBest, pb.GetBestRequest(**_named(study))))

    def distribution(self, study: StudyRef) -> Distribution:
        request = pb.GetDistributionRequest(**_named(study))
        return results.from_distribution(self._call(self._stub.GetDistribution, request))

    def list_trials(self, study: StudyRef, after: int, count: int) -> list[Trial]:
        request = pb.ListTrialsRequest(**_named(study), after=after, count=count)
        return list(map(results.from_trial, self._call(self._stub.ListTrials, request).trials))

    def close(self) -> None:
        self._channel.close()
