"""A study's asks stand in line. As many as need no fit share a commit; then the first that does gets its fit."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import islice
from typing import Any

from zonat_server.service.commits import MOST, Commits, settle
from zonat_server.store.database import attempt
from zonat_server.study.studies import NeedsFitError

Line = deque[tuple[Any, asyncio.Future[Any]]]  # requests, each with its answer


class Asks:
    def __init__(
        self, without_fit: Callable[[Any], Any], with_fit: Callable[[Any], Awaitable[Any]], commits: Commits
    ) -> None:
        self._without_fit, self._with_fit, self._commits = without_fit, with_fit, commits
        self._lines: dict[str, tuple[Line, asyncio.Task[None]]] = {}

    def answer(self, request: Any) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        if request.study not in self._lines:
            line: Line = deque()
            self._lines[request.study] = line, loop.create_task(self._serve(request.study, line))
        self._lines[request.study][0].append((request, answer := loop.create_future()))
        self._commits.note_arrival()
        return answer

    def _up_to_a_fit(self, line: Line) -> tuple[list[Any], bool]:
        """The outcomes of the first asks, and whether the next needs a fit, as a batch mostly does."""
        outcomes: list[Any] = []
        for request, answer in islice(line, MOST):
            if answer.done():  # its caller left, and would hold a trial for nothing
                outcome = None
            elif request.count > 1 or isinstance(
                outcome := attempt(partial(self._without_fit, request)), NeedsFitError
            ):
                return outcomes, True
            outcomes.append(outcome)
        return outcomes, False

    async def _serve(self, study: str, line: Line) -> None:
        while line:
            try:
                outcomes, needs_fit = await self._commits.submit(partial(self._up_to_a_fit, line))
                for outcome in outcomes:
                    settle(line.popleft()[1], outcome)
                if needs_fit:
                    reply = await self._with_fit(line[0][0])
                    settle(line.popleft()[1], reply)
            except Exception as error:
                settle(line.popleft()[1], error)
        del self._lines[study]
