"""The commands export and import."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path

import click

from zonat_client.client import Study
from zonat_client.commands.options import PATH, Target, file_argument, json_option, name_argument, with_target
from zonat_client.commands.output import note, print_json, printable
from zonat_client.errors import InvalidInputError, brief
from zonat_client.exchange.columns import Columns
from zonat_client.exchange.reading import Reading, read_results
from zonat_client.exchange.repeats import split_repeats
from zonat_client.exchange.writing import csv_lines, json_lines
from zonat_client.objectives.base import Result
from zonat_client.records import EarlierResult
from zonat_client.sentences import counted

IMPORT_BYTES = 2**30
GZIP = b"\x1f\x8b"
PACKED = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"BZh": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"PAR1\x15": "a Parquet file",
    b"SQLite format 3": "a database",
}


class Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


class Decimal(StrEnum):
    POINT = "point"
    COMMA = "comma"


class Repeats(StrEnum):
    SKIP = "skip"
    ADD = "add"


MARKS = {Decimal.POINT: ".", Decimal.COMMA: ",", None: None}


def save_lines(lines: Iterable[str], path: Path) -> None:
    """An export that breaks off leaves the file of that name as it was."""
    is_device = path.exists() and not path.is_file()
    path = path if is_device else path.resolve()
    partial = path if is_device else path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        file = partial.open("w", encoding="utf-8", newline="")
    except OSError as error:
        raise InvalidInputError(f"cannot write {path}: {error.strerror}") from None
    try:
        with file:
            file.writelines(f"{line}\n" for line in lines)
        if not is_device:
            partial.replace(path)
    finally:
        if not is_device:
            partial.unlink(missing_ok=True)


@click.command()
@name_argument
@click.option(
    "--format", type=click.Choice(Format, case_sensitive=False), help="By default csv, or jsonl for a FILE.jsonl."
)
@click.option("--output", "-o", type=PATH, metavar="FILE", help="By default standard output.")
@with_target
def export(name: str, format: Format | None, output: Path | None, target: Target) -> None:
    """Write every trial of a study as CSV or JSON Lines."""
    if format is None and output and output.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        format = Format.JSONL
    if output and output.resolve() == target.path.resolve():
        raise InvalidInputError(f"{output} is the database; give the export another name")
    with target.open() as client:
        study = client.study(name)
        lines = (json_lines if format == Format.JSONL else csv_lines)(study.status().spec, study.trials())
        if output and str(output) != "-":
            save_lines(lines, output)
        elif sys.stdout.isatty():
            sys.stdout.writelines(f"{printable(line)}\n" for line in lines)
        else:
            sys.stdout.buffer.writelines(f"{line}\n".encode() for line in lines)


def _within_limit(size: int) -> None:
    if size > IMPORT_BYTES:
        raise InvalidInputError(f"it is past the limit of {IMPORT_BYTES >> 20:,} MiB; import it in parts")


def _load(path: Path) -> bytes:
    try:
        if str(path) != "-":
            _within_limit(path.stat().st_size)
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            _within_limit(len(data := file.read(IMPORT_BYTES + 1)))
        if data.startswith(GZIP):
            with gzip.open(io.BytesIO(data)) as unpacked:
                _within_limit(len(data := unpacked.read(IMPORT_BYTES + 1)))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInputError(f"it is a damaged gzip file: {error}") from None
    except OSError as error:
        raise InvalidInputError(f"cannot be read: {error.strerror}") from None
    kind = next((kind for start, kind in PACKED.items() if data.startswith(start)), "")
    if kind or data.startswith((b"ustar\0", b"ustar  \0"), 257):
        raise InvalidInputError(f"it is {kind or 'a tar archive'}; unpack it or save it as CSV")
    return data


def _named_columns(options: Sequence[str]) -> dict[str, str]:
    named: dict[str, str] = {}
    for option in options:
        name, _, column = map(str.strip, option.partition("="))
        if not column:
            raise InvalidInputError(f"--column takes NAME=COLUMN, as in value=loss, not {brief(option)}")
        if name in named or column in named.values():
            raise InvalidInputError(f"--column {brief(option)} repeats a name or a column of an earlier one")
        named[name] = column
    return named


def _to_add(
    study: Study, results: list[EarlierResult], needed: Sequence[str], repeats: Repeats | None
) -> list[EarlierResult]:
    if repeats == Repeats.ADD:
        return results
    new, repeated = split_repeats(results, study.trials(), needed)
    # Two runs without a seed can agree by chance, and to drop the commonest values would bias the mean.
    if new and repeats is None and (doubtful := sum(not result.seed for result in repeated)):
        raise InvalidInputError(
            f"the study has results with the parameters and value of {counted(doubtful, 'row')}, which give no seed. "
            "Say --repeats skip if they are the same runs, or --repeats add if they are others."
        )
    return new


def _has_failed(result: EarlierResult, needed: Sequence[str]) -> bool:
    return result.value is None or bool(result.failure or Result.of(result.value, needed).failure)


def _note_left_out(reading: Reading, repeated: int) -> None:
    if reading.further:
        note(f"Read as outputs that no goal or constraint names: {brief(reading.further).strip('[]')}")
    if reading.ignored:
        note(f"Not read, as the study has no such parameter: {brief(reading.ignored).strip('[]')}")
    if reading.unfinished:
        note(
            f"Left out as unfinished, refunded, or failed with a parameter empty: {counted(reading.unfinished, 'row')}"
        )
    if repeated:
        note(f"Left out as already in the study: {counted(repeated, 'row')} (`--repeats add` adds them again)")


@click.command("import")
@name_argument
@file_argument
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="NAME=COLUMN",
    help="The column that holds a parameter or an output, as in value=loss. Repeat it for others.",
)
@click.option(
    "--decimal",
    type=click.Choice(Decimal, case_sensitive=False),
    help="The decimal mark, where the file leaves it open.",
)
@click.option("--encoding", metavar="NAME", help="For a file that is not Unicode.")
@click.option(
    "--repeats", type=click.Choice(Repeats, case_sensitive=False), help="For results that the study holds already."
)
@json_option
@with_target
def import_results(
    name: str,
    file: Path,
    columns: tuple[str, ...],
    decimal: Decimal | None,
    encoding: str | None,
    repeats: Repeats | None,
    as_json: bool,
    target: Target,
) -> None:
    """Add earlier results, all or none. They use no budget.

    FILE is CSV or JSON Lines, gzipped or not, with a column for each parameter and needed output.
    - is standard input.
    """
    with target.open() as client:
        study = client.study(name)
        sought = Columns(study.status().spec, _named_columns(columns))
        needed = sought.needed
        try:
            reading = read_results(_load(file), sought, MARKS[decimal], encoding)
            results = _to_add(study, reading.results, needed, repeats)
        except InvalidInputError as error:
            raise InvalidInputError(f"{file}: {error}\nNothing was imported.") from None
        if results:
            study.add_many(results)
    _note_left_out(reading, repeated := len(reading.results) - len(results))
    failed = sum(_has_failed(result, needed) for result in results)
    if as_json:
        print_json({"imported": len(results), "failed": failed, "unfinished": reading.unfinished, "repeated": repeated})
    else:
        print(
            f"{name}: imported {counted(len(results), 'result')}" + (f", {failed:,} of them failed" if failed else "")
        )
