"""The Python client: the same for a remote server and one in this process."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Self

from zonat_client.advice import warn_of_steps_like_grids
from zonat_client.handle import Given, StudyHandle
from zonat_client.parameters import Parameter, Scalar
from zonat_client.records import (
    Best,
    Status,
)
from zonat_client.spec import StudySpec, check_name
from zonat_client.transport import StudyRef, Transport


class Study(StudyHandle):
    """A handle on a study, which can also run it. Every call is safe to repeat, and threads may share it."""

    def optimize(self, fun: Callable[..., Given], executor: Executor | None = None, workers: int | None = None) -> Best:
        """Spend the budget on `fun(params, seed)`, here or on an executor with `workers` trials at a time.

        In a study with scenarios, `fun` also gets `scenario=`.
        """
        from zonat_client.adapters.futures import optimize  # a plain client need not load the workers' code

        return optimize(self, fun, executor, workers)


class Client:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def create_study(
        self,
        name: str,
        parameters: Mapping[str, Parameter],
        *,
        budget: int,
        goal: str | Sequence[str] = "minimize",
        constraints: Sequence[str] | None = None,
        scenarios: Sequence[Scalar] | None = None,
        confirm: int | None = None,
        start_from: str | None = None,
        method: str = "auto",
        options: Mapping[str, Any] | None = None,
        seed: int | None = None,
    ) -> Study:
        """Create the study, or open it if it exists as the same problem. A larger budget replaces the stored one."""
        spec = StudySpec(
            name=name,
            parameters=parameters,
            budget=budget,
            goal=goal,
            constraints=constraints,
            scenarios=scenarios,
            confirm=confirm,
            start_from=start_from,
            method=method,
            options=options or {},
            seed=seed,
        )
        warn_of_steps_like_grids(spec.parameters)
        return self.register(spec)

    def register(self, spec: StudySpec, *, same_objective: bool = False) -> Study:
        """As `create_study`. With `same_objective`, a changed `spec.objective` is taken to give the same values."""
        return Study(self._transport, self._transport.create_study(spec, same_objective))

    def study(self, name: str) -> Study:
        return Study(self._transport, self._transport.get_study(StudyRef(check_name(name))))

    def list_studies(self) -> list[Status]:
        statuses: list[Status] = []
        while page := self._transport.list_studies(statuses[-1].name if statuses else ""):
            statuses += page
        return statuses

    def delete_study(self, name: str) -> None:
        # Looked up first, so that a retry whose first try went through is no error.
        status = self._transport.get_study(StudyRef(check_name(name)))
        self._transport.delete_study(StudyRef(name, status.uid), allow_missing=True)

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
