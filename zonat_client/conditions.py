"""Which parameters a point has: those whose `when` holds."""

from collections.abc import Callable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from zonat_client import limits
from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import Float, Parameter, Params, Scalar


def check_conditions(parameters: Mapping[str, Parameter]) -> None:
    """Refuse a `when` that cannot be judged, or that can never hold."""
    if not (conditions := {name: parameter.when for name, parameter in parameters.items() if parameter.when}):
        return
    needs: dict[str, dict[str, set[Scalar]]] = {}  # directly or through others
    try:
        order = [name for name in TopologicalSorter(conditions).static_order() if name in conditions]
    except CycleError as error:
        circle = error.args[1][::-1]
        raise InvalidInputError(f"parameters.{circle[0]}.when: it depends on itself: {brief(circle)}") from None
    for name in order:
        try:
            needs[name] = _needs(parameters, conditions[name], needs)
        except ValueError as error:
            raise InvalidInputError(f"parameters.{name}.when: {error}") from None


def _needs(
    parameters: Mapping[str, Parameter],
    when: Mapping[str, tuple[Scalar, ...]],
    earlier: Mapping[str, dict[str, set[Scalar]]],
) -> dict[str, set[Scalar]]:
    needs: dict[str, set[Scalar]] = {}
    for name, values in when.items():
        if (parameter := parameters.get(name)) is None:
            raise ValueError(f"{brief(name)} is not a parameter")
        if parameter.size or isinstance(parameter, Float):
            raise ValueError(f"{brief(name)} must be a single choice, bool or int")
        try:
            wanted = {name: set(map(parameter.typed, values))}
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        for other, allowed in (earlier.get(name, {}) | wanted).items():
            needs[other] = needs[other] & allowed if other in needs else allowed
            if not needs[other]:
                raise ValueError(f"it can never hold, since it needs {brief(other)} to have two values at once")
        if len(needs) > limits.CONDITIONS:
            raise ValueError(f"it depends on more parameters than the limit of {limits.CONDITIONS}")
    return needs


def active_params(parameters: Mapping[str, Parameter], value_of: Callable[[str], Any]) -> Params:
    """The parameters whose `when` holds, with their values. `value_of` is asked about no others."""
    found = {name: value_of(name) for name, parameter in parameters.items() if not parameter.when}
    if len(found) == len(parameters):
        return found
    while ready := [
        name
        for name, parameter in parameters.items()
        if name not in found and all(found.get(other) in values for other, values in (parameter.when or {}).items())
    ]:
        found |= {name: value_of(name) for name in ready}
    return {name: found[name] for name in parameters if name in found}


def typed_params(parameters: Mapping[str, Parameter], params: Mapping[str, Any]) -> Params:
    """A whole point, checked against the parameters. One whose `when` does not hold is left out, given or not."""
    if not isinstance(params, Mapping):
        raise InvalidInputError(f"params must map names to values, not {brief(params)}")
    if unknown := [name for name in params if name not in parameters]:
        raise InvalidInputError(f"{brief(unknown[0])} is not a parameter of the study")

    def typed(name: str) -> Any:
        if name not in params:
            raise InvalidInputError(f"{name}: is missing")
        try:
            return parameters[name].typed(params[name])
        except ValueError as error:
            raise InvalidInputError(f"{name}: {error}") from None

    return active_params(parameters, typed)
