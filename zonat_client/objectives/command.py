"""An external program, run once a trial in a fresh folder."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath

from zonat_client.objectives.base import Evaluate, LoadError, Objective, Result
from zonat_client.objectives.files import is_file
from zonat_client.objectives.folders import Streams, TrialFolders
from zonat_client.objectives.output import Patterns, Tail, ValueReader
from zonat_client.objectives.processes import CHUNK, Child, Sink, Supervisor
from zonat_client.objectives.templates import Filling
from zonat_client.records import Failure, Trial


def named_files(folder: Path, arguments: Sequence[str]) -> list[str]:
    """The files that an argument is, or holds as a word, as in `--config=a.ini` or a shell's command line.

    A log is taken to be an output.
    """
    program = arguments[0]
    if "/" not in program and shutil.which(program) and not os.access(folder / program, os.X_OK):
        arguments = arguments[1:]
    words = (word for argument in arguments for word in (argument, *re.split(r"""[\s=;|&<>()'",]+""", argument)))
    return [
        str(PurePath(word)) for word in dict.fromkeys(words) if is_file(folder / word) and not word.endswith(".log")
    ]


@dataclass(frozen=True)
class Command(Objective):
    arguments: tuple[str, ...]
    template: str | None = None  # the name of one of the held files
    pattern: Patterns | None = None
    result: str | None = None  # a file in the trial's folder; without it, the value is in the standard output
    optional: frozenset[str] = frozenset()  # the parameters that have a `when`, and their elements
    flags: frozenset[str] = frozenset()  # the parameters that choose among options

    @property
    def runs_in_a_folder(self) -> bool:
        return True

    def _located(self, argument: str) -> str:
        """One of the objective's files is used where it is, beside whatever it looks for next to itself."""
        return str(self.files.folder / argument) if str(PurePath(argument)) in self.files.watched else argument

    @contextmanager
    def _start(self, supervisor: Supervisor, echo: Sink) -> Iterator[Evaluate]:
        arguments = list(map(self._located, self.arguments))
        if "{{" not in (program := arguments[0]):
            if "/" in program:
                arguments[0] = program = str(self.files.folder / program)
            if not shutil.which(program):
                cause = "is not executable" if is_file(Path(program)) and "/" in program else "was not found"
                raise LoadError(f"objective.command: the program {program} {cause}")
        yield TrialFolders(self, supervisor, partial(self._run, supervisor, arguments), self.arguments).evaluate

    def _run(self, supervisor: Supervisor, arguments: list[str], trial: Trial, folder: Path) -> tuple[Result, Streams]:
        input_path = folder / PurePath(self.template).name if self.template else None
        filling = Filling(trial, input_path, self.optional, self.flags)
        if self.template and input_path:
            text = filling.text(self.files.held[self.template].decode(errors="surrogateescape"))
            input_path.unlink(missing_ok=True)  # it could be a link to a file of the user's
            input_path.write_bytes(text.encode(errors="surrogateescape"))
        stdout, stderr = ValueReader(None if self.result else self.pattern), Tail()
        child = Child(supervisor, filling.arguments(arguments), folder, stdout, stderr)
        try:
            in_time = child.wait(self.timeout)
        finally:
            child.stop()
        if not in_time:
            result = Result(None, Failure.TIMEOUT, f"the command ran past its timeout of {self.timeout:g} s")
        elif child.ending != 0:
            result = Result(None, Failure.CRASH, f"the command {child.how_it_ended()}")
        else:
            result = self._read_value(folder, stdout)
        if result.failure:
            quoted = stdout.quoted("Its standard output") + stderr.quoted("Its error output")
            result = result._replace(message=result.message + quoted)
        return result, {"stdout": stdout, "stderr": stderr}

    def _read_value(self, folder: Path, reader: ValueReader) -> Result:
        if self.result:
            if not is_file(folder / self.result):
                return Result(None, Failure.ERROR, f"the command wrote no file {self.result}")
            reader = ValueReader(self.pattern)
            with (folder / self.result).open("rb") as file:
                while data := file.read(CHUNK):
                    reader(data)
        try:
            return Result.of(reader.value(self.result or "the standard output", self.needed), self.needed)
        except ValueError as error:
            return Result(None, Failure.ERROR, str(error))
