"""The page's pictures. They hold numbers and our own words only: users' text stands beside them, in the HTML."""

import base64
import io
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from zonat_client.parameters import Scalar
from zonat_client.records import Best, LimitEstimate
from zonat_server.arrays import Array
from zonat_server.dashboard.columns import Column
from zonat_server.dashboard.history import Kind, Results, spread_evenly
from zonat_server.dashboard.question import Limit
from zonat_server.dashboard.trend import LARGEST, centres

# Legible on a light and on a dark page. page.css has the same colours, for the legends.
BLUE, ORANGE, GREEN, RED, PURPLE, GREY = "#3b82d6", "#e08214", "#1f9e78", "#de4050", "#9a6fd0", "#7d8694"
PINK = "#d666b4"
CHOICE_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, RED, GREY)  # the last stands for all the rarer choices
DASHES = (0, (4, 3))
DOTS = 3000
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "zonat",  # the same data gives the same bytes, which the browser need not draw again
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 6),
    "axes.xmargin": 0.01,
    "grid.alpha": 0.2,
    "ytick.major.size": 0,
    "ytick.minor.size": 0,
    **dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "grid.color", "xtick.color", "ytick.color"), GREY),
}
_style_lock = threading.Lock()  # matplotlib's settings are the whole process's


class Progress(NamedTuple):
    whole: str
    lately: str | None
    at_centre: bool  # the line follows the trials at the method's own point
    kinds: set[str]
    failures: bool
    thinned: bool
    limits: list[tuple[Limit, str]]


class Track(NamedTuple):
    """One column over time."""

    column: Column
    image: str
    legend: list[Scalar]  # the choices that have a colour of their own


@contextmanager
def _styled() -> Iterator[None]:
    with _style_lock, matplotlib.style.context(["default", STYLE]), np.errstate(all="ignore"):
        yield


def _axes(width: float, height: float, left: float = 0.72, bottom: float = 0.45) -> Axes:
    """Sizes are in inches. Margins are fixed, as working them out would double the time."""
    box = left / width, bottom / height, 1 - (left + 0.22) / width, 1 - (bottom + 0.16) / height
    axes = Figure((width, height)).add_axes(box)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(int(width) + 1, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_locator(ticker.MaxNLocator(int(height * 2) + 1, steps=[1, 2, 5, 10]))
    return axes


def _image(axes: Axes) -> str:
    svg = io.BytesIO()
    metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    axes.figure.savefig(svg, format="svg", dpi=170, transparent=True, metadata=metadata)  # type: ignore[union-attr]
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _log_scale(axes: Axes, low: float, high: float, ticks: int) -> None:
    axes.set_yscale("log")
    if high < 8 * low:
        axes.yaxis.set_major_locator(ticker.MaxNLocator(ticks - 1, steps=[1, 2, 5, 10]))
    else:
        within = (1, 2, 5) if high < 10 ** (ticks / 3) * low else (1, 3) if high < 10 ** (ticks / 2) * low else (1,)
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=within, numticks=ticks + 1))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_locator(ticker.NullLocator())


def _stretches(count: int, most: int, least_size: int, growth: float = 1.0) -> list[NDArray[np.intp]]:
    """Consecutive positions, in runs. With `growth` the early ones are shorter, as a search moves fastest then."""
    shares = np.linspace(0, 1, min(max(count // least_size, 1), most) + 1)[1:-1] ** growth
    return np.split(np.arange(count), np.unique(np.ceil(shares * count).astype(int)))


def _means(values: Array, stretches: Sequence[NDArray[np.intp]]) -> Array:
    return np.array([values[stretch].mean(axis=0) for stretch in stretches])


def progress(results: Results, best: Best | None, terms: Sequence[tuple[Limit, Results]]) -> Progress | None:
    failed = np.isnan(results.values)
    if failed.all():
        return None
    results = results._replace(values=np.clip(results.values, -LARGEST, LARGEST))
    at_centre = centres(results)
    line, lately = at_centre or results.searched, None
    with _styled():
        if len(results.searched.ids) >= 40:
            kinds = (Kind.CENTRE, Kind.CONFIRM) if at_centre else (Kind.SEARCH, Kind.CENTRE, Kind.CONFIRM)
            late = (results.ids >= np.median(line.ids)) & (np.isin(results.kinds, kinds) | failed)
            lately = _values(results.where(late), line, best, 4.4, close_up=True)
        return Progress(
            whole=_values(results, line, best, 6.2 if lately else 10.6),
            lately=lately,
            at_centre=at_centre is not None,
            kinds={Kind(kind).name.lower() for kind in np.unique(results.kinds[~failed])},
            failures=bool(failed.any()),
            thinned=len(results.ids) > DOTS,
            limits=[(limit, _against_bound(limit, term, line.ids)) for limit, term in terms],
        )


def _values(results: Results, line: Results, best: Best | None, width: float, close_up: bool = False) -> str:
    """`line` holds the trials whose running mean is drawn."""
    axes = _axes(width, 3.1)
    axes.set_xlabel("trial")
    margin = 0.5 + np.ptp(results.ids) / 100
    axes.set_xlim(results.ids[0] - margin, results.ids[-1] + margin)
    failed = results.ids[np.isnan(results.values)]
    failed = failed[spread_evenly(failed, DOTS // 10)]
    above = np.full(len(failed), 1.035)
    axes.plot(failed, above, "|", color=RED, ms=6, transform=axes.get_xaxis_transform(), clip_on=False)

    line = line.where(line.ids >= results.ids[0])
    _scatter(axes, results.where(~np.isnan(results.values)), line, best, close_up=close_up)
    return _image(axes)


def _against_bound(limit: Limit, term: Results, line_ids: Array) -> str:
    term = term._replace(values=np.clip(term.values, -LARGEST, LARGEST)).where(~np.isnan(term.values))
    bound = float(np.clip(limit.constraint.bound, -LARGEST, LARGEST))
    axes = _axes(3.6, 1.9, bottom=0.25)
    line = term.where(np.isin(term.ids, line_ids))
    low, high = _scatter(axes, term, line, limit.estimate, bound, DOTS // 3)
    axes.axhline(bound, color=RED, lw=1.2, zorder=3)
    axes.axhspan(bound, high if limit.constraint.sign > 0 else low, color=RED, alpha=0.08, lw=0)
    return _image(axes)


def _scatter(
    axes: Axes,
    results: Results,
    line: Results,
    best: Best | LimitEstimate | None,
    bound: float | None = None,
    dots: int = DOTS,
    close_up: bool = False,
) -> tuple[float, float]:
    """Returns the range of the scale, which holds `bound`."""
    needed = [] if best is None else [float(np.clip(best.value, -LARGEST, LARGEST))]
    needed += [] if bound is None else [bound]
    if len(line.ids) >= 8:
        size = max(4, int(np.sqrt(len(line.ids))))
        stretches = _stretches(len(line.ids), 12, size) if close_up else _stretches(len(line.ids), 30, size, 1.6)
        means = _means(line.values, stretches)
        axes.plot(_means(line.ids, stretches), means, color=BLUE, lw=2, zorder=4)
        needed += means.tolist()
    low, high = _value_range(axes, results.values, needed, may_log=bound is None or bound > 0)

    on_line = np.isin(results.ids, line.ids)
    for chosen, colour in (
        (results.kinds == Kind.IMPORTED, GREEN),
        ((results.kinds <= Kind.CENTRE) & ~on_line, GREY),
        (on_line, BLUE),
        (results.kinds == Kind.RUNOFF, PINK),
        (results.kinds == Kind.START, PURPLE),
        (results.kinds == Kind.CONFIRM, ORANGE),
    ):
        _dots(axes, results.where(chosen & spread_evenly(results.ids, dots)), colour, len(results.ids) < 400)
    if best:
        axes.axhline(needed[0], color=ORANGE, lw=1.2, ls=DASHES, zorder=3)
        if best.interval:
            axes.axhspan(*np.clip(best.interval, low, high), color=ORANGE, alpha=0.15, lw=0)
    return low, high


def _dots(axes: Axes, dots: Results, colour: str, few: bool) -> None:
    """Many are drawn as pixels, which keeps the picture small."""
    low, high = axes.get_ylim()
    markers = np.where(dots.values > high, "^", np.where(dots.values < low, "v", "o"))
    for marker in np.unique(markers):
        shown = dots.where(markers == marker)
        size = (4 if few else 2.8) + 1.5 * (marker != "o")
        (drawn,) = axes.plot(shown.ids, np.clip(shown.values, low, high), marker, color=colour, ms=size, mew=0)
        drawn.set(alpha=0.55 if few else 0.4, rasterized=not few, clip_on=False)


def _value_range(axes: Axes, values: Array, needed: Sequence[float], may_log: bool) -> tuple[float, float]:
    """A few wild values must not flatten the rest: they are drawn at the edge."""
    low, high = values.min(), values.max()
    lower, upper = np.quantile(values, [0.02, 0.98])
    if may_log and low > 0 and upper > 30 * lower:
        low, high = min([low, *(value for value in needed if value > 0)]), max([high, *needed])
        _log_scale(axes, low, high, 7)
        margin = min(np.exp((np.log(high) - np.log(low)) / 25), 10)
        return axes.set_ylim(max(low / margin, 1 / LARGEST**2), high * margin)
    if upper > lower:
        low, high = max(low, lower - (upper - lower) / 2), min(high, upper + (upper - lower) / 2)
    return _linear_range(axes, min([low, *needed]), max([high, *needed]))


def _linear_range(axes: Axes, low: float, high: float) -> tuple[float, float]:
    margin = (high - low) / 25 if high - low > 1e-12 * abs(high) else abs(high) / 10 or 1
    return axes.set_ylim(low - margin, high + margin)


def tracks(ids: Array, columns: Sequence[Column], points: Array, marks: Sequence[Scalar | None]) -> list[Track]:
    """`points` has a column for each of `columns`, NaN where it is absent, and `marks` the recommended values."""
    drawn = []
    for column, values, mark in zip(columns, np.clip(points.T, -LARGEST, LARGEST), marks, strict=True):
        used = ~np.isnan(values)
        if (count := int(used.sum())) < 16:
            continue
        stretches = _stretches(count, 40, max(8, int(np.sqrt(count))))
        times, values = _means(ids[used], stretches), values[used]
        with _styled():
            axes = _axes(2.6, 1.4, left=0.58, bottom=0.25)
            axes.set_xlim(ids[0] - 1, ids[-1])
            legend = []
            if column.choices:
                legend = _shares(axes, column, times, values, stretches)
            else:
                _band(axes, column, times, values, stretches, mark)
            drawn.append(Track(column, _image(axes), legend))
    return drawn


def _band(
    axes: Axes, column: Column, times: Array, values: Array, stretches: list[NDArray[np.intp]], mark: Scalar | None
) -> None:
    scaled = np.log(values) if column.log else values
    mean, spread = _means(scaled, stretches), np.array([scaled[stretch].std() for stretch in stretches])
    curves = np.array([mean - spread, mean, mean + spread])
    low, mean, high = np.clip(np.exp(curves) if column.log else curves, values.min(), values.max())
    axes.fill_between(times, low, high, color=BLUE, alpha=0.22, lw=0)
    axes.plot(times, mean, color=BLUE, lw=1.5)
    if mark is not None:
        axes.axhline(np.clip(float(mark), -LARGEST, LARGEST), color=ORANGE, lw=1.2, ls=DASHES)
    if column.log:
        _log_scale(axes, low.min(), high.max(), 4)
    elif column.whole:
        axes.yaxis.set_major_locator(ticker.MaxNLocator(3, integer=True, min_n_ticks=1))


def _shares(axes: Axes, column: Column, times: Array, values: Array, stretches: list[NDArray[np.intp]]) -> list[Scalar]:
    named = np.arange(len(column.choices))
    if len(named) >= len(CHOICE_COLOURS):
        named = np.sort(np.argsort(-np.bincount(values.astype(int), minlength=len(named)))[: len(CHOICE_COLOURS) - 1])
    shares = _means((values[:, None] == named).astype(float), stretches).T
    axes.stackplot(times, *shares, 1 - shares.sum(axis=0), colors=CHOICE_COLOURS, alpha=0.75, lw=0)
    axes.set_ylim(0, 1)
    axes.set_yticks([0, 0.5, 1], ["0%", "50%", "100%"])
    return [column.choices[at] for at in named]
