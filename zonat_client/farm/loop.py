"""One worker's loop, without Ray."""

import logging
import math
import sys
import time

from zonat_client.errors import ZonatError
from zonat_client.farm.backoff import Backoff
from zonat_client.farm.leases import Leases, longer
from zonat_client.objectives.base import Evaluate
from zonat_client.records import Status, StudyState

IDLE_SECONDS = 60.0  # after which a worker says why it has nothing to do
PAUSED = "The study is paused. Workers wait for `zonat resume`."

logger = logging.getLogger(__name__)


def work(leases: Leases, evaluate: Evaluate, max_trials: float = math.inf, max_seconds: float = math.inf) -> int:
    """Run trials until the study is finished or a limit is reached. Returns how many were run."""
    deadline, count, pause, backoff = time.monotonic() + max_seconds, 0, 0.0, Backoff()
    explain_at = time.monotonic() + IDLE_SECONDS
    while count < max_trials and time.monotonic() < deadline:
        if backoff.is_active() and leases.status().running:
            time.sleep(pause := longer(pause))
        elif trials := leases.ask(1):
            leases.deliver([(trials[0], result := evaluate(trials[0]))])
            backoff.record(result)
            count, pause, explain_at = count + 1, 0.0, time.monotonic() + IDLE_SECONDS
        elif trials.finished:
            break
        else:
            overdue = time.monotonic() >= explain_at
            if (overdue or not pause) and (status := leases.status()).state == StudyState.PAUSED:
                explain_at = math.inf
                logger.info(PAUSED)
            elif overdue:
                explain_at = math.inf
                logger.info(
                    "Nothing to run until trials that others hold (%d) are told, or their leases end (a day, after "
                    "`zonat ask`).",
                    status.running,
                )
            time.sleep(pause := longer(pause))
    return count


def raise_if_stopped(status: Status) -> None:
    if status.state == StudyState.STOPPED:
        raise ZonatError(f"study {status.name!r} stopped: {status.reason}")


def echo(data: bytes) -> None:
    """What an objective printed is no result, so it goes to standard error."""
    try:
        sys.stderr.write(data.decode(errors="replace"))
        sys.stderr.flush()
    except OSError:  # a closed terminal is no reason to lose a trial
        pass
