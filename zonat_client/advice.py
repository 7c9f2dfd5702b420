"""What is valid in a study's definition, but may not mean what its author thinks."""

import logging
import math
from collections.abc import Mapping

from zonat_client.errors import brief
from zonat_client.parameters import Float, Int, Parameter

logger = logging.getLogger(__name__)


def _is_like_a_grid(parameter: Parameter) -> bool:
    """In other tools `step` makes a grid between two bounds. Without both, a `step` is needed for its own sake."""
    if not isinstance(parameter, Float | Int) or parameter.every is not None or parameter.step is None:
        return False
    for low, high, step in zip(*map(parameter.each, ("low", "high", "step")), strict=True):
        if low is None or high is None or not 1 <= (steps := (high - low) / step) < math.inf:
            return False
        if not (step > 1 and step.is_integer() if parameter.whole else math.isclose(steps, round(steps))):
            return False
    return True


def warn_of_steps_like_grids(parameters: Mapping[str, Parameter]) -> None:
    if names := [name for name, parameter in parameters.items() if _is_like_a_grid(parameter)]:
        logger.warning(
            "%s: `step` is the distance over which the objective is expected to change, and any value between the "
            "bounds may be tried. For a grid, write `every` in its place.",
            brief(names)[1:].removesuffix("]"),
        )
