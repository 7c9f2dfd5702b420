"""What every kind of objective offers to a worker."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from zonat_client.errors import InvalidInputError, brief
from zonat_client.numbers import as_result
from zonat_client.objectives.files import Files, Watch
from zonat_client.objectives.kept import Kept
from zonat_client.objectives.processes import Sink, Supervisor
from zonat_client.records import Failure, Outputs, Trial
from zonat_client.terms import VALUE

Given = float | Mapping[str, float | str]  # by a run; a text shows an entry that is no number


class Result(NamedTuple):
    """With both a value and a failure, the value is told, and the server records what is wrong with it."""

    value: float | Outputs | None
    failure: Failure | None = None
    message: str = ""
    kept: Kept | None = None

    @classmethod
    def of(cls, given: Given, needed: Sequence[str] = ()) -> "Result":
        """Entries that are no numbers, such as a status, are left out unless a term needs them."""
        value: float | Outputs
        if isinstance(given, Mapping):
            if name := next((name for name in needed if isinstance(given.get(name), str)), None):
                return cls(None, Failure.ERROR, f"the output {brief(name)} must be a number, not {given[name]}")
            if not (outputs := {name: entry for name, entry in given.items() if not isinstance(entry, str)}):
                entries = ", ".join(f"{name!r}: {entry}" for name, entry in given.items())
                return cls(None, Failure.ERROR, f"some output must be a number, not {{{entries:.500}}}")
            try:
                value = as_result("the result", outputs)
            except InvalidInputError as error:
                return cls(None, Failure.ERROR, str(error))
        elif math.isfinite(given):
            value, outputs = given, {VALUE: given}
        else:
            return cls(None, Failure.NON_FINITE, f"the value was {given}")
        if name := next((name for name in needed if name not in outputs), None):
            return cls(value, Failure.ERROR, f"the run gave no output named {brief(name)}")
        if name := next((name for name in needed if not math.isfinite(outputs[name])), None):
            return cls(value, Failure.NON_FINITE, f"the output {brief(name)} was {outputs[name]}")
        return cls(value)


Evaluate = Callable[[Trial], Result]


class LoadError(InvalidInputError):
    """The objective cannot run on this machine at any point, so no trial is to blame."""


@dataclass(frozen=True)
class Objective(ABC):
    """A description, which can be sent to another machine. Nothing of the user's runs before `start`."""

    files: Files
    timeout: float | None
    needed: tuple[str, ...] = field(default=(), kw_only=True)  # the outputs that the study's terms name
    has_scenarios: bool = field(default=False, kw_only=True)
    keep: tuple[str, ...] = field(default=(), kw_only=True)  # wildcards of the files to keep from every trial
    workdir: Path | None = field(default=None, kw_only=True)  # where the trials' folders are made
    into: Path | None = field(default=None, kw_only=True)  # for a replay: the trial's folder, which is left as it is

    @property
    @abstractmethod
    def runs_in_a_folder(self) -> bool:
        """Whether each trial has one of its own."""

    @abstractmethod
    def _start(self, supervisor: Supervisor, echo: Sink) -> AbstractContextManager[Evaluate]: ...

    @contextmanager
    def start(self, supervisor: Supervisor, echo: Sink) -> Iterator[Evaluate]:
        """Load the objective. What a Python function prints goes to `echo`.

        An evaluation raises `ChangedError` rather than give a value that may come from an edited file.
        """
        watch = Watch(self.files)
        with self._start(supervisor, echo) as evaluate:

            def watched(trial: Trial) -> Result:
                watch.check()
                result = evaluate(trial)
                if name := watch.check():  # it is now as before, but an edit may have been undone
                    news = f"Trial {trial.id} is run twice, as {name} was written meanwhile."
                    echo(os.fsencode(f"{news} If the objective does that, list the file in objective.ignore.\n"))
                    result = evaluate(trial)
                    watch.check()
                return result

            yield watched
