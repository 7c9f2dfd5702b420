"""One parameter at a time: how it varies about the answer, and statistics of it that have mean 0 as it does."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zonat_server.arrays import Array, Mask
from zonat_server.optimizers.domain import Domain

OFFSETS = np.linspace(-3.6, 3.6, 120)  # in steps; they stand for a normal distribution
FREQUENCIES = np.array([1.5, 2.6, 4.0, 6.0])
MOST_VALUES = 40  # of a choice: those that have run most


@dataclass(frozen=True)
class Axis:
    nodes: Array
    weights: Array
    centre: float | None  # None for a switch or a choice
    ran: Array  # the settings of the runs, in order

    @classmethod
    def all_of(cls, domain: Domain, answer: Array, points: Array, coordinates: list[int]) -> dict[int, "Axis"]:
        """A number varies by a step, held within its bounds. Anything else takes the values that have run alike."""
        nodes, density = domain.rounded(answer + OFFSETS[:, None]), np.exp(-(OFFSETS**2) / 2)
        axes, unordered = {}, domain.unordered
        for i in coordinates:
            if unordered[i]:
                values = commonest(points[:, i])
                axes[i] = cls(values, np.full(len(values), 1 / len(values)), None, values)
            else:
                axes[i] = cls(nodes[:, i], density / density.sum(), float(answer[i]), np.unique(points[:, i]))
        return axes

    def _raw(self, settings: Array) -> list[Array]:
        if self.centre is None:
            same = np.isclose(settings[:, None], self.nodes, rtol=0, atol=1e-9)
            return [(same[:, 1:] if len(self.nodes) == 2 else same).astype(float)]
        z = settings[:, None] - self.centre
        waves = np.c_[np.sin(z * FREQUENCIES), np.cos(z * FREQUENCIES)] / np.tile(FREQUENCIES, 2) ** 1.5
        return [z, z**2 / 2, np.c_[z**3 / 4, z**4 / 12], waves]

    @cached_property
    def _means(self) -> list[Array]:
        return [self.weights @ block for block in self._raw(self.nodes)]

    def statistics(self, settings: Array) -> list[Array]:
        """Columns by degree: slope, curvature, higher powers and waves. A switch or a choice has only the first."""
        return [block - mean for block, mean in zip(self._raw(settings), self._means, strict=True)]

    def _weighted(self, nodes: Array) -> list[Array]:
        return [np.sqrt(self.weights)[:, None] * (block - self.weights @ block) for block in self._raw(nodes)]

    @cached_property
    def at_nodes(self) -> list[Array]:
        return self._weighted(self.nodes)

    @cached_property
    def within_runs(self) -> list[Array]:
        """The same, if nothing changed beyond the outermost runs but one."""
        k = int(self.centre is not None and len(self.ran) > 5)
        return self._weighted(self.nodes.clip(self.ran[k], self.ran[-1 - k]))

    @cached_property
    def unseen(self) -> float:
        """The size of a parabola of unit curvature that begins at the outermost runs."""
        beyond = np.maximum(self.ran[0] - self.nodes, self.nodes - self.ran[-1]).clip(0)
        return float(np.sqrt(self.weights @ beyond**4) / 2)


def commonest(settings: Array) -> Array:
    values, counts = np.unique(settings.round(9), return_counts=True)
    return np.sort(values[np.argsort(-counts, kind="stable")[:MOST_VALUES]])


def varied(domain: Domain, answer: Array, coordinates: np.ndarray, settings: Array) -> tuple[Array, Mask]:
    """Copies of the answer, each with one coordinate set; and which of them keep the rules."""
    points = np.tile(answer, (len(settings), 1))
    points[np.arange(len(points)), coordinates] = settings
    points = domain.rounded(points)
    points = np.where(domain.active(points), points, domain.start)
    return points, domain.rules.hold(points) if domain.rules else np.ones(len(points), bool)
