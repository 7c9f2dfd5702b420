"""What the search asks of a model of the mean."""

from typing import ClassVar, Protocol, TypeVar

import numpy as np

from zonat_server.arrays import Array


class Posterior(Protocol):
    """A frozen dataclass, made by its module's `fit` from a `Sample`, together with `Checks`.

    It models every column of the sample's targets. The outputs share the variances, and so one factorization.
    """

    # A factor on a limit's standard errors, since a search seeks out the places where a fit errs in its favour.
    optimism: ClassVar[float]

    @property
    def variances(self) -> Array:
        """Those of `Noise`, then the model's own."""

    def predict(self, points: np.ndarray) -> tuple[Array, Array]:
        """The means, with a column for each output; and the variance of each row's."""

    def joint(self, points: np.ndarray) -> tuple[Array, Array]:
        """The means, and their covariance."""


Model = TypeVar("Model", bound=Posterior)


def gap_variances(covariance: Array, leader: int = 0) -> Array:
    """Of each point's difference from the leader, by their `joint` covariance."""
    return (covariance.diagonal() + covariance[leader, leader] - 2 * covariance[leader]).clip(1e-30)
