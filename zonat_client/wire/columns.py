"""The trials of an ask as columns, which take a few calls of the protobuf library and not dozens for each trial."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from zonat_client.records import Trial, TrialState
from zonat_client.wire import values
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb


def fit_columns(trials: Sequence[Trial]) -> bool:
    """Not always so in the reply to a repeated ask, as some of its trials may have moved on; and with `when`, trials
    may have different parameters.
    """
    first = trials[0]
    shared = TrialState.RUNNING, first.worker, first.issued_at, first.params.keys(), None
    return all(
        (trial.state, trial.worker, trial.issued_at, trial.params.keys(), trial.scenario) == shared for trial in trials
    )


def _put_parameter(message: pb.ParameterColumn, cells: list[Any]) -> None:
    if isinstance(cells[0], list):
        message.size, cells = len(cells[0]), list(chain.from_iterable(cells))
    if set(map(type, cells)) <= {float, int}:
        message.numbers.extend(cells)
    else:
        for cell in cells:
            values.put_value(message.values.add(), cell)


def _get_parameter(message: pb.ParameterColumn) -> list[Any]:
    cells, size = message.numbers[:] or list(map(values.get_value, message.values)), message.size
    return [cells[at : at + size] for at in range(0, len(cells), size)] if size else cells


def put_columns(message: pb.TrialColumns, trials: Sequence[Trial]) -> None:
    message.ids.extend([trial.id for trial in trials])
    message.seeds.extend([trial.seed for trial in trials])
    message.groups.extend([trial.group for trial in trials])
    message.roles.extend([trial.role for trial in trials])
    message.attempts.extend([trial.attempt for trial in trials])
    message.lost.extend([trial.lost for trial in trials])
    message.worker = trials[0].worker
    values.put_time(message.issue_time, trials[0].issued_at)
    for name in trials[0].params:
        _put_parameter(message.params.add(name=name), [trial.params[name] for trial in trials])


def from_columns(message: pb.TrialColumns) -> list[Trial]:
    names = [column.name for column in message.params]
    rows = zip(*map(_get_parameter, message.params), strict=True)
    params = [dict(zip(names, row, strict=True)) for row in rows]
    columns = message.ids, params, message.seeds, message.groups, message.roles, message.attempts, message.lost
    worker, issued_at = message.worker, values.get_time(message.issue_time)
    return [
        Trial(number, params, seed, group, role, attempt=attempt, lost=lost, worker=worker, issued_at=issued_at)
        for number, params, seed, group, role, attempt, lost in zip(*(column[:] for column in columns), strict=True)
    ]
