"""Exports: a row for every trial, made one at a time."""

import csv
import json
import math
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

from zonat_client.exchange.cells import choice_cells, guarded
from zonat_client.exchange.columns import Columns
from zonat_client.parameters import Choice, element_names
from zonat_client.records import Trial
from zonat_client.spec import TRIAL_FIELDS, StudySpec
from zonat_client.terms import VALUE

BEFORE_PARAMS, AFTER_PARAMS = TRIAL_FIELDS[:3], TRIAL_FIELDS[3:]
SPOOLED_BYTES = 2**24  # in memory; more go to a temporary file


def _fields(trial: Trial, names: Iterable[str]) -> dict[str, Any]:
    fields = {name: getattr(trial, name) for name in names}
    for name in ("issued_at", "finished_at"):
        if fields.get(name) is not None:
            fields[name] = datetime.fromtimestamp(fields[name], UTC).isoformat(timespec="microseconds")
    return fields


def json_lines(spec: StudySpec, trials: Iterable[Trial]) -> Iterator[str]:
    named = spec.problem.outputs != (VALUE,)
    for trial in trials:
        entry = {**_fields(trial, BEFORE_PARAMS), "params": trial.params, **_fields(trial, AFTER_PARAMS)}
        if named or trial.outputs not in ({}, {VALUE: trial.value}):
            entry["outputs"] = {name: value if math.isfinite(value) else None for name, value in trial.outputs.items()}
        yield json.dumps(entry)


def _cell(value: Any) -> Any:
    """The csv module writes a float with the digits that give it back exactly, and None as nothing."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return guarded(value) if isinstance(value, str) else value


def csv_lines(spec: StudySpec, trials: Iterable[Trial]) -> Iterator[str]:
    """The header names the outputs of all trials. They are fetched only once, as the study may be running."""
    outputs, count = dict.fromkeys(spec.problem.outputs), 0
    repeats_value = VALUE in outputs
    with tempfile.SpooledTemporaryFile(SPOOLED_BYTES) as spool:
        for trial in trials:
            outputs |= dict.fromkeys(trial.outputs)
            repeats_value &= trial.outputs.get(VALUE, trial.value) == trial.value
            pickle.dump(trial, spool)
            count += 1
        spool.seek(0)
        names = [name for name in outputs if name != VALUE or not repeats_value]
        yield from _rows(spec, names, (pickle.load(spool) for _ in range(count)))


def _rows(spec: StudySpec, outputs: list[str], trials: Iterable[Trial]) -> Iterator[str]:
    parameters = spec.parameters
    # `writerow` returns what `write` does. It quotes the characters of its own line ending, so that stays CR LF.
    line = csv.writer(SimpleNamespace(write=lambda text: text.removesuffix("\r\n"))).writerow
    choices = {name: choice_cells(p) for name, p in parameters.items() if isinstance(p, Choice)}
    columns = (column for item in parameters.items() for column in element_names(*item))
    yield line(map(guarded, (*BEFORE_PARAMS, *columns, *AFTER_PARAMS, *Columns(parameters).of_outputs(outputs))))
    for trial in trials:
        cells = list(map(_cell, _fields(trial, BEFORE_PARAMS).values()))
        for name, parameter in parameters.items():
            if (value := trial.params.get(name)) is None:
                cells += [None] * (parameter.size or 1)
            elif name in choices:
                cells.append(choices[name][value])
            else:
                cells += map(_cell, value if isinstance(value, list) else [value])
        yield line([*cells, *map(_cell, _fields(trial, AFTER_PARAMS).values()), *map(trial.outputs.get, outputs)])
