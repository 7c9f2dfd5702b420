"""What runs on a Ray node. It never talks to the server: the driver does."""

import dataclasses
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import ray

from zonat_client.errors import ZonatError
from zonat_client.farm.bundles import BUNDLE_SECONDS
from zonat_client.objectives.base import Objective, Result
from zonat_client.objectives.files import ChangedError, Contents
from zonat_client.objectives.output import Tail
from zonat_client.objectives.processes import Supervisor
from zonat_client.records import Trial


class Reply(NamedTuple):
    """With no fault, the actor is ready for more."""

    node: str
    printed: bytes
    results: Sequence[Result] = ()  # of the first trials that it was given
    seconds: float = 0.0  # that they took
    fault: Exception | None = None  # of the node or the objective, not of a trial
    needs_files: bool = False


class Actor:
    def __init__(self) -> None:
        self._node = ray.get_runtime_context().get_node_id()
        self._stack, self._printed = ExitStack(), Tail()
        self._supervisor = self._stack.enter_context(Supervisor())

    def reply(self, results: Sequence[Result] = (), seconds: float = 0.0, fault: Exception | None = None) -> Reply:
        printed = bytes(self._printed.data)
        self._printed.data.clear()
        return Reply(self._node, printed, results, seconds, fault)

    def load(self, objective: Objective, contents: Contents | None = None) -> Reply:
        """Use the files in place if this node sees the same ones, and otherwise ask for their contents."""
        try:
            if contents is not None:
                files = objective.files.unpack(contents, self._supervisor.scratch("zonat-files-"))
                objective = dataclasses.replace(objective, files=files)
            elif not objective.files.are_here():
                return self.reply()._replace(needs_files=True)
            self._evaluate = self._stack.enter_context(objective.start(self._supervisor, self._printed))
        except (ZonatError, OSError) as error:
            return self.reply(fault=error)._replace(needs_files=contents is None and isinstance(error, ChangedError))
        return self.reply()

    def evaluate(self, trials: Sequence[Trial]) -> Reply:
        """If one proves slow, the rest are left for whichever actor is free."""
        began, results = time.monotonic(), []
        try:
            for trial in trials:
                results.append(self._evaluate(trial))
                if time.monotonic() - began > 5 * BUNDLE_SECONDS:
                    break
        except (ZonatError, OSError) as error:
            return self.reply(results, fault=error)
        return self.reply(results, time.monotonic() - began)

    def close(self) -> None:
        self._stack.close()
