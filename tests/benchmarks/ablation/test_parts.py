import ast

import numpy as np
import pytest

from tests.benchmarks.ablation import foldover
from tests.benchmarks.ablation.constants import effects
from tests.benchmarks.ablation.parts import PARTS, SOURCE


@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.name)
def test_each_edit_still_finds_its_text(part):
    for file, old, _ in part.edits:
        assert (SOURCE / file).read_text().count(old) == 1


def test_no_part_has_the_name_of_a_probe_since_their_results_are_kept_together():
    assert not {part.name for part in PARTS} & {part.probe for part in PARTS}


def test_the_regression_finds_the_one_number_that_matters():
    rng = np.random.default_rng(0)
    signs = [dict(zip("abc", rng.choice([-1, 1], 3), strict=True)) for _ in range(2000)]
    found = effects([(at % 2, 5 * (at % 2) + 0.2 * each["b"] + rng.normal(), each) for at, each in enumerate(signs)])
    assert [found[name][0] for name in "abc"] == pytest.approx([0, 0.2, 0], abs=0.06)
    assert found["a"][1] == pytest.approx(2000**-0.5, rel=0.1)


@pytest.mark.parametrize("table", foldover.TABLES)
def test_each_small_rule_still_finds_its_expression(table):
    for file, rules in foldover.TABLES[table].items():
        edited = compile(foldover.switchable(rules, (SOURCE / file).read_text()), file, "exec", ast.PyCF_ONLY_AST)
        calls = [node for node in ast.walk(edited) if isinstance(node, ast.Call) and ast.unparse(node.func) == "_rule"]
        assert {call.args[0].value for call in calls} == set(rules)


def test_the_fold_over_finds_a_rule_that_matters_and_is_not_misled_by_an_interaction():
    rng, rows = np.random.default_rng(0), []
    for first in rng.choice([-0.5, 0.5], (1000, 3)):
        scores = [[np.exp(-0.4 * a + 3 * b * c + 0.3 * rng.normal())] for a, b, c in (first, -first)]
        acted = [dict(zip("abc", each > 0, strict=True)) for each in (first, -first)]
        rows.append({"kind": "any", "scores": scores, "acted": acted})
    found = foldover.effects(rows)
    assert [found[name][0] for name in "abc"] == pytest.approx([0.4, 0, 0], abs=0.04)
    assert found["a"][1] == pytest.approx(0.3 * (2 / 1000) ** 0.5, rel=0.1)
