import numpy as np
import pytest

from zonat_server.dashboard import scales
from zonat_server.dashboard.scales import FLAT, SHORT, TALL


@pytest.mark.parametrize("room", [FLAT, SHORT, TALL])
@pytest.mark.parametrize("log", [False, True])
def test_each_label_is_its_ticks_value_and_has_room(room, log):
    rng = np.random.default_rng(0)
    for _ in range(200):
        low = 10 ** rng.uniform(-12, 12) * (1 if log else rng.choice([-1, 1]))
        ends = [low, low + abs(low) * 10 ** rng.uniform(-3, 8)]
        scale = (scales.logarithmic if log else scales.linear)(ends, room)
        assert [float(label.replace(",", "")) for label in scale.labels] == pytest.approx(scale.ticks, 1e-9, 0)
        assert room.holds(scale.share(scale.ticks), scale.labels)
        assert scale.ticks
        assert 0 < scale.share(ends)[0] < scale.share(ends)[1] < 1


def test_places_are_in_proportion():
    assert scales.Scale(2, 6).share([1, 3, 6]).tolist() == [0, 0.25, 1]
    assert scales.Scale(1, 100, log=True).share([10, -1]) == pytest.approx([0.5, 0])


def test_a_wild_value_does_not_flatten_the_rest():
    assert scales.of_results(np.array([*np.linspace(-1, 1, 99), 1e9]), [], TALL).high < 3


@pytest.mark.parametrize("values", [(2.06e9, 2.9e9), (-1234567.9, -1234567.3)])
def test_long_labels_still_come_in_twos(values):
    assert len(scales.linear(values, scales.FLAT).ticks) >= 2


def test_whole_numbers_get_whole_ticks():
    assert scales.linear([3, 4], TALL, whole=True).labels == ["3", "4"]
