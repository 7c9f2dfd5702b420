"""How fast a study's trials get done, from when the latest were issued and ended."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zonat_server.arrays import Array

OUTAGE = 10  # typical runs, without a trial issued or told
LATEST = 200  # trials, at least, that tell the present rate


@dataclass(frozen=True)
class Pace:
    rate: float  # results a second, with the time between runs counted
    busy: float  # trials that run at once
    durations: Array

    def within(self, share: float) -> float:
        """The time in which that share of runs end. A share beyond those seen gets up to twice the longest."""
        unseen = min(1, 0.5 / ((1 - share) * len(self.durations)))
        return float(np.quantile(self.durations, share)) * (1 + unseen**2 * (np.ptp(self.durations) > 0))

    @property
    def variation(self) -> float:
        return float(self.durations.std() / self.durations.mean())


def measure(timings: Sequence[tuple[float, float | None]], now: float) -> Pace | None:
    """None until a trial has ended, and time has passed."""
    began, ended = np.array(timings, float).reshape(-1, 2).T - now
    if (running := np.isnan(ended)).all():
        return None
    ended = np.maximum(np.nan_to_num(ended), began)  # the clock may have been set back
    began, ended = _without_outage(began, ended, np.median((ended - began)[~running]))
    since = np.sort(began)[max(0, min(len(began) - LATEST, len(began) // 2))]
    if since >= 0:
        return None
    durations = np.maximum(ended - began, -1e-9 * since)
    # A run that is under way has a typical run's time to go, or more if it has outlasted them.
    durations[running] += np.maximum(durations[~running].mean(), durations[running] / 2)
    worked = np.where(began >= since, np.maximum(ended - began, -1e-9 * since), np.maximum(ended - since, 0))
    return Pace(float((worked / durations).sum() / -since), float(worked.sum() / -since), durations)


def _without_outage(began: Array, ended: Array, typical: float) -> tuple[Array, Array]:
    """A pause, or a night with the server down, says nothing of the pace. Times count up to 0."""
    events = np.sort(np.r_[began, ended, 0])
    at = np.argmax(gaps := np.diff(events))
    if gaps[at] <= max(OUTAGE * typical, gaps.sum() / 2) or not typical:
        return began, ended
    cut = gaps[at] - typical
    return began + cut * (began <= events[at]), ended + cut * (ended <= events[at])
