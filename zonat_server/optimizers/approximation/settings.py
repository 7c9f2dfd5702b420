"""The options that the stochastic approximations share. Giving `a` turns calibration off."""

from typing import Literal

from pydantic import Field

from zonat_server.optimizers.base import Settings


class FirstOrderSettings(Settings):
    # a_k = a / (k + 1 + stability)^a_decay and c_k = c / (k + 1)^c_decay, with Spall's exponents.
    a: float | None = Field(None, gt=0, le=1e100)
    stability: float | None = Field(None, ge=0, le=1e12)
    a_decay: float = Field(0.602, ge=0, le=1)
    c: float | None = Field(None, ge=1e-12, le=1e6)
    c_decay: float = Field(0.101, ge=0, le=0.5)
    estimates: int | None = Field(None, ge=1, le=1000)
    blocking: float | None = Field(None, ge=0)
    max_step: float | None = Field(None, gt=0)
    averaging: bool | None = None

    @property
    def calibrating(self) -> bool:
        return self.a is None


class NewtonSettings(FirstOrderSettings):
    # w_k = min(1, w / (k + 1)^w_decay)
    w: float | None = Field(None, gt=0)
    w_decay: float = Field(1.0, ge=0, le=1)
    positive_map: Literal["root", "shift"] = "root"
    epsilon: float | None = Field(None, gt=0, le=1e200)
