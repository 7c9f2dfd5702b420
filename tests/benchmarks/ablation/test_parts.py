import pytest

from tests.benchmarks.ablation.parts import PARTS, SOURCE


@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.name)
def test_each_edit_still_finds_its_text(part):
    for file, old, _ in part.edits:
        assert (SOURCE / file).read_text().count(old) == 1
