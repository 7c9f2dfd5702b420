"""A posterior is a pure function of its `fit`, and too large to keep in a state. So the last few are remembered."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Posterior = TypeVar("Posterior")


class Memo(Generic[Posterior]):
    def __init__(self, build: Callable[[Any], Posterior]) -> None:
        self.build = build
        self.kept: list[Any] = []

    def __call__(self, fit: object) -> Posterior:
        return next((posterior for posterior in self.kept if posterior.fit is fit), None) or self.keep(self.build(fit))

    def keep(self, posterior: Posterior) -> Posterior:
        self.kept = [posterior, *self.kept[:2]]
        return posterior
