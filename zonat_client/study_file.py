"""A study file, in TOML. docs/study-file.md describes it."""

import difflib
import json
import logging
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from zonat_client import limits
from zonat_client.advice import warn_of_steps_like_grids
from zonat_client.errors import InvalidInputError, brief
from zonat_client.farm.workers import Workers
from zonat_client.objectives.base import Objective
from zonat_client.objectives.command import Command, named_files
from zonat_client.objectives.files import Files, digest, listed_files, matches, python_sources, read_whole
from zonat_client.objectives.kept import check_keep
from zonat_client.objectives.output import Patterns
from zonat_client.objectives.python import FunctionInFile
from zonat_client.objectives.templates import (
    check_absences,
    check_arguments,
    check_placeholders,
    check_uses_scenario,
    flag_names,
    optional_names,
)
from zonat_client.parameters import Definition
from zonat_client.parsing import DIRECTION
from zonat_client.spec import StudySpec, check_name

FILE_BYTES = 2**21
DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){50}""")  # slow to parse
TOP_KEYS = {  # and how their values look
    "goal": re.compile(rf"(\[')?{DIRECTION.pattern}", DIRECTION.flags),
    "constraints": re.compile(r"\[|.*[<>=][= ]"),
    "scenarios": re.compile(r"\["),
    "confirm": re.compile(r"\d+$"),
    "start_from": re.compile(""),
}

logger = logging.getLogger(__name__)


def _text(text: str) -> str:
    if "\0" in text:
        raise ValueError("holds a null character")
    return text


def _arguments(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError('must be a list of arguments, as in ["./sim", "{{x}}"]; no shell splits a text')
    return [str(word) if type(word) is int else word for word in value] if isinstance(value, list) else value


def _patterns(value: Any) -> str | dict[str, str]:
    if not value or not isinstance(value, str | dict):
        raise ValueError(f"must be a regular expression, or a table of one for each output, not {brief(value)}")
    if isinstance(value, str):
        return _text(value)
    if len(value) > limits.OUTPUTS:
        raise ValueError(f"{len(value)} outputs are past the limit of {limits.OUTPUTS}")
    for name, text in value.items():
        check_name(name)
        if not text or not isinstance(text, str):
            hint = "; a name with a dot goes in quotes" if isinstance(text, dict) else ""
            raise ValueError(f"the output {brief(name)} needs a regular expression, not {brief(text)}{hint}")
    return value


def _compiled(key: str, text: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(text, re.MULTILINE)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{key}: is not a regular expression: {error}") from None
    if pattern.groups > 1:
        raise ValueError(f"{key}: must have one group, around the number; write any other as (?:...)")
    return pattern


Text = Annotated[str, AfterValidator(_text)]
Name = Annotated[Text, Field(min_length=1)]
Names = Annotated[list[Name], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class ObjectiveTable(Definition):
    python: Name | None = None
    command: Annotated[list[Text], BeforeValidator(_arguments), Field(min_length=1)] | None = None
    template: Name | None = None
    pattern: Annotated[Any, PlainValidator(_patterns)] = None
    result: Name | None = None
    workdir: Name | None = None
    timeout: Annotated[float, Field(strict=True, gt=0)] | None = None
    files: Names = Field(default_factory=list)
    ignore: Names = Field(default_factory=list)
    keep: Annotated[Names, AfterValidator(check_keep)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.python is None) == (self.command is None):
            raise ValueError("needs either python or command")
        if self.python:
            for key in ("template", "pattern", "result"):
                if getattr(self, key):
                    raise ValueError(f"{key}: goes with command, not with python")
            if self.workdir and not self.keep:
                raise ValueError(
                    "workdir: goes with command, or with keep: only then has a function a folder to itself"
                )
            if not re.fullmatch(r".+\.py:[\w.]+", self.python):
                raise ValueError(f'python: must be like "model.py:simulate", not {brief(self.python)}')
        if self.result and (self.result.startswith("/") or ".." in PurePath(self.result).parts):
            raise ValueError("result: must be inside the trial's folder, as trials run side by side")
        self.compiled_pattern()
        return self

    def compiled_pattern(self) -> Patterns | None:
        if isinstance(self.pattern, dict):
            return {name: _compiled(f"pattern.{name}", text) for name, text in self.pattern.items()}
        return _compiled("pattern", self.pattern) if self.pattern else None

    def check_gives(self, needed: tuple[str, ...]) -> None:
        if isinstance(self.pattern, dict) and (lacking := [name for name in needed if name not in self.pattern]):
            close = difflib.get_close_matches(lacking[0], self.pattern.keys() - needed, 1)
            raise InvalidInputError(
                f"objective.pattern: the goal or a constraint needs the output {brief(lacking[0])}, and there are "
                f"patterns only for {brief(list(self.pattern)).strip('[]')}"
                + "".join(f"; did you mean {brief(name)}?" for name in close)
            )


@dataclass(frozen=True)
class StudyFile:
    spec: StudySpec  # with the objective's fingerprint
    objective: Objective | None
    workers: Workers


@contextmanager
def _under(key: str) -> Iterator[None]:
    """Say in which key an error lies."""
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(f"{key}: {error}") from None
    except OSError as error:
        raise InvalidInputError(f"{key}: cannot read {error.filename}: {error.strerror}") from None


def _table(model: Any, key: str, fields: Any) -> Any:
    if not isinstance(fields, dict):
        raise InvalidInputError(f"{key}: must be a table, written [{key}], not {brief(fields)}")
    try:
        return model(**fields)
    except InvalidInputError as error:
        raise InvalidInputError(f"{key}{': ' if str(error).startswith('needs ') else '.'}{error}") from None


def _function(table: ObjectiveTable, folder: Path, listed: list[str]) -> tuple[Objective, dict[str, str]]:
    file, _, function = str(table.python).rpartition(":")
    file = str(PurePath(file))
    with _under("objective.python"):
        sources = python_sources(folder, file)
    held = {name: source for name, source in sources.items() if name == file or not matches(name, table.ignore)}
    files = Files.hashed(folder, held, listed)
    return FunctionInFile(files, table.timeout, file, function), {"function": digest(f"{file}:{function}".encode())}


def _command(
    table: ObjectiveTable, folder: Path, listed: list[str], spec: StudySpec
) -> tuple[Objective, dict[str, str]]:
    arguments, template = table.command or [], table.template and str(PurePath(table.template))
    parameters, has_scenarios = spec.parameters, bool(spec.scenarios)
    held, used, optional, flags = {}, set(), optional_names(parameters), flag_names(parameters)
    if template:
        with _under("objective.template"):
            held[template] = read_whole(folder, template)
            text = held[template].decode(errors="replace")
            used = check_placeholders(text, parameters, has_input=True, has_scenarios=has_scenarios)
            check_absences(text, optional, "line")
    with _under("objective.command"):
        used |= check_placeholders(
            "\n".join(arguments), parameters, has_input=bool(template), has_scenarios=has_scenarios
        )
        if has_scenarios:
            check_uses_scenario(used)
        for option, value in check_arguments(arguments, optional, flags):
            logger.info("In a trial without a value for %s, the command has no %s either.", value, option)
        named = named_files(folder, arguments)
        named += [source for name in named if name.endswith(".py") for source in python_sources(folder, name)]
    if unused := [name for name in parameters if name not in used]:
        logger.warning("neither the command nor a template uses %s, so it has no effect", brief(unused)[1:-1])
    # What an earlier run by hand left in the study's folder must not pass for a trial's own input or result.
    own = {str(PurePath(table.result or "")), PurePath(template or "").name}
    watched = [name for name in (*named, *listed) if name not in own and not matches(name, table.ignore)]
    files = Files.hashed(folder, held, watched)
    pattern = table.compiled_pattern()
    command = Command(
        files, table.timeout, tuple(arguments), template, pattern, table.result, optional=optional, flags=flags
    )
    parts = {"command": arguments, "pattern": table.pattern, "result": table.result}
    return command, {part: digest(json.dumps(v, sort_keys=True).encode()) for part, v in parts.items() if v}


def _objective(table: ObjectiveTable, path: Path, spec: StudySpec) -> tuple[Objective, dict[str, str]]:
    folder = path.absolute().parent
    with _under("objective.files"):
        listed = listed_files(folder, table.files, [*table.ignore, path.name, "zonat.db*"])
    if table.python:
        objective, parts = _function(table, folder, listed)
    else:
        objective, parts = _command(table, folder, listed, spec)
    objective = replace(
        objective,
        needed=spec.problem.outputs,
        has_scenarios=bool(spec.scenarios),
        keep=tuple(table.keep),
        workdir=folder / table.workdir if table.workdir else None,
    )
    return objective, parts | objective.files.fingerprint()


def _check_places(table: dict[str, Any], path: tuple[str, ...] = ()) -> None:
    """A line at the end of a TOML file belongs to the last table, where it could pass for something else."""
    for key, value in table.items():
        if isinstance(value, dict):
            if key == "constraints" and not path:
                raise InvalidInputError('constraints: must be a list, not a table: constraints = ["late <= 0.05"]')
            if key != "when" and len(path) < 2:
                _check_places(value, (*path, key))
        elif path and key in TOP_KEYS and TOP_KEYS[key].match(str(value)):
            raise InvalidInputError(f"{key}: is under [{'.'.join(path)}]; move it above the file's first table")


def _parse(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        data = file.read(FILE_BYTES + 1)
    if len(data) > FILE_BYTES:
        raise InvalidInputError(f"is larger than the limit of {FILE_BYTES >> 20} MiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None
    try:
        if DEEP_KEY.search(text):
            raise RecursionError
        return tomllib.loads(text)
    except RecursionError:
        raise InvalidInputError("is nested too deeply") from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        shown = f": {brief(text.split(chr(10))[int(place[1]) - 1].strip())}" if place else ""
        raise InvalidInputError(f"is not valid TOML: {error}{shown}") from None


def read_study_file(path: str | os.PathLike[str], *, to_run: bool = False) -> StudyFile:
    """Read a study file and hash the files that it names. None of the user's code is run.

    Only with `to_run` must there be an objective whose files are on this machine.
    """
    with _under(str(path := Path(path))):
        _check_places(fields := _parse(path))
        table = _table(ObjectiveTable, "objective", fields.pop("objective")) if "objective" in fields else None
        workers = _table(Workers, "workers", fields.pop("workers", {}))
        for key in ("budget", "confirm"):
            if isinstance(count := fields.get(key), float) and count.is_integer():  # as in 1e4
                fields[key] = int(count)
        if "keep" in fields:
            raise InvalidInputError("keep: goes under [objective]")
        spec = StudySpec(**fields)
        warn_of_steps_like_grids(spec.parameters)
        if table:
            table.check_gives(spec.problem.outputs)
            try:
                objective, fingerprint = _objective(table, path, spec)
                return StudyFile(spec.model_copy(update={"objective": fingerprint}), objective, workers)
            except (InvalidInputError, OSError) as error:
                if to_run:
                    raise
                logger.warning("%s cannot be run from here: %s", path, error)
        elif to_run:
            raise InvalidInputError('objective: is missing; add [objective] with python = "model.py:simulate"')
        return StudyFile(spec, None, workers)
