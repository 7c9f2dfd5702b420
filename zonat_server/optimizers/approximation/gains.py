"""The gains a_k and c_k: as given, or calibrated from what the search has seen, whatever the objective's units."""

from dataclasses import dataclass, replace

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.approximation.design import Design
from zonat_server.optimizers.approximation.groups import Groups
from zonat_server.optimizers.approximation.settings import FirstOrderSettings
from zonat_server.optimizers.domain import Domain

FIRST_STRIDE = 1.5  # in the user's steps
RANDOM_WIDTH = 0.4  # a random direction moves every coordinate at once; a stencil's width starts at a whole step
RESOLUTIONS = (1e-4, 5.0)
SIGNAL_TO_NOISE = 10.0  # that c aims at, for second differences
BRAKING = 0.2
MEMORY = 8  # iteration k has a weight in proportion to k^7, so the transient is forgotten


def recency(k: int) -> float:
    """The weight of iteration k in a running mean."""
    return MEMORY / (k + MEMORY)


@dataclass(frozen=True)
class Calibration:
    length: float = 0.0  # root mean square of the recent directions H^-1 g
    heading: Array | None = None  # the last direction, over that length
    brake: float = 1.0  # falls while successive directions oppose each other, as in Kesten's rule
    distance: float = 0.0  # the farthest that the iterate has been from the start
    resolution: float = 1.0  # multiplies c, to hold second differences above the noise
    caution: float = 1.0  # multiplies c, to stay clear of where runs fail


@dataclass(frozen=True)
class Gains:
    settings: FirstOrderSettings
    design: Design
    domain: Domain
    iterations: float  # that the budget allows

    def step(self, calibration: Calibration, k: int, lag: float, groups: int, undamped: float | None) -> float:
        """a_k. `lag` is the estimates' age in iterations; `undamped` the share of a full Newton step that H^-1 g is."""
        settings, size = self.settings, self.domain.size
        # Spall advises a tenth of the iterations, to hold back a gain that nothing else limits.
        usual = 3.0 if settings.calibrating else self.iterations / 10
        stability = usual if settings.stability is None else settings.stability
        if settings.a is not None:
            return settings.a / (k + 1 + stability) ** settings.a_decay
        if calibration.length == 0:
            return 0.0
        decay = ((1 + stability) / (k + 1 + stability)) ** settings.a_decay
        # A search that has come far may have far to go.
        stride = FIRST_STRIDE * max(1.0, calibration.distance / 2) * calibration.brake * decay / np.sqrt(1 + lag)
        if undamped is None:
            return stride / calibration.length
        if not self.design.random:
            return min(2 * np.sqrt(size) * stride / calibration.length, decay / (1 + lag))
        # A gradient from n random directions has d / n times its own square in variance, which bounds a stable gain.
        stable = 1.4 / (1 + lag + size / groups) / np.clip(undamped, 0.2, 1)
        return min(stride / calibration.length, stable * np.sqrt(decay))

    def widths(self, calibration: Calibration, k: int, point: Array, units: Array) -> Array:
        """c_k for each coordinate. It narrows near a bound, where queries are clipped and the estimate is biased."""
        settings, lower, upper = self.settings, self.domain.lower, self.domain.upper
        first = RANDOM_WIDTH if self.design.random else 1.0
        c = settings.c or first * (calibration.resolution * calibration.caution if settings.calibrating else 1)
        c_k = units * c / (k + 1) ** settings.c_decay
        room = np.minimum(point - lower, upper - point)
        return np.clip((upper - lower) / 4, 1e-15, np.clip(room / 2, c_k / 4, c_k))

    def after_failures(self, calibration: Calibration, usable: np.ndarray) -> Calibration:
        """Narrow while most groups break."""
        caution = calibration.caution * np.exp(usable.mean() - 0.5)
        return replace(calibration, caution=float(np.clip(caution, 0.05, 1)))

    def observe(self, calibration: Calibration, k: int, groups: Groups, direction: Array, point: Array) -> Calibration:
        weight = recency(k)
        length = float(np.sqrt((1 - weight) * np.square(calibration.length) + weight * direction @ direction))
        if not 0 < length < np.inf:
            return calibration
        heading = direction / length
        agreement = 0.0 if calibration.heading is None else np.clip(heading @ calibration.heading, -1, 1)
        return replace(
            calibration,
            length=length,
            heading=heading,
            brake=min(1.0, float(calibration.brake * np.exp(BRAKING * agreement))),
            distance=max(calibration.distance, float(np.linalg.norm(point - self.domain.start))),
            resolution=float(np.clip(calibration.resolution * self._widening(groups), *RESOLUTIONS)),
        )

    def _widening(self, groups: Groups) -> float:
        """The centres of one iteration's triples repeat a point, and so measure the noise."""
        repeats = np.diff(groups.iterations) == 0
        if self.design.roles != ("plus", "minus", "centre") or not repeats.any():
            return 1.0
        plus, minus, centre = groups.queries.values.T
        noise, signal = np.abs(np.diff(centre)[repeats]).mean(), np.abs(plus + minus - 2 * centre).mean()
        return 1.05 if signal <= SIGNAL_TO_NOISE * noise else 1 / 1.05
