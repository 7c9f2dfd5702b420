"""The goal along each parameter, with its band."""

from collections.abc import Sequence

import numpy as np

from zonat_client.records import Slice
from zonat_client.sentences import setting
from zonat_server.dashboard import scales
from zonat_server.dashboard.drawing import Chart, Colour
from zonat_server.dashboard.settings import Row

CHOICES = 6  # that a chart has room for: the best of them


def _along_a_number(row: Row, found: Slice) -> Chart:
    settings = np.array(found.settings, float)
    chart = Chart(row.column.scale(settings, scales.FLAT), scales.linear([*found.lows, *found.highs], scales.SHORT))
    chart.band(settings, found.lows, found.highs, Colour.BLUE)
    chart.line(settings, found.values, Colour.BLUE)
    if row.value is not None:
        chart.upright(float(row.value), Colour.ORANGE)
    return chart


def _among_choices(row: Row, found: Slice, maximize: bool) -> Chart:
    """They lie one below another, where their names have room."""
    order = np.argsort(np.multiply(found.values, -1 if maximize else 1), kind="stable")
    shown: Sequence[int] = sorted(order[:CHOICES], reverse=True)
    x = scales.linear([(found.lows[at], found.highs[at]) for at in shown], scales.Room(3, letters=18))
    chart = Chart(x, scales.categories([setting(found.settings[at]) for at in shown], scales.Room(CHOICES)))
    for place, at in enumerate(shown):
        colour = Colour.ORANGE if found.settings[at] == row.value else Colour.BLUE
        chart.line([found.lows[at], found.highs[at]], [place, place], colour, "bar")
        chart.dots([found.values[at]], [place], colour, "solid")
    return chart


def slice_chart(row: Row, found: Slice, maximize: bool) -> Chart:
    return _among_choices(row, found, maximize) if row.column.choices else _along_a_number(row, found)
