"""Options of the natural gradient with a published estimator."""

from typing import Literal, Self

from pydantic import Field, model_validator

from zonat_server.estimators.regression import LARGEST_PENALTY
from zonat_server.optimizers.base import Settings


class NaturalGradientSettings(Settings):
    estimator: str
    penalty: float | None = Field(None, ge=0, le=1e100)
    family: Literal["full", "diagonal"] | None = None
    utility: Literal["value", "rank"] = "value"
    update: Literal["adaptive", "plain"] = "adaptive"
    rate: float | None = Field(None, gt=0, le=1e100)
    batch: int | None = Field(None, ge=4, le=4000)

    @property
    def plain(self) -> bool:
        return self.update == "plain"

    @property
    def averages_moments(self) -> bool:
        """These estimators take the points for a sample of the current Gaussian, so older ones would bias them."""
        return self.estimator in ("vanilla", "orthogonal", "shrinkage")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.penalty is not None:
            if self.estimator not in LARGEST_PENALTY:
                raise ValueError(f"'penalty' is only for the estimators {', '.join(LARGEST_PENALTY)}")
            if self.penalty > LARGEST_PENALTY[self.estimator]:
                raise ValueError(f"'penalty' must be between 0 and {LARGEST_PENALTY[self.estimator]:g}")
        if self.rate is not None and not self.plain:
            raise ValueError("a fixed 'rate' needs update = 'plain'")
        return self
