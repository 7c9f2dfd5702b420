"""Exports: a row for every trial, made one at a time."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

from zonat_client.exchange.cells import choice_cells, guarded
from zonat_client.parameters import Choice, Parameter, element_names
from zonat_client.records import Trial
from zonat_client.spec import TRIAL_FIELDS

BEFORE_PARAMS, AFTER_PARAMS = TRIAL_FIELDS[:3], TRIAL_FIELDS[3:]


def _fields(trial: Trial, names: Iterable[str]) -> dict[str, Any]:
    fields = {name: getattr(trial, name) for name in names}
    for name in ("issued_at", "finished_at"):
        if fields.get(name) is not None:
            fields[name] = datetime.fromtimestamp(fields[name], UTC).isoformat(timespec="microseconds")
    return fields


def json_lines(trials: Iterable[Trial]) -> Iterator[str]:
    for trial in trials:
        yield json.dumps({**_fields(trial, BEFORE_PARAMS), "params": trial.params, **_fields(trial, AFTER_PARAMS)})


def _cell(value: Any) -> Any:
    """The csv module writes a float with the digits that give it back exactly, and None as nothing."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return guarded(value) if isinstance(value, str) else value


def csv_lines(parameters: Mapping[str, Parameter], trials: Iterable[Trial]) -> Iterator[str]:
    # `writerow` returns what `write` does. It quotes the characters of its own line ending, so that stays CR LF.
    line = csv.writer(SimpleNamespace(write=lambda text: text.removesuffix("\r\n"))).writerow
    choices = {name: choice_cells(p) for name, p in parameters.items() if isinstance(p, Choice)}
    columns = (column for item in parameters.items() for column in element_names(*item))
    yield line(map(guarded, (*BEFORE_PARAMS, *columns, *AFTER_PARAMS)))
    for trial in trials:
        cells = list(map(_cell, _fields(trial, BEFORE_PARAMS).values()))
        for name in parameters:
            value = trial.params[name]
            if name in choices:
                cells.append(choices[name][value])
            else:
                cells += map(_cell, value if isinstance(value, list) else [value])
        yield line([*cells, *map(_cell, _fields(trial, AFTER_PARAMS).values())])
