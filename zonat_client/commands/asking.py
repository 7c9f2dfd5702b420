"""Where `zonat ask` takes its trials from."""

import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

from zonat_client.commands.options import Target
from zonat_client.connection import reach
from zonat_client.wire import REVISION
from zonat_client.wire.channel import Channel
from zonat_client.wire.values import from_scalar, get_struct
from zonat_client.wire.zonat.v1.zonat_pb2 import AskRequest, GetStudyRequest

PRINTED = ("seed", "group", "role", "attempt")


class Request(NamedTuple):
    name: str
    most: int
    lease: float | None
    worker: str
    request_id: str


class Standing(NamedTuple):
    """Of a study that has nothing to give."""

    paused: bool
    reason: str  # why it stopped


Taken = tuple[list[dict[str, Any]], bool]  # the lines to print, and whether the study is finished


def _line(trial: Any, params: Mapping[str, Any], scenario: object) -> dict[str, Any]:
    line = {"id": trial.id, "params": params, **{field: getattr(trial, field) for field in PRINTED}}
    return line if scenario is None else line | {"scenario": scenario}


class FromDatabase:
    def __init__(self, target: Target, request: Request) -> None:
        self._client, self._request = target.open(), request

    def take(self) -> Taken:
        name, most, lease, worker, request_id = self._request
        trials = self._client.study(name).ask(most, lease=lease, worker=worker, request_id=request_id)
        return [_line(trial, trial.params, trial.scenario) for trial in trials], trials.finished

    def standing(self) -> Standing:
        status = self._client.study(self._request.name).status()
        return Standing(status.state == "paused", status.reason)

    def close(self) -> None:
        self._client.close()


class FromServer:
    """On the bare protocol: a `Study` checks its definition with pydantic, which takes as long to load as gRPC."""

    def __init__(self, target: Target, request: Request) -> None:
        self._channel, self._request = reach(Channel, target.address, **target.access()), request
        self._study: Any = None

    def _fetch(self) -> Any:
        return self._channel.call(self._channel.stub.GetStudy, GetStudyRequest(study=self._request.name)).study

    def _typed(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """In the study's order, with ints and choices as they were written: the wire carries doubles."""
        typed = {}
        for parameter in self._study.spec.parameters:
            if (value := params.get(parameter.name)) is None:
                continue
            if parameter.HasField("integer"):
                value = list(map(int, value)) if isinstance(value, list) else int(value)
            elif parameter.HasField("choice"):
                value = next(choice for choice in map(from_scalar, parameter.choice.choices) if choice == value)
            typed[parameter.name] = value
        return typed

    def take(self) -> Taken:
        name, most, lease, worker, request_id = self._request
        self._study = self._study or self._fetch()
        request = AskRequest(study=name, study_uid=self._study.uid, count=most, lease_seconds=lease, worker=worker)
        request.request_id, request.revision = request_id or uuid.uuid4().hex, REVISION
        reply = self._channel.call(self._channel.stub.Ask, request)
        lines = [_line(t, self._typed(get_struct(t.params)), from_scalar(t.scenario)) for t in reply.trials]
        return lines, reply.finished

    def standing(self) -> Standing:
        study = self._fetch()
        return Standing(study.paused, study.reason)

    def close(self) -> None:
        self._channel.close()
