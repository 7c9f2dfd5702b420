"""How many workers a study wants, and what each needs."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from zonat_client import limits
from zonat_client.parameters import Definition, Whole

ROUNDS = 20  # that the default number of workers leaves a budget to learn from

Amount = Annotated[float, Field(strict=True, ge=0, le=10**12)]


class Workers(Definition):
    count: Annotated[Whole, Field(ge=1, le=limits.BATCH)] | None = None  # None: as many as fit, up to `most`
    cpus: Annotated[Amount, Field(gt=0)] = 1
    gpus: Amount = 0
    resources: dict[str, Amount] = Field(default_factory=dict)  # Ray's custom resources

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in ("CPU", "GPU", "memory", "object_store_memory"):
            if name in self.resources:
                raise ValueError(f"resources.{name}: is not a custom resource; there are the keys cpus and gpus")
        amounts = {"cpus": self.cpus, "gpus": self.gpus} | {f"resources.{k}": v for k, v in self.resources.items()}
        for key, amount in amounts.items():
            if 0 < amount < 0.0001 or (amount > 1 and amount % 1):
                raise ValueError(f"{key}: must be a whole number, or a share from 0.0001 to 1, not {amount:g}")
        return self

    def needs(self) -> dict[str, float]:
        """Of each worker, under Ray's names."""
        return {name: need for name, need in ({"CPU": self.cpus, "GPU": self.gpus} | self.resources).items() if need}

    def most(self, budget: int) -> int:
        return self.count or min(max(1, budget // ROUNDS), limits.BATCH)
