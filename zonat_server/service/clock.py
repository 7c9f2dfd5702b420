"""The time by which a server judges leases. It does not count while the server cannot hear a renewal."""

import asyncio
import time

from zonat_client.errors import ZonatError
from zonat_server.service.commits import Commits
from zonat_server.study.studies import Studies

BEAT_SECONDS = 0.2
SLACK_SECONDS = 0.5


class Clock:
    """It stops soon after the last beat, as when the process is suspended or its writes are locked out. It goes on only
    once the leases have been given the lost time, so no call, on whatever thread, sees them expired in between.
    """

    def __init__(self) -> None:
        self._beat = time.time()

    def now(self) -> float:
        return min(time.time(), self._beat + SLACK_SECONDS)

    def start(self, studies: Studies) -> None:
        with studies.database.write():
            self._beat = time.time()
            studies.restart_leases()

    async def keep(self, studies: Studies, commits: Commits) -> None:
        while True:
            last, now = self._beat, time.time()
            if now - last > SLACK_SECONDS:
                try:
                    with studies.database.write(patience=0):
                        self._beat = now
                        studies.restart_leases(now - last)
                except ZonatError:  # then nobody can renew yet either
                    self._beat = last
            elif not commits.locked_out:
                self._beat = now
            await asyncio.sleep(BEAT_SECONDS)
