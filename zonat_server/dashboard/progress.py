"""The charts over time: of the trials' values, of each limit's term, and of each parameter."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zonat_client.parameters import Scalar
from zonat_client.records import Best, LimitEstimate
from zonat_server.arrays import Array
from zonat_server.dashboard import scales
from zonat_server.dashboard.columns import Column
from zonat_server.dashboard.drawing import Chart, Colour
from zonat_server.dashboard.history import Kind, Results, spread_evenly
from zonat_server.dashboard.question import Limit
from zonat_server.dashboard.scales import FLAT, SHORT, TALL, Scale, drawable

DOTS = 3000
CENTRE_GROUPS = 16  # fewer draw no line of their own
CHOICE_COLOURS = list(Colour)[:6]  # the last stands for all the rarer choices

Stretches = list[NDArray[np.intp]]


class Progress(NamedTuple):
    whole: Chart
    lately: Chart
    at_centre: bool  # the line follows the trials at the method's own point
    kinds: set[str]
    failures: bool
    thinned: bool
    limits: list[tuple[Limit, Chart]]


class Track(NamedTuple):
    """One column over time."""

    column: Column
    chart: Chart
    legend: list[Scalar]  # the choices that have a colour of their own


def _stretches(count: int, most: int, least_size: int, growth: float = 1.0) -> Stretches:
    """Consecutive positions, in runs. With `growth` the early ones are shorter, as a search moves fastest then."""
    shares = np.linspace(0, 1, min(max(count // least_size, 1), most) + 1)[1:-1] ** growth
    return np.split(np.arange(count), np.unique(np.ceil(shares * count).astype(int)))


def _means(values: Array, stretches: Stretches) -> Array:
    return np.array([values[stretch].mean(axis=0) for stretch in stretches])


def _trial_scale(ids: Array) -> Scale:
    return scales.linear(ids, FLAT, whole=True) if len(ids) else Scale(0, 1)


def _centres(searched: Results) -> Results | None:
    """Other trials lie around that point on purpose, and get worse as the search widens, so these say more."""
    chosen = searched.where(searched.kinds == Kind.CENTRE)
    recent = len(chosen.ids) and chosen.ids[-1] > np.quantile(searched.ids, 0.75)
    return chosen if recent and len(np.unique(chosen.groups)) >= CENTRE_GROUPS else None


def progress(results: Results, best: Best | None, terms: Sequence[tuple[Limit, Results]]) -> Progress:
    failed = np.isnan(results.values)
    results = results._replace(values=drawable(results.values))
    at_centre = _centres(results.searched)
    line = at_centre or results.searched
    kinds = (Kind.CENTRE, Kind.CONFIRM) if at_centre else (Kind.SEARCH, Kind.CENTRE, Kind.CONFIRM)
    half = np.median(line.ids) if len(line.ids) else np.inf
    late = (results.ids >= half) & (np.isin(results.kinds, kinds) | failed)
    return Progress(
        whole=_scatter(results, line, best, TALL),
        lately=_scatter(results.where(late), line.where(line.ids >= half), best, TALL, close_up=True),
        at_centre=at_centre is not None,
        kinds={Kind(kind).name.lower() for kind in np.unique(results.kinds[~failed])},
        failures=bool(failed.any()),
        thinned=len(results.ids) > DOTS,
        limits=[(limit, _against_bound(limit, term, line.ids)) for limit, term in terms],
    )


def _against_bound(limit: Limit, term: Results, line_ids: Array) -> Chart:
    term = term._replace(values=drawable(term.values)).where(~np.isnan(term.values))
    bound = float(drawable(limit.constraint.bound))
    chart = _scatter(term, term.where(np.isin(term.ids, line_ids)), limit.estimate, SHORT, bound)
    chart.level(bound, Colour.RED, "rule")
    chart.strip(bound, chart.y.high if limit.constraint.sign > 0 else chart.y.low, Colour.RED)
    return chart


def _scatter(
    results: Results,
    line: Results,
    best: Best | LimitEstimate | None,
    room: scales.Room,
    bound: float | None = None,
    close_up: bool = False,
) -> Chart:
    """`line` holds the trials whose running mean is drawn."""
    needed = [float(drawable(value)) for value in (best.value if best else None, bound) if value is not None]
    size = max(4, int(np.sqrt(len(line.ids))))
    stretches = _stretches(len(line.ids), 12, size) if close_up else _stretches(len(line.ids), 30, size, 1.6)
    means = _means(line.values, stretches).tolist() if len(line.ids) >= 8 else []
    failed = np.isnan(results.values)
    values = scales.of_results(results.values[~failed], needed + means, room, may_log=bound is None or bound > 0)
    chart = Chart(_trial_scale(results.ids), values)
    chart.ticks_above(results.ids[failed][spread_evenly(results.ids[failed], DOTS // 10)], Colour.RED)

    on_line = np.isin(results.ids, line.ids)
    shown = ~failed & spread_evenly(results.ids, DOTS if bound is None else DOTS // 3)
    for chosen, colour in (
        (np.isin(results.kinds, (Kind.IMPORTED, Kind.COMPARED)), Colour.GREEN),
        ((results.kinds <= Kind.CENTRE) & ~on_line, Colour.GREY),
        (on_line, Colour.BLUE),
        (results.kinds == Kind.RUNOFF, Colour.PINK),
        (results.kinds == Kind.START, Colour.PURPLE),
        (results.kinds == Kind.CONFIRM, Colour.ORANGE),
    ):
        dots = results.where(chosen & shown)
        chart.dots(dots.ids, dots.values, colour, "bold" if len(results.ids) < 400 else "small")
    if means:
        chart.line(_means(line.ids, stretches), means, Colour.BLUE)
    if best:
        chart.level(best.value, Colour.ORANGE)
        if best.interval:
            chart.strip(*best.interval, Colour.ORANGE)
    return chart


def track(ids: Array, column: Column, values: Array, mark: Scalar | None) -> Track:
    """`values` are NaN where the parameter is absent, and `mark` is the recommended one."""
    used = ~np.isnan(values)
    count, values = int(used.sum()), drawable(values[used])
    named = np.arange(len(column.choices))
    if len(named) >= len(CHOICE_COLOURS):
        commonest = np.argsort(-np.bincount(values.astype(int), minlength=len(named)), kind="stable")
        named = np.sort(commonest[: len(CHOICE_COLOURS) - 1])
    chart = Chart()
    if count >= 16:
        stretches = _stretches(count, 40, max(8, int(np.sqrt(count))))
        times, chart.x = _means(ids[used], stretches), _trial_scale(ids)
        if column.choices:
            _shares(chart, times, _means((values[:, None] == named).astype(float), stretches))
        else:
            _band(chart, column, times, values, stretches, mark)
    return Track(column, chart, [column.choices[at] for at in named])


def _band(chart: Chart, column: Column, times: Array, values: Array, stretches: Stretches, mark: Scalar | None) -> None:
    values = np.clip(values, 1 / scales.LARGEST, None) if column.log else values
    scaled = np.log(values) if column.log else values
    mean, spread = _means(scaled, stretches), np.array([scaled[stretch].std() for stretch in stretches])
    curves = np.clip([mean - spread, mean, mean + spread], scaled.min(), scaled.max())
    low, mean, high = np.exp(curves) if column.log else curves
    chart.y = column.scale([*low, *high, *([] if mark is None else [float(mark)])], SHORT)
    chart.band(times, low, high, Colour.BLUE)
    chart.line(times, mean, Colour.BLUE)
    if mark is not None:
        chart.level(float(mark), Colour.ORANGE)


def _shares(chart: Chart, times: Array, shares: Array) -> None:
    chart.y = Scale(0, 1, ticks=(0, 0.5, 1), labels=("0%", "50%", "100%"))
    edges = np.column_stack([np.zeros(len(times)), shares.cumsum(axis=1), np.ones(len(times))]).T
    for low, high, colour in zip(edges[:-1], edges[1:], CHOICE_COLOURS, strict=False):
        chart.band(times, low, high, colour, "area")
