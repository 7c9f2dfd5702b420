"""Trials that this process is running, on short leases that are renewed while it lives."""

import os
import socket
import threading
import uuid
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from zonat_client.client import Study
from zonat_client.errors import InvalidInputError, ZonatError
from zonat_client.records import Failure, Trial, Trials

LEASE = 30.0


class Holding:
    """Threads may share it."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self._worker = f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:4]}"
        self._held: dict[int, Trial] = {}
        self._closed = threading.Event()
        arguments = weakref.ref(self), self._closed
        threading.Thread(target=self._renew, args=arguments, name="zonat-leases", daemon=True).start()

    @staticmethod
    def _renew(reference: "weakref.ref[Holding]", closed: threading.Event) -> None:
        """By a weak reference, as a host has no occasion to close its sampler."""
        while not closed.wait(LEASE / 3) and (holding := reference()):
            if held := list(holding._held.values()):
                with suppress(ZonatError):  # the next ask or tell reports it
                    holding.study.renew(held)
            del holding

    def ask(self, count: int = 1) -> Trials:
        trials = self.study.ask(count, lease=LEASE, worker=self._worker)
        self.hold(trials)
        return trials

    def hold(self, trials: Iterable[Trial]) -> None:
        self._held.update((trial.id, trial) for trial in trials)

    def tell(self, trial: Trial, value: Any) -> None:
        """A value that is no number is a failure."""
        try:
            self.study.tell(trial, value)
        except InvalidInputError as error:
            self.study.fail(trial, f"the objective's {error}")
        self._held.pop(trial.id, None)

    def fail(self, trial: Trial, message: str, kind: Failure = Failure.ERROR) -> None:
        self.study.fail(trial, message, kind)
        self._held.pop(trial.id, None)

    def release(self, trials: Iterable[Trial], lost: bool = False) -> None:
        self.study.release([self._held.pop(trial.id, trial) for trial in trials], lost=lost)

    def close(self) -> None:
        """By name, so that a trial is handed back even if an interrupt came between its ask and its return."""
        self._closed.set()
        with suppress(ZonatError):  # then the leases run out by themselves
            self.study.release(worker=self._worker)
