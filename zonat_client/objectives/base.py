"""What every kind of objective offers to a worker."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from zonat_client.errors import InvalidInputError
from zonat_client.objectives.files import Files, Watch
from zonat_client.objectives.processes import Sink, Supervisor
from zonat_client.records import Failure, Trial


class Result(NamedTuple):
    value: float | None
    failure: Failure | None = None
    message: str = ""

    @classmethod
    def of(cls, value: float) -> "Result":
        return cls(value) if math.isfinite(value) else cls(None, Failure.NON_FINITE, f"the value was {value}")


Evaluate = Callable[[Trial], Result]


class LoadError(InvalidInputError):
    """The objective cannot run on this machine at any point, so no trial is to blame."""


@dataclass(frozen=True)
class Objective(ABC):
    """A description, which can be sent to another machine. Nothing of the user's runs before `start`."""

    files: Files
    timeout: float | None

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
