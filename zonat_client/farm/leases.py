"""A worker's side of a study: taking trials, keeping their leases, and delivering results whatever the server does."""

import contextlib
import logging
import os
import secrets
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Self, TypeVar

from zonat_client import limits
from zonat_client.causes import headline
from zonat_client.errors import ConflictError, StorageError, UnavailableError, ZonatError, brief
from zonat_client.handle import StudyHandle
from zonat_client.objectives.base import Result
from zonat_client.records import Status, Trial, Trials

T = TypeVar("T")

LEASE_SECONDS = 30.0
WAIT_SECONDS = 900.0  # for a server that is restarting
CALL_SECONDS = 2.0  # what a worker's client should wait by itself; `patiently` does the rest
PARTING_SECONDS = 5.0  # for handing trials back
LONGEST_PAUSE = 1.0  # between asks that bring nothing
SHOWN = 3  # failures of each kind, and files that were not kept

logger = logging.getLogger(__name__)


def unique_name() -> str:
    return f"{os.uname().nodename[:100]}-{os.getpid()}-{secrets.token_hex(2)}"


def longer(pause: float) -> float:
    return min(max(2 * pause, 0.01), LONGEST_PAUSE)


def patiently(call: Callable[[], T], wait: float, *, for_storage: bool = True) -> T:
    """Repeat a call: for `wait` seconds while no server answers, and for as long as its disk is full."""
    last_answer, pause, warned = time.monotonic(), 0.0, False
    while True:
        try:
            answer = call()
        except UnavailableError as error:
            if (waited := time.monotonic() - last_answer) >= wait:
                raise UnavailableError(f"gave up after {waited:.0f} s (see --wait). The last try: {error}") from None
            news = f"{error} Trying again for up to {wait:g} s."
        except StorageError as error:
            if not for_storage:
                raise
            last_answer, news = time.monotonic(), f"{error}. Results are kept here until it can be written again."
        else:
            if warned:
                logger.info("The study can be reached again.")
            return answer
        if not warned:
            logger.warning("%s", news)
        warned = True
        time.sleep(pause := longer(pause))


class Leases:
    """In a `with` block. Whatever ends the block, finished results are told and unfinished trials are handed back.

    `lease` is None where the study is in this process and has no other worker: then nothing needs renewing.
    """

    def __init__(
        self, study: StudyHandle, worker: str, lease: float | None = LEASE_SECONDS, wait: float = WAIT_SECONDS
    ) -> None:
        self._study, self._worker, self._lease, self._wait = study, worker, lease, wait
        self._held: dict[tuple[int, int], Trial] = {}
        self._untold: list[tuple[Trial, Result]] = []
        self._unsent: deque[tuple[Trial, str, bytes]] = deque()  # files to keep
        self._shown: Counter[object] = Counter()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        if self._lease:
            threading.Thread(target=self._renew, args=[self._lease / 3], name="zonat-leases", daemon=True).start()
        return self

    def _renew(self, every: float) -> None:
        pause = every
        while not self._closed.wait(pause):
            try:
                if trials := list(self._held.copy().values()):
                    self._study.renew(trials)
                pause = every
            except (ZonatError, ValueError):  # the main thread meets the same fault, or has closed the channel
                pause = min(every, LONGEST_PAUSE)

    def status(self) -> Status:
        return patiently(self._study.status, self._wait)

    def ask(self, count: int, at_once: bool = False) -> Trials:
        """During the search, only an ask that names a lease may be told to wait."""
        request_id, lease = uuid.uuid4().hex if self._lease else "", None if at_once else self._lease
        ask = partial(self._study.ask, count, lease=lease, worker=self._worker, request_id=request_id)
        if (trials := patiently(ask, self._wait)) and at_once:
            patiently(partial(self._study.renew, trials, self._lease), self._wait)
        self._held.update(((trial.id, trial.attempt), trial) for trial in trials)
        return trials

    def keep(self, results: Sequence[tuple[Trial, Result]]) -> None:
        """To be told with the next ones, or as the block ends."""
        self._untold += results
        for trial, result in results:
            if result.kept:
                self._unsent += [(trial, name, data) for name, data in result.kept.files.items()]
                if result.kept.left_out:
                    cap = f"{limits.KEPT_FILES} files and {limits.KEPT_TRIAL_BYTES >> 20} MiB"
                    self._not_kept(trial, brief(result.kept.left_out).strip("[]"), f"a trial keeps at most {cap}")

    def deliver(self, results: Sequence[tuple[Trial, Result]]) -> None:
        """The files go first, so that whoever sees a result finds them."""
        self.keep(results)
        patiently(self._send_files, self._wait)
        patiently(self._tell, self._wait)
        for trial, result in results:
            self._held.pop((trial.id, trial.attempt), None)
            if result.failure:
                self._show(trial, result)

    def _show(self, trial: Trial, result: Result) -> None:
        self._shown[result.failure] += 1
        if (count := self._shown[result.failure]) <= SHOWN:
            more = " (later ones of this kind are only counted)" if count == SHOWN else ""
            if result.value is not None:  # the stored message is then the server's, which names no folder
                more += "".join(f"\n{line}" for line in result.message.splitlines()[1:2])
            logger.info("Trial %d failed: %s%s", trial.id, headline(result.failure, result.message), more)

    def _not_kept(self, trial: Trial, names: str, cause: str) -> None:
        self._shown["file"] += 1
        if (count := self._shown["file"]) <= SHOWN:
            more = " (later ones are not reported)" if count == SHOWN else ""
            logger.warning("Trial %d counts, but without %s: %s%s", trial.id, names, cause, more)

    def _send_files(self) -> None:
        while self._unsent:
            trial, name, data = self._unsent[0]
            try:
                self._study.keep_file(trial, name, data)
            except UnavailableError:
                raise
            except ZonatError as error:  # no file is worth a result
                self._not_kept(trial, brief(name), str(error))
            self._unsent.popleft()

    def _tell(self) -> None:
        values = [(trial, result.value) for trial, result in self._untold if result.value is not None]
        with contextlib.suppress(ConflictError):  # then one at a time, below
            if values:
                self._study.tell_many(values)
                self._untold = [(trial, result) for trial, result in self._untold if result.value is None]
        while self._untold:
            trial, (value, failure, message, _) = self._untold[0]
            try:
                if value is None:
                    self._study.fail(trial, message, failure or "error")
                else:
                    self._study.tell(trial, value)
            except ConflictError as error:
                self._study.status()  # raises if the study was replaced; if not, someone told this trial by hand
                logger.warning("%s", error)
            del self._untold[0]

    def release(self, trials: Sequence[Trial], *, lost: bool) -> None:
        for trial in trials:
            self._held.pop((trial.id, trial.attempt), None)
        patiently(partial(self._study.release, trials, lost=lost), self._wait)

    def _part(self) -> None:
        with contextlib.suppress(ZonatError, ValueError):  # the leases then run out by themselves
            self._tell()
            self._study.release(worker=self._worker)
            self._send_files()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._closed.set()
        if kind or self._held:
            parting = threading.Thread(target=self._part, daemon=True)
            parting.start()
            parting.join(PARTING_SECONDS)
