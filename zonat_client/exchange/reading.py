"""Imports: the rows of a file as results of a study."""

import io
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from zonat_client import limits
from zonat_client.conditions import active_params
from zonat_client.errors import InvalidInputError, brief
from zonat_client.exchange.cells import choice_cells, loose, unguarded
from zonat_client.exchange.columns import OUTPUT, SCENARIO, Columns
from zonat_client.exchange.decimals import Decimals, readings
from zonat_client.exchange.sources import Objects, Row, Table
from zonat_client.parameters import Bool, Choice, Int, Parameter, Scalar
from zonat_client.records import EarlierResult, Failure, Outputs, TrialState
from zonat_client.terms import VALUE

NEVER_RESULTS = (TrialState.REFUNDED, "pruned")  # the value of Optuna's pruned trial is that of a run cut short
UNFINISHED, FAILED = (TrialState.RUNNING, TrialState.WAITING), (TrialState.FAILED, "fail")
FAILURES = {kind.value: kind for kind in Failure}
BLANKS = {"", "-", "na", "n/a", "#n/a", "<na>", "null", "none"}
FLAGS = dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0", "1,0"), True)
FLAGS |= dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0", "0,0"), False)
SEED, SEED_HINT = Int(0, limits.SEED), "; the column may be left out"


class Reading(NamedTuple):
    results: list[EarlierResult]
    unfinished: int  # rows that are running, waiting, refunded or pruned, or failed before they had a whole point
    ignored: list[str]  # columns
    further: list[str]  # outputs that no term needs


class _CellError(Exception):
    """Its arguments are the key, the cell and the cause."""


def _element_at(parameter: Parameter, at: int) -> Parameter:
    """So that a complaint can name the element's own column."""
    if isinstance(parameter, Choice) or not parameter.size:
        return parameter
    own = {key: parameter.each(key)[at] for key in ("low", "high", "every") if hasattr(parameter, key)}
    return parameter.model_copy(update=own | {"size": None})


class _Reader:
    def __init__(self, source: Table | Objects, columns: Columns, decimal: str | None) -> None:
        self._source, self._columns, self._in_table = source, columns, isinstance(source, Table)
        self._kinds = {n: [_element_at(p, at) for at in range(p.size or 1)] for n, p in columns.inputs.items()}
        self._choices = {name: self._spellings(p) for name, p in columns.inputs.items() if isinstance(p, Choice)}
        self._decimals = Decimals(decimal, source.usual_decimal, self._number_cells())
        self._notes: set[str] = set()  # further outputs that turn out to hold text

    def _spellings(self, parameter: Choice) -> dict[str, Scalar]:
        as_written = {choice: choice for choice in parameter.choices if isinstance(choice, str)}
        return as_written | {cell: choice for choice, cell in choice_cells(parameter).items() if self._in_table}

    def _number_cells(self) -> Iterator[tuple[str, str]]:
        texts = {"message", *self._choices}
        with suppress(InvalidInputError):  # a broken row is reported when its turn comes
            for _, row in self._source.rows():
                read = (key for key in row if key in self._columns.sought or key.startswith(OUTPUT))
                yield from ((key, row[key]) for key in read if key not in texts and isinstance(row[key], str))

    def _number(self, key: str, cell: Any) -> float:
        return float(cell) if type(cell) in (int, float) else self._decimals.read(key, str(cell))

    def _choice(self, key: str, choices: Sequence[Scalar], cell: str) -> Scalar:
        """As an export spells it, else as it was written, else loosely if only one fits, else as a number."""
        if (choice := self._choices[key].get(cell, self._choices[key].get(cell.strip()))) is not None:
            return choice
        if len(fitting := [choice for choice in choices if loose(choice) == loose(unguarded(cell))]) > 1:
            raise ValueError(f"{brief(cell)} could be any of {brief(fitting)}")
        is_number = any(type(choice) in (int, float) for choice in choices) and any(map(str.isdecimal, cell))
        self._choices[key][cell] = fitting[0] if fitting else self._number(key, cell) if is_number else cell
        return self._choices[key][cell]

    def _element(self, kind: Parameter, key: str, cell: Any, hint: str = "") -> Any:
        try:
            if isinstance(kind, Choice):
                return kind.typed(self._choice(key, kind.choices, cell) if isinstance(cell, str) else cell)
            return kind.typed(FLAGS.get(loose(cell), cell) if isinstance(kind, Bool) else self._number(key, cell))
        except (ValueError, OverflowError) as error:
            raise _CellError(key, cell, f"{error}{hint}" if loose(cell) else "is empty") from None

    def _input(self, name: str, row: Row) -> Any:
        keys, size = self._columns.elements[name], self._columns.inputs[name].size
        if size and name in row and keys[0] not in row:
            with suppress(ValueError, RecursionError):
                row[name] = json.loads(row[name].lower()) if isinstance(row[name], str) else row[name]
            if not isinstance(cells := row[name], list) or len(cells) != size:
                raise _CellError(name, cells, f"must be a list of {size}, not {brief(cells)}")
        elif absent := [key for key in keys if key not in row]:
            raise _CellError(absent[0], None, f"is missing. {self._columns.remedy(absent[0], row)}")
        else:
            cells = [row[key] for key in keys]
        values = list(map(self._element, self._kinds[name], keys, cells))
        return values if size else values[0]

    def _outputs(self, row: Row) -> Outputs:
        outputs = {}
        for key, cell in row.items():
            if (name := self._columns.output(key, row)) and (word := loose(cell)) not in BLANKS:
                try:
                    outputs[name] = float(FLAGS[word]) if word in ("true", "false") else self._number(key, cell)
                except (ValueError, OverflowError) as error:
                    if key in self._columns.sought or len(readings(word)) > 1:
                        hint = "" if readings(word) else "; for a run that failed, write nan or nothing"
                        raise _CellError(key, cell, f"{error}{hint}") from None
                    self._notes.add(name)
        return outputs

    def _outcome(self, row: Row, outputs: Outputs) -> tuple[float | Outputs | None, Failure | None]:
        failure = FAILURES.get(loose(row.get("failure")), Failure.ERROR if loose(row.get("state")) in FAILED else None)
        lacking = [name for name in self._columns.needed if name not in outputs]
        if lacking and not failure and (absent := [name for name in self._columns.missing(row) if name in lacking]):
            raise _CellError(absent[0], None, f"is missing. {self._columns.remedy(absent[0], row)}")
        if outputs.keys() <= {VALUE} and not math.isfinite(outputs.get(VALUE, math.nan)):
            return None, failure or Failure.NON_FINITE
        if failure and VALUE in outputs and OUTPUT + VALUE not in row:
            raise _CellError(VALUE, None, "has a result, but the row says that the run failed; clear one of the two")
        if len(lacking) == len(self._columns.needed):
            return outputs, failure or Failure.NON_FINITE
        # The server says which output is missing or not finite.
        return outputs[VALUE] if outputs.keys() == {VALUE} and not failure else outputs, failure

    def _result(self, row: Row) -> EarlierResult | None:
        state, outputs = loose(row.get("state")), self._outputs(row)
        if state in NEVER_RESULTS or (state in UNFINISHED and outputs.keys().isdisjoint(self._columns.needed)):
            return None
        value, failure = self._outcome(row, outputs)
        try:
            params = active_params(self._columns.inputs, lambda name: self._input(name, row))
        except _CellError as error:
            is_sound = not failure and all(math.isfinite(outputs.get(name, math.nan)) for name in self._columns.needed)
            if is_sound or loose(error.args[1]) not in (*BLANKS, "nan"):
                raise
            return None
        seed = 0 if loose(row.get("seed")) in BLANKS else self._element(SEED, "seed", row["seed"], SEED_HINT)
        message = str(row.get("message") or "") if failure else ""
        scenario = params.pop(SCENARIO) if self._columns.has_scenarios else None
        return EarlierResult(params, value, seed, failure, unguarded(message) if self._in_table else message, scenario)

    def read(self) -> Reading:
        results, seen = [], Row()
        for place, row in self._source.rows():
            seen |= row
            try:
                if any(loose(cell) for key, cell in row.items() if key in self._columns.sought) or not self._in_table:
                    results.append(self._result(row))
            except _CellError as error:
                key, _, cause = error.args
                raise InvalidInputError(f"{place}, {self._source.noun} {key.removeprefix(OUTPUT)!r}: {cause}") from None
        kept = [self._without_notes(result) for result in results if result]
        further = [name for name in self._columns.spare(seen) if OUTPUT + name in seen and name not in self._notes]
        ignored = [name for name in self._columns.spare(seen) if name not in further]
        return Reading(kept, len(results) - len(kept), ignored, further)

    def _without_notes(self, result: EarlierResult) -> EarlierResult:
        """A column of notes may hold a number here and there."""
        if not (self._notes and isinstance(result.value, dict)):
            return result
        return result._replace(value={name: v for name, v in result.value.items() if name not in self._notes} or None)


def read_results(data: bytes, columns: Columns, decimal: str | None = None, encoding: str | None = None) -> Reading:
    """The results in a CSV or JSON Lines file. `decimal` is "." or ","; by default the file's own cells show it."""

    def text() -> io.TextIOWrapper:
        # A bad byte in a column that nobody reads is no reason to stop; in any other, the cell is refused.
        return io.TextIOWrapper(io.BytesIO(data), encoding or json.detect_encoding(data), "replace", newline="")

    try:
        start = text().read(1000)
    except (LookupError, UnicodeError) as error:
        raise InvalidInputError(f"--encoding: {error}") from None
    try:
        source = (Objects if Objects.START.match(start) else Table)(text, columns)
        if past := next(islice(source.records(), limits.IMPORT_ROWS, None), None):
            raise InvalidInputError(f"{past[0]}: is past the limit of {limits.IMPORT_ROWS:,} rows in one import")
        return _Reader(source, columns, decimal).read()
    except InvalidInputError as error:
        if "\N{REPLACEMENT CHARACTER}" not in str(error):
            raise
        raise InvalidInputError(f"{error}. If the file is not UTF-8, say what it is, as in --encoding cp1252") from None
