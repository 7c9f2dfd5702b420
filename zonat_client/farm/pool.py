"""A pool of long-lived Ray actors, each given a new trial as soon as its result is in."""

import logging
import math
import queue
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError

from zonat_client import limits
from zonat_client.errors import InvalidInputError, ZonatError
from zonat_client.farm.actor import Actor, Reply
from zonat_client.farm.backoff import Backoff
from zonat_client.farm.bundles import Bundles
from zonat_client.farm.capacity import live_nodes, no_fit, room
from zonat_client.farm.leases import LONGEST_PAUSE, Leases, longer
from zonat_client.farm.loop import PAUSED, echo
from zonat_client.farm.workers import ROUNDS, Workers
from zonat_client.objectives.base import Objective, Result
from zonat_client.objectives.files import ChangedError
from zonat_client.objectives.processes import SupervisorError
from zonat_client.objectives.python import EXIT_SECONDS
from zonat_client.records import StudyState, Trial

REVIEW_SECONDS = 1.0
SHUN_SECONDS = 60.0  # a node on which the objective could not run gets no new actor for this long
SLOW_START_SECONDS = 30.0
SILENCE_SECONDS = 60.0  # beyond what the timeout explains, after which an actor is taken for dead
FAILED_STARTS = 3  # for each worker, if none has ever started
LOW_MEMORY = "Ray ends workers on a node that is low on memory. Fewer workers to a node may help."

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Slot:
    actor: Any
    since: float  # when its present call began
    placed: bool = False  # on a node
    load_seconds: float | None = None  # None until it has loaded the objective
    trials: list[Trial] = field(default_factory=list)
    backoff: Backoff = field(default_factory=Backoff)


def _results(replies: list[tuple[Slot, Reply]]) -> list[tuple[Trial, Result]]:
    return [pair for slot, reply in replies for pair in zip(slot.trials, reply.results, strict=False)]


class Pool:
    """One thread does all: it tells the results that have arrived in one call, and asks for as many trials."""

    def __init__(self, leases: Leases, objective: Objective, workers: Workers, wait: float) -> None:
        self._leases, self._objective, self._workers = leases, objective, workers
        self._shared_objective = ray.put(objective)
        self._remote: Any = ray.remote(Actor)
        self._slots: dict[Slot, None] = {}  # in order of age
        self._idle: list[Slot] = []
        self._bundles = Bundles()
        self._replies: queue.SimpleQueue[tuple[Slot, Future[Reply]]] = queue.SimpleQueue()
        self._shunned: dict[str, float] = {}  # until when
        self._said: dict[str, str] = {}
        self._has_worked, self._failed_starts, self._wanted = False, 0, 1
        self._wait, self._began = wait, time.monotonic()

    @cached_property
    def _shared_files(self) -> Any:
        return ray.put(self._objective.files.pack())

    def run(self) -> None:
        """Until the study is finished."""
        try:
            self._feed()
            if closing := [slot.actor.close.remote() for slot in self._idle]:
                ray.wait(closing, num_returns=len(closing), timeout=2 * EXIT_SECONDS)
        except BaseException:
            # These came in while the server was busy. A failure may be the shutdown's doing, so it is run again.
            self._leases.keep([pair for pair in _results(self._arrived(0)[0]) if not pair[1].failure])
            raise
        finally:
            for slot in self._slots:
                ray.kill(slot.actor)

    def _feed(self) -> None:
        pause, next_review, state = 0.0, 0.0, None
        while True:
            if time.monotonic() >= next_review:
                if (status := self._leases.status()).finished:
                    return
                if state != status.state == StudyState.PAUSED:
                    logger.info(PAUSED)
                state = status.state
                self._resize(status.budget)
                self._check_on_actors()
                next_review = time.monotonic() + REVIEW_SECONDS
            waiting, willing = self._bundles.waiting, self._willing()
            if (wanted := len(willing) * self._bundles.size() - len(waiting)) > 0:
                trials = self._leases.ask(min(wanted, limits.BATCH))
                if not trials and trials.finished:
                    return
                waiting += trials
                pause = 0.0 if trials else longer(pause)
            for slot in willing:
                if waiting:
                    self._idle.remove(slot)
                    slot.trials = self._bundles.take()
                    self._call(slot, slot.actor.evaluate.remote(slot.trials))
            self._collect(pause if self._willing() else LONGEST_PAUSE)

    def _willing(self) -> list[Slot]:
        """The idle actors that are not backing off or, if all actors are, all of them."""
        willing = [slot for slot in self._idle if not slot.backoff.is_active()]
        return willing if willing or any(slot.trials for slot in self._slots) else list(self._idle)

    def _call(self, slot: Slot, call: Any) -> None:
        slot.since = time.monotonic()
        call.future().add_done_callback(lambda future: self._replies.put((slot, future)))

    def _arrived(self, seconds: float) -> tuple[list[tuple[Slot, Reply]], list[tuple[Slot, str]]]:
        """The replies, and the causes of deaths."""
        arrived = []
        with suppress(queue.Empty):
            arrived.append(self._replies.get(timeout=seconds))
            while True:
                arrived.append(self._replies.get_nowait())
        replies, deaths = [], []
        for slot, future in arrived:
            if slot in self._slots:
                try:
                    replies.append((slot, future.result()))
                except RayError as error:
                    deaths.append((slot, LOW_MEMORY if isinstance(error, OutOfMemoryError) else str(error)))
        return replies, deaths

    def _collect(self, seconds: float) -> None:
        replies, deaths = self._arrived(seconds)
        if results := _results(replies):  # first, as what follows may end the run
            self._leases.deliver(results)
        for slot, reply in replies:
            self._take(slot, reply)
        for slot, cause in deaths:
            self._bury(slot, cause)

    def _take(self, slot: Slot, reply: Reply) -> None:
        del slot.trials[: len(reply.results)]
        if reply.printed:
            echo(reply.printed)
        if not slot.placed:
            slot.placed = True
            self._call(slot, slot.actor.load.remote(self._shared_objective))
        elif reply.needs_files:
            self._call(slot, slot.actor.load.remote(self._shared_objective, self._shared_files))
        elif isinstance(reply.fault, SupervisorError):
            self._bury(slot, str(reply.fault))
        elif isinstance(reply.fault, ChangedError) and slot.trials:
            raise reply.fault
        elif reply.fault:
            self._shun(slot, reply.node, reply.fault)
        else:
            if slot.load_seconds is None:
                slot.load_seconds, self._has_worked = time.monotonic() - slot.since, True
            for result in reply.results:
                slot.backoff.record(result)
            if reply.results:
                self._bundles.observe(reply.seconds / len(reply.results))
            self._bundles.waiting += slot.trials
            slot.trials = []
            self._idle.append(slot)

    def _remove(self, slot: Slot, *, lost: bool = False) -> None:
        del self._slots[slot]
        ray.kill(slot.actor)
        if slot.trials:
            self._leases.release(slot.trials, lost=lost)
        if self._bundles.waiting:  # perhaps no actor is left to run them
            self._leases.release(list(self._bundles.waiting), lost=False)
            self._bundles.waiting.clear()

    def _bury(self, slot: Slot, cause: str) -> None:
        self._failed_starts += not self._has_worked
        if self._failed_starts >= FAILED_STARTS * self._wanted and not self._has_worked:
            hint = "" if cause == LOW_MEMORY else "Is the same zonat installed on every node? "
            raise ZonatError(f"no worker could start. {hint}{cause}")
        if slot.trials:
            if cause == LOW_MEMORY:
                self._say("memory", cause)
            logger.warning("A worker died. It is being replaced, and trial %d will be run again.", slot.trials[0].id)
        elif slot.load_seconds is None:
            self._say("start", f"A worker died as it started: {cause.strip().splitlines()[-1]}", once=True)
        self._remove(slot, lost=True)
        # Its node may be gone. A trial that went from one dead actor to the next would use up its attempts.
        for idle in self._idle:
            self._call(idle, idle.actor.reply.remote())
        self._idle.clear()

    def _shun(self, slot: Slot, node: str, fault: Exception) -> None:
        self._remove(slot)
        self._shunned[node] = time.monotonic() + SHUN_SECONDS
        needs = self._workers.needs()
        others = (room(resources, needs) for other, resources in live_nodes().items() if other not in self._shunned)
        if not self._has_worked and not any(others):
            raise fault
        self._say(node, f"Node {node[:8]} gets no new worker for now: {fault}", once=True)

    def _say(self, topic: str, news: str, once: bool = False) -> None:
        if news != self._said.get(topic, "") and not (once and topic in self._said):
            self._said[topic] = news
            logger.log(logging.INFO if news.startswith("Using") else logging.WARNING, "%s", news)

    def _resize(self, budget: int) -> None:
        nodes, needs = live_nodes(), self._workers.needs()
        fit, most = sum(room(resources, needs) for resources in nodes.values()), self._workers.most(budget)
        if not fit and not self._has_worked and time.monotonic() - self._began >= self._wait:
            raise InvalidInputError(f"workers: {no_fit(nodes, needs)}. If nodes are on their way, raise --wait")
        # An actor that has no place yet is what makes an autoscaler add a node.
        self._wanted = self._workers.count or max(1, min(fit, most))
        self._say("size", self._size_news(fit, most, budget) if fit else f"Waiting, as {no_fit(nodes, needs)}.")
        self._bundles.plan(self._wanted, budget)

        pardoned = [node for node, until in self._shunned.items() if until <= time.monotonic()]
        for node in pardoned:
            del self._shunned[node]
        unplaced = [slot for slot in self._slots if not slot.placed]
        while unplaced and (pardoned or len(self._slots) > self._wanted):  # they would go on avoiding those nodes
            self._remove(unplaced.pop())
        overdue = unplaced and time.monotonic() - unplaced[0].since > SLOW_START_SECONDS
        if overdue and len(self._slots) - len(unplaced) < fit and not self._shunned:
            self._say("busy", "Some workers have not started. Other jobs may hold the cluster's resources.")
        for _ in range(self._wanted - len(self._slots)):
            self._add()

    def _size_news(self, fit: int, most: int, budget: int) -> str:
        if fit < self._wanted:
            return f"There is room for only {fit} of the {self._wanted} workers. The rest start if nodes are added."
        using = f"Using {self._wanted} worker{'s' * (self._wanted > 1)}"
        if fit > most and not self._workers.count:
            return (
                f"{using} of the {fit} that fit, so that the budget of {budget} spans about {ROUNDS} rounds to learn "
                "from. Pass --workers for more."
            )
        return f"{using}."

    def _add(self) -> None:
        workers = self._workers
        actor = self._remote.options(
            num_cpus=workers.cpus,
            num_gpus=workers.gpus,
            resources=workers.resources,
            scheduling_strategy="SPREAD",
            label_selector={"ray.io/node-id": f"!in({','.join(self._shunned)})"} if self._shunned else None,
            enable_task_events=False,
        ).remote()
        self._slots[slot := Slot(actor, time.monotonic())] = None
        self._call(slot, actor.reply.remote())

    def _check_on_actors(self) -> None:
        """An actor enforces the timeout itself, unless it is frozen. It may load again and run a trial twice."""
        if self._replies.empty():
            loading = (slot for slot in self._slots if slot.placed and slot.load_seconds is None)
            if any(time.monotonic() - slot.since > SLOW_START_SECONDS for slot in loading):
                self._say("load", f"A worker is still loading the objective after {SLOW_START_SECONDS:g} s.")
            allowed = 2 * (self._objective.timeout or math.inf) + SILENCE_SECONDS
            for slot in [slot for slot in self._slots if slot.trials]:
                if time.monotonic() - slot.since > allowed + 2 * (slot.load_seconds or 0):
                    self._bury(slot, "it stopped answering")
