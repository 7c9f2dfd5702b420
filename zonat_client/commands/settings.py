"""The commands that take the user's own settings, as JSON: enqueue and compare."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import click

from zonat_client import limits
from zonat_client.commands.options import PATH, Target, json_option, name_argument, with_target
from zonat_client.commands.output import note, print_json
from zonat_client.commands.steering import print_progress
from zonat_client.conditions import typed_params
from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import Params

FILE_BYTES = 2**24


@contextmanager
def _in(path: Path) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise InvalidInputError(f"{path}: is not JSON: {error}") from None
    except UnicodeError:
        raise InvalidInputError(f"{path}: is not UTF-8 text; save the file as UTF-8") from None
    except RecursionError:
        raise InvalidInputError(f"{path}: is nested too deeply") from None
    except ValueError as error:
        raise InvalidInputError(f"{path}: {error}") from None
    except OSError as error:
        raise InvalidInputError(f"{path}: cannot be read: {error.strerror}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError(f"{brief(Counter(key for key, _ in pairs).most_common(1)[0][0])} is given twice")
    return table


def read_settings(path: Path) -> list[Params]:
    """An object or a list of them. One with `params`, as `best --json` and `ask` print it, stands for those."""
    with _in(path):
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            data = file.read(FILE_BYTES + 1)
        if len(data) > FILE_BYTES:
            raise ValueError(f"is larger than the limit of {FILE_BYTES >> 20} MiB")
        given = json.loads(data, object_pairs_hook=_without_repeats)
        entries = given if isinstance(given, list) else [given]
        settings = [entry.get("params", entry) if isinstance(entry, dict) else entry for entry in entries]
        if not settings or not all(isinstance(setting, dict) for setting in settings):
            raise ValueError(f'must hold a setting, as in {{"rate": 2.5}}, or a list of them, not {brief(given)}')
        return settings


def _named(files: tuple[Path, ...]) -> dict[str, Params]:
    named: dict[str, Params] = {}
    for path in files:
        settings, stem = read_settings(path), "given" if str(path) == "-" else path.stem
        for count, setting in enumerate(settings, 1):
            if (name := stem if len(settings) == 1 else f"{stem} {count}") in named:
                raise InvalidInputError(f"{path}: a setting is named after its file, and two are named {brief(name)}")
            named[name] = setting
    return named


@click.command()
@name_argument
@click.argument("files", metavar="[FILE.json]...", type=PATH, nargs=-1)
@click.option("--runs", type=click.IntRange(1, limits.BATCH), default=100, metavar="N", help="Of each; by default 100.")
@json_option
@with_target
def compare(name: str, files: tuple[Path, ...], runs: int, as_json: bool, target: Target) -> None:
    """Run the answer against your own settings, on shared fresh seeds.

    Each file holds a setting, as in {"rate": 2.5}; what it leaves out is at its start. With no file, the answer meets
    the start again. The runs are added to the budget, and `zonat best` shows what they found. A lower budget takes
    back those that have not begun.
    """
    settings = _named(files)
    with target.open() as client:
        status = client.study(name).compare(settings or None, runs=runs)
    note("The study's workers do these runs. If it has none now, `zonat run FILE` or `zonat work FILE` does.")
    print_progress(status, as_json)


@click.command()
@name_argument
@click.argument("files", metavar="FILE.json...", type=PATH, nargs=-1, required=True)
@click.option("--repeat", is_flag=True, help="Also run points that were enqueued before.")
@json_option
@with_target
def enqueue(name: str, files: tuple[Path, ...], repeat: bool, as_json: bool, target: Target) -> None:
    """Have these points run next, from the budget, and print their trials' ids.

    Each file holds a point, as in {"rate": 2.5, "size": 7}, or a list of them; - is standard input.
    """
    with target.open() as client:
        study, points = client.study(name), []
        for path in files:
            settings = read_settings(path)
            with _in(path):
                points += [typed_params(study.parameters, setting) for setting in settings]
        for params in points:
            number = study.enqueue(params, repeat=repeat)
            print_json({"id": number, "params": params} if as_json else number)
