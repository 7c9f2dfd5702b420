"""Imports: the rows of a file as results of a study."""

import io
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from zonat_client import limits
from zonat_client.errors import InvalidInputError, brief
from zonat_client.exchange.cells import choice_cells, unguarded
from zonat_client.exchange.columns import OUTPUT, Columns, label, loose
from zonat_client.exchange.decimals import Decimals
from zonat_client.exchange.sources import Objects, Row, Table
from zonat_client.parameters import Bool, Choice, Parameter, Scalar, active_params
from zonat_client.records import EarlierResult, Failure, Outputs, TrialState
from zonat_client.spec import TRIAL_FIELDS
from zonat_client.terms import VALUE

NOT_RESULTS = (TrialState.RUNNING, TrialState.WAITING, TrialState.REFUNDED)
FAILED = (TrialState.FAILED, "fail")  # the second is Optuna's
PRUNED = "pruned"  # by Optuna, whose value is then that of a run cut short
FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0", "0,0"), False),
}
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass
class Reading:
    results: list[EarlierResult] = field(default_factory=list)
    unfinished: int = 0  # rows of an export that are running, waiting or refunded
    ignored: list[str] = field(default_factory=list)  # columns
    further: list[str] = field(default_factory=list)  # outputs that no term needs


class _CellError(ValueError):
    """Its arguments are the column and the cause."""


def _is_empty(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _word(cell: Any) -> str:
    return loose(cell) if isinstance(cell, str) else ""


def _elements(parameter: Parameter) -> list[Parameter]:
    """A parameter for each element, so that a complaint can name the element's own column."""
    if isinstance(parameter, Choice) or not parameter.size:
        return [parameter]
    if isinstance(parameter, Bool):
        return [Bool()] * parameter.size
    keys = ("low", "high", "every")
    entries = zip(*map(parameter.each, keys), strict=True)
    return [parameter.model_copy(update=dict(zip(keys, each, strict=True), size=None)) for each in entries]


def _without(names: Sequence[str], result: EarlierResult) -> EarlierResult:
    """A column of notes may hold a number here and there."""
    if not isinstance(result.value, dict):
        return result
    return result._replace(value={name: value for name, value in result.value.items() if name not in names} or None)


class _Choices:
    """Finds a choice as an export spells it, else as it was written, else loosely if only one fits."""

    def __init__(self, parameter: Choice, in_table: bool) -> None:
        self._exact: dict[str, Scalar] = {choice: choice for choice in parameter.choices if isinstance(choice, str)}
        self._loose: dict[str, set[Scalar]] = defaultdict(set)
        for choice, cell in choice_cells(parameter).items():
            self._loose[loose(str(choice))].add(choice)
            if in_table:
                self._exact[cell] = choice
        self.has_numbers = any(not isinstance(choice, str | bool) for choice in parameter.choices)

    def find(self, cell: str) -> Scalar | None:
        if (choice := self._exact.get(cell, self._exact.get(cell.strip()))) is not None:
            return choice
        fitting = self._loose.get(loose(unguarded(cell)), set())
        if len(fitting) > 1:
            raise ValueError(f"{brief(cell)} could be any of {brief(sorted(fitting, key=str))}")
        return next(iter(fitting), None)


class _Reader:
    def __init__(
        self, source: Table | Objects, parameters: Mapping[str, Parameter], columns: Columns, decimal: str | None
    ) -> None:
        self._source, self._parameters, self._in_table = source, parameters, isinstance(source, Table)
        self._columns, self._needed = columns.elements, columns.needed
        self._further: dict[str, bool] = {}  # whether it has held only numbers
        self._elements = {name: _elements(parameter) for name, parameter in parameters.items()}
        self._choices = {name: _Choices(p, self._in_table) for name, p in parameters.items() if isinstance(p, Choice)}
        self._decimals = Decimals(decimal, source.usual_decimal, self._number_cells)

    def _number_cells(self) -> Iterator[tuple[str, str]]:
        texts = {"state", "failure", "message", *self._choices}
        with suppress(InvalidInputError):  # a broken row is reported when its turn comes
            for row in self._source.rows():
                yield from (entry for entry in row.cells.items() if isinstance(entry[1], str) and entry[0] not in texts)

    def _number(self, column: str, cell: Any) -> float:
        if isinstance(cell, str):
            return self._decimals.read(column, cell)
        if isinstance(cell, bool) or not isinstance(cell, int | float):
            raise ValueError(f"{brief(cell)} is not a number")
        return float(cell)

    def _choice(self, column: str, cell: Any) -> Any:
        choices = self._choices[column]
        found = choices.find(cell) if isinstance(cell, str) else None
        if found is None and isinstance(cell, str) and choices.has_numbers and any(map(str.isdecimal, cell)):
            return self._number(column, cell)
        return cell if found is None else found

    def _element(self, parameter: Parameter, column: str, cell: Any) -> Any:
        try:
            if isinstance(parameter, Choice):
                return parameter.typed(self._choice(column, cell))
            if _is_empty(cell):
                raise ValueError("is empty")
            if isinstance(parameter, Bool):
                return parameter.typed(FLAGS.get(loose(str(cell)), cell))
            return parameter.typed(self._number(column, cell))
        except (ValueError, OverflowError) as error:
            raise _CellError(column, error) from None

    def _parameter(self, name: str, cells: Mapping[str, Any]) -> Any:
        columns, size = self._columns[name], self._parameters[name].size
        if size and name in cells and columns[0] not in cells:
            given = self._list(name, cells[name], size)
        else:
            given = [self._cell(cells, column) for column in columns]
        values = list(map(self._element, self._elements[name], columns, given))
        return values if size else values[0]

    @staticmethod
    def _cell(cells: Mapping[str, Any], column: str) -> Any:
        if column not in cells:
            raise _CellError(column, "is missing")
        return cells[column]

    @staticmethod
    def _list(name: str, cell: Any, size: int) -> list[Any]:
        try:
            entries = json.loads(cell.lower()) if isinstance(cell, str) else cell
        except (ValueError, RecursionError):
            entries = None
        if not isinstance(entries, list) or len(entries) != size:
            raise _CellError(name, f"must be a list of {size}, not {brief(cell)}")
        return entries

    def _output(self, column: str, cell: Any) -> float:
        if isinstance(cell, bool) or (isinstance(cell, str) and cell.strip().lower() in ("true", "false")):
            return float(FLAGS[loose(str(cell))])
        return self._number(column, cell)

    def _further_outputs(self, row: Row) -> Outputs:
        outputs = {}
        for name, cell in row.further.items():
            try:
                if self._further.setdefault(name, True):
                    outputs[name] = self._output(OUTPUT + name, cell)
            except (ValueError, OverflowError):
                self._further[name] = False
        return outputs

    def _needed_output(self, name: str, cells: Mapping[str, Any], failed: bool) -> float | None:
        """None if a run that failed did not give it."""
        key = VALUE if name == VALUE and OUTPUT + name not in cells else OUTPUT + name
        cell = cells.get(key) if failed else self._cell(cells, key)
        try:
            if _is_empty(cell) and not failed:
                raise ValueError("is empty")
            value = None if _is_empty(cell) else (self._number if key == VALUE else self._output)(key, cell)
        except (ValueError, OverflowError) as error:
            hint = "" if "--decimal" in str(error) else "; for a run that failed, write nan"
            raise _CellError(key, f"{error}{hint}") from None
        if key == VALUE and failed and value is not None and math.isfinite(value):
            raise _CellError(key, f"is {value!r}, but the row says that the run failed; clear one of the two")
        return value

    def _outcome(self, row: Row) -> tuple[float | Outputs | None, Failure | None]:
        kind = _word(row.cells.get("failure"))
        failure = Failure(kind) if kind in tuple(Failure) else None
        if _word(row.cells.get("state")) in FAILED:
            failure = failure or Failure.ERROR
        given = {name: self._needed_output(name, row.cells, bool(failure)) for name in self._needed}
        outputs = {name: value for name, value in given.items() if value is not None} | self._further_outputs(row)
        if outputs.keys() - {VALUE} or (outputs and failure and math.isfinite(outputs[VALUE])):
            return outputs, failure  # the server names an output that is not finite
        if math.isfinite(value := outputs.get(VALUE, math.nan)):
            return value, None
        return None, failure or Failure.NON_FINITE

    def _seed(self, cell: Any) -> int:
        try:
            seed = 0.0 if _is_empty(cell) else self._number("seed", cell)
            if not (seed.is_integer() and 0 <= seed <= limits.SEED):
                raise ValueError(f"must be a whole number from 0 to {limits.SEED}, not {brief(cell)}")
        except (ValueError, OverflowError) as error:
            raise _CellError("seed", f"{error}; it may be left out") from None
        return int(seed)

    def _result(self, row: Row) -> EarlierResult:
        cells = row.cells
        params = active_params(self._parameters, lambda name: self._parameter(name, cells))
        value, failure = self._outcome(row)
        message = str(cells.get("message") or "") if failure else ""
        seed = self._seed(cells.get("seed"))
        return EarlierResult(params, value, seed, failure, unguarded(message) if self._in_table else message)

    def _add(self, reading: Reading, row: Row) -> None:
        if self._in_table and all(map(_is_empty, row.cells.values())):
            return
        state = _word(row.cells.get("state"))
        results = [VALUE] if VALUE in row.cells else [OUTPUT + name for name in self._needed]
        if state == PRUNED or (state in NOT_RESULTS and all(_is_empty(row.cells.get(key)) for key in results)):
            reading.unfinished += 1
            return
        if len(reading.results) == limits.IMPORT_ROWS:
            raise InvalidInputError(f"{row.place}: is past the limit of {limits.IMPORT_ROWS:,} results in one import")
        try:
            reading.results.append(self._result(row))
        except _CellError as error:
            column, cause = error.args
            raise InvalidInputError(f"{row.place}, {self._source.noun} {label(column)!r}: {cause}") from None

    def read(self) -> Reading:
        reading = Reading()
        for row in self._source.rows():
            self._add(reading, row)
        reading.further = [name for name, numeric in self._further.items() if numeric]
        notes = [name for name, numeric in self._further.items() if not numeric]
        reading.ignored = [name for name in self._source.ignored if name not in TRIAL_FIELDS] + notes
        if notes:
            reading.results = [_without(notes, result) for result in reading.results]
        return reading


def read_results(
    data: bytes,
    parameters: Mapping[str, Parameter],
    needed: Sequence[str] = (VALUE,),
    *,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Reading:
    """The results in a CSV or JSON Lines file. `decimal` is "." or ","; by default the file's own cells show it."""
    if data.startswith(WORKBOOKS):
        raise InvalidInputError("it is a workbook or an archive; save it as CSV")

    def text() -> io.TextIOWrapper:
        # A bad byte in a column that nobody reads is no reason to stop; in any other, the cell is refused.
        return io.TextIOWrapper(io.BytesIO(data), encoding or json.detect_encoding(data), "replace", newline="")

    try:
        start = text().read(1000)
    except (LookupError, UnicodeError) as error:
        raise InvalidInputError(f"--encoding: {error}") from None
    try:
        source = (Objects if Objects.START.match(start) else Table)(text, columns := Columns(parameters, needed))
        return _Reader(source, parameters, columns, decimal).read()
    except InvalidInputError as error:
        if "\N{REPLACEMENT CHARACTER}" not in str(error):
            raise
        raise InvalidInputError(f"{error}. If the file is not UTF-8, say what it is, as in --encoding cp1252") from None
