"""Exports: a row for every trial, made one at a time."""

import csv
import json
import math
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import chain
from types import SimpleNamespace
from typing import Any

from zonat_client.exchange.cells import choice_cells, guarded
from zonat_client.exchange.columns import SCENARIO, Columns
from zonat_client.parameters import Choice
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
    after = (SCENARIO, *AFTER_PARAMS) if spec.scenarios else AFTER_PARAMS
    for trial in trials:
        entry = {**_fields(trial, BEFORE_PARAMS), "params": trial.params, **_fields(trial, after)}
        if named or trial.outputs not in ({}, {VALUE: trial.value}):
            entry["outputs"] = {name: value if math.isfinite(value) else None for name, value in trial.outputs.items()}
        yield json.dumps(entry)


def _cell(value: Any) -> Any:
    """The csv module writes a float with the digits that give it back exactly, and None as nothing."""
    return guarded(value) if isinstance(value, str) else json.dumps(value) if isinstance(value, bool) else value


def _cells(trial: Trial, columns: Columns, choices: Mapping[str, Mapping[Any, str]]) -> Iterator[Any]:
    yield from map(_cell, _fields(trial, BEFORE_PARAMS).values())
    for name, parameter in columns.inputs.items():
        if (value := trial.params.get(name, trial.scenario if name == SCENARIO else None)) is None:
            yield from [None] * (parameter.size or 1)
        else:
            yield from [choices[name][value]] if name in choices else map(_cell, value if parameter.size else [value])
    yield from map(_cell, _fields(trial, AFTER_PARAMS).values())


def csv_lines(spec: StudySpec, trials: Iterable[Trial]) -> Iterator[str]:
    """The header names the outputs of all trials. They are fetched only once, as the study may be running."""
    columns, outputs, count = Columns(spec, {}), dict.fromkeys(spec.problem.outputs), 0
    choices = {name: choice_cells(p) for name, p in columns.inputs.items() if isinstance(p, Choice)}
    repeats_value = VALUE in outputs
    # `writerow` returns what `write` does. It quotes the characters of its own line ending, so that stays CR LF.
    line = csv.writer(SimpleNamespace(write=lambda text: text.removesuffix("\r\n"))).writerow
    with tempfile.SpooledTemporaryFile(SPOOLED_BYTES) as spool:
        for trial in trials:
            outputs |= dict.fromkeys(trial.outputs)
            repeats_value &= trial.outputs.get(VALUE, trial.value) == trial.value
            pickle.dump(trial, spool)
            count += 1
        spool.seek(0)
        names = [name for name in outputs if name != VALUE or not repeats_value]
        header = chain(BEFORE_PARAMS, *columns.elements.values(), AFTER_PARAMS, columns.of_outputs(names))
        yield line(map(guarded, header))
        for trial in (pickle.load(spool) for _ in range(count)):
            yield line([*_cells(trial, columns, choices), *map(trial.outputs.get, names)])
