"""An external program, run once a trial in a fresh folder."""

import math
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath

from zonat_client.objectives.base import Evaluate, LoadError, Objective, Result
from zonat_client.objectives.files import is_file
from zonat_client.objectives.output import Tail, ValueReader
from zonat_client.objectives.processes import CHUNK, Child, Keeper, Sink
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
    pattern: re.Pattern[str] | None = None
    result: str | None = None  # a file in the trial's folder; without it, the value is in the standard output
    workdir: Path | None = None  # where the trials' folders are made

    def _located(self, argument: str) -> str:
        """One of the objective's files is used where it is, beside whatever it looks for next to itself."""
        return str(self.files.folder / argument) if str(PurePath(argument)) in self.files.watched else argument

    @contextmanager
    def _start(self, keeper: Keeper, echo: Sink) -> Iterator[Evaluate]:
        arguments = list(map(self._located, self.arguments))
        if "{{" not in (program := arguments[0]):
            if "/" in program:
                arguments[0] = program = str(self.files.folder / program)
            if not shutil.which(program):
                cause = "is not executable" if is_file(Path(program)) and "/" in program else "was not found"
                raise LoadError(f"objective.command: the program {program} {cause}")
        if self.workdir:
            try:
                self.workdir.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise LoadError(f"objective.workdir: cannot make {self.workdir}: {error.strerror}") from None
        yield partial(self._evaluate, keeper, arguments)

    def _evaluate(self, keeper: Keeper, arguments: list[str], trial: Trial) -> Result:
        folder = keeper.scratch(f"zonat-trial-{trial.id}-", self.workdir)
        self.files.place_in(folder)
        input_path = folder / PurePath(self.template).name if self.template else None
        filling = Filling(trial, input_path)
        if self.template and input_path:
            text = filling.text(self.files.held[self.template].decode(errors="surrogateescape"))
            input_path.unlink(missing_ok=True)  # it could be a link to a file of the user's
            input_path.write_bytes(text.encode(errors="surrogateescape"))
        stdout, stderr = ValueReader(None if self.result else self.pattern), Tail()
        child = Child(keeper, [word for each in arguments for word in filling.arguments(each)], folder, stdout, stderr)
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
            for name, tail in (("zonat-stdout.txt", stdout), ("zonat-stderr.txt", stderr)):
                with suppress(OSError):  # a full disk may be why it failed
                    (folder / name).write_bytes(tail.data)
            quoted = stdout.quoted("Its standard output") + stderr.quoted("Its error output")
            kept = f"\nIts folder is kept on {os.uname().nodename}: {folder}"
            result = result._replace(message=result.message + kept + quoted)
        else:
            shutil.rmtree(folder, ignore_errors=True)
        keeper.disown(folder)
        return result

    def _read_value(self, folder: Path, reader: ValueReader) -> Result:
        if self.result:
            if not is_file(folder / self.result):
                return Result(None, Failure.ERROR, f"the command wrote no file {self.result}")
            reader = ValueReader(self.pattern)
            with (folder / self.result).open("rb") as file:
                while data := file.read(CHUNK):
                    reader(data)
        try:
            value = reader.value(self.result or "the standard output")
        except ValueError as error:
            return Result(None, Failure.ERROR, str(error))
        return Result(value) if math.isfinite(value) else Result(None, Failure.NON_FINITE, f"the value was {value}")
