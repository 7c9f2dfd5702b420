"""Plain problems on which the answer must not be wrong: see `tests.benchmarks.shapes` and `noisy_limits`."""

import pytest

from tests.benchmarks import noisy_limits
from tests.benchmarks.shapes.solving import WRONG, regret

pytestmark = pytest.mark.quality


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("scenarios: one fails", 4),
        ("scenarios: one penalized", 3),
        ("limit: step", 11),
        ("goal: far and unbounded", 31),
    ],
)
def test_a_shape(name, number):
    assert regret(name, number) < WRONG


@pytest.mark.parametrize(
    ("curve", "noise", "number"), [("queue", "added", 1), ("queue", "swell", 8), ("hinge", "swell", 7)]
)
def test_a_limit_that_is_quiet_at_the_start_does_not_send_the_answer_back_there(curve, noise, number):
    assert noisy_limits.regret(curve, noise, number) < WRONG
