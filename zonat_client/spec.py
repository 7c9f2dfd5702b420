"""The definition of a study."""

import json
import math
from collections import Counter
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from zonat_client import limits
from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import Definition, Scalar, Whole, element_names, parse_parameter, plain
from zonat_client.parsing import parse_problem
from zonat_client.terms import Problem

# The columns of an export, and the placeholders of a template.
TRIAL_FIELDS = (
    *("id", "state", "value", "seed", "group", "role", "failure", "message"),
    *("attempt", "lost", "worker", "issued_at", "finished_at"),
)
RESERVED_NAMES = frozenset({*TRIAL_FIELDS, "params", "trial", "input"})


def check_name(name: str) -> str:
    if not isinstance(name, str):
        raise InvalidInputError(f"a name must be a text, not {brief(name)}")
    if not 0 < len(name) <= limits.NAME_LENGTH:
        raise InvalidInputError(f"a name must have 1 to {limits.NAME_LENGTH} characters, not {len(name)}")
    if not name.isprintable() or name != name.strip():
        raise InvalidInputError(f"the name {brief(name)} has a control character or a space at one end")
    return name


def _option(value: Any) -> Scalar:
    if not isinstance(value := plain(value), Scalar):
        raise ValueError(f"must be a text, a number, true or false, not {brief(value)}")
    if isinstance(value, int) and abs(value) > limits.WHOLE_NUMBER:
        raise ValueError("is larger than the limit of 2**53")
    return value


def _constraints(texts: Any) -> Any:
    if isinstance(texts, list | tuple) and len(texts) > limits.CONSTRAINTS:
        raise ValueError(f"{len(texts)} are past the limit of {limits.CONSTRAINTS}")
    return () if texts is None else (texts,) if isinstance(texts, str) else texts


def _goals(texts: Any) -> str | tuple[str, ...]:
    goals = [texts] if isinstance(texts, str) else texts
    if not (isinstance(goals, list | tuple) and all(isinstance(goal, str) for goal in goals)):
        raise ValueError(f"must be a text or a list of texts, not {brief(texts)}")
    if not 1 <= len(goals) <= limits.GOALS:
        raise ValueError(f"there must be 1 to {limits.GOALS}, not {len(goals)}")
    return goals[0] if len(goals) == 1 else tuple(goals)


def _scenarios(given: Any) -> tuple[Scalar, ...]:
    if not isinstance(given := () if given is None else given, list | tuple | range):
        raise ValueError(f"must be a list of names or numbers, not {brief(given)}")
    if len(given) > limits.SCENARIOS:
        raise ValueError(f"{len(given)} are past the limit of {limits.SCENARIOS}")
    scenarios = tuple(map(_option, given))
    for at, scenario in enumerate(scenarios):
        if check_name(str(scenario)) in map(str, scenarios[:at]) or scenario in scenarios[:at]:
            raise ValueError(f"{brief(scenario)} is there twice")
        if isinstance(scenario, float) and not math.isfinite(scenario):
            raise ValueError(f"{scenario} is no finite number")
    return scenarios


def _count_coordinates(parameters: Any) -> Any:
    """Before each parameter is checked, so that an oversized study is refused at once."""
    if isinstance(parameters, dict):
        sizes = (p.get("size") if isinstance(p, dict) else getattr(p, "size", 1) for p in parameters.values())
        count = sum(size if isinstance(size, int) else 1 for size in sizes)
        if count > limits.COORDINATES:
            raise ValueError(f"{count} values to tune are past the limit of {limits.COORDINATES}")
    return parameters


class StudySpec(Definition):
    name: Annotated[str, AfterValidator(check_name)]
    parameters: Annotated[
        dict[str, Annotated[Any, PlainValidator(parse_parameter)]], BeforeValidator(_count_coordinates)
    ]
    budget: Annotated[Whole, Field(ge=1, le=limits.BUDGET)]
    goal: Annotated[Any, PlainValidator(_goals)] = "minimize"  # a text, or a tuple of several
    constraints: Annotated[tuple[str, ...], BeforeValidator(_constraints)] = ()
    scenarios: Annotated[Any, PlainValidator(_scenarios)] = ()  # a tuple of names or numbers
    confirm: Annotated[Whole, Field(ge=0, le=limits.BUDGET)] | None = None  # runs kept for the answer
    start_from: Annotated[str, AfterValidator(check_name)] | None = None  # an earlier study's name
    method: str = "auto"
    options: dict[str, Annotated[Any, PlainValidator(_option)]] = Field(default_factory=dict)
    seed: Annotated[Whole, Field(ge=0, le=limits.WHOLE_NUMBER)] | None = None
    # A hash for each part of the objective (its command or function, each file). Empty if the caller has none.
    objective: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.parameters:
            raise ValueError("parameters: a study needs at least one")
        for name in self.parameters:
            if check_name(name) in RESERVED_NAMES:
                raise ValueError(f"parameters.{name}: templates and exports use this name; choose another")
        columns = Counter(column for item in self.parameters.items() for column in element_names(*item))
        if (most := columns.most_common(1)[0])[1] > 1:
            raise ValueError(f"parameters.{most[0]}: this is also the name of a vector's element")
        try:
            json.dumps(self.model_dump(), ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            raise ValueError(f"{brief(error.object[error.start : error.end])} is not valid Unicode") from None
        if (size := len(repr(self).encode(errors="replace"))) > limits.SPEC_BYTES:
            raise ValueError(f"the study's definition takes {size} bytes, past the limit of {limits.SPEC_BYTES}")
        if self.scenarios and "scenario" in self.parameters:
            raise ValueError("parameters.scenario: a study with scenarios uses this name; choose another")
        risks = [risk.measure for term in self.problem.terms for risk in term.risks]
        if "worst" in risks and not self.scenarios:
            raise ValueError("scenarios: worst() needs some to choose from; for the worst runs, use cvar()")
        if len(risks) > limits.RISKS:
            raise ValueError(
                f"{len(risks)} uses of quantile(), cvar() and worst() are past the limit of {limits.RISKS}"
            )
        return self

    @property
    def goals(self) -> tuple[str, ...]:
        return (self.goal,) if isinstance(self.goal, str) else self.goal

    @cached_property
    def problem(self) -> Problem:
        return parse_problem(self.goal, self.constraints, self.parameters)
