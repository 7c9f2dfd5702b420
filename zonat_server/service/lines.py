"""A study's tells stand in line, as do its asks. Those that wait together cost little more than one."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from zonat_server.service.commits import MOST, Commits, settle

Line = list[tuple[Any, asyncio.Future[Any]]]  # requests, each with its answer
Together = Callable[[Sequence[Any]], Sequence[Any]]  # the replies to the first requests, or to all


class Lines:
    def __init__(self, together: Together, commits: Commits) -> None:
        self._together, self._commits = together, commits
        self._lines: dict[tuple[str, str], tuple[Line, asyncio.Task[None]]] = {}

    def answer(self, request: Any) -> asyncio.Future[Any]:
        loop, study = asyncio.get_running_loop(), (request.study, request.study_uid)
        if study not in self._lines:
            line: Line = []
            self._lines[study] = line, loop.create_task(self._serve(study, line))
        self._lines[study][0].append((request, answer := loop.create_future()))
        self._commits.note_arrival()
        return answer

    async def _serve(self, study: tuple[str, str], line: Line) -> None:
        while line:
            await self._advance(line)
        del self._lines[study]

    async def _advance(self, line: Line) -> None:
        await self._share_a_commit(line)

    async def _share_a_commit(self, line: Line) -> bool:
        """False if it came to a request that cannot be answered together with others."""
        try:
            outcomes, taken = await self._commits.submit(partial(self._take, line))
        except Exception as error:  # the database cannot be written
            outcomes, taken = [error] * len(line), len(line)
        for (_, answer), outcome in zip(line, outcomes, strict=False):
            settle(answer, outcome)
        del line[: len(outcomes)]
        return len(outcomes) == taken

    def _take(self, line: Line) -> tuple[Sequence[Any], int]:
        requests = [request for request, _ in line[:MOST]]
        return self._outcomes(requests) if requests else [], len(requests)

    def _outcomes(self, requests: Sequence[Any]) -> Sequence[Any]:
        """A bad request fails alone."""
        try:
            return self._together(requests)
        except Exception as error:
            if len(requests) == 1:
                return [error]
        outcomes: list[Any] = []
        for request in requests:
            if not (own := self._outcomes([request])):
                break
            outcomes += own
        return outcomes


class Asks(Lines):
    """As many as need no fit share a commit; then the first that does gets its fit."""

    def __init__(self, without_fit: Together, with_fit: Callable[[Any], Awaitable[Any]], commits: Commits) -> None:
        super().__init__(without_fit, commits)
        self._with_fit = with_fit

    def _take(self, line: Line) -> tuple[Sequence[Any], int]:
        line[:] = [(request, answer) for request, answer in line if not answer.done()]  # nobody would run its trial
        return super()._take(line)

    async def _advance(self, line: Line) -> None:
        if not await self._share_a_commit(line):
            request, answer = line.pop(0)
            try:
                settle(answer, await self._with_fit(request))
            except Exception as error:
                settle(answer, error)
