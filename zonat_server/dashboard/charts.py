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
from zonat_client.records import Best
from zonat_server.dashboard.columns import Column
from zonat_server.dashboard.history import Kind, Results, spread_evenly
from zonat_server.dashboard.trend import LARGEST, centres

Array = NDArray[np.float64]

# Legible on a light and on a dark page. page.css has the same colours, for the legends.
BLUE, ORANGE, GREEN, RED, PURPLE, GREY = "#3b82d6", "#e08214", "#1f9e78", "#de4050", "#9a6fd0", "#7d8694"
CHOICE_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, RED, GREY)  # the last stands for all the rarer choices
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


def _stretches(count: int, most: int, least_size: int) -> list[NDArray[np.intp]]:
    """Consecutive positions, in runs of about one length."""
    return np.array_split(np.arange(count), min(max(count // least_size, 1), most))


def _means(values: Array, stretches: Sequence[NDArray[np.intp]]) -> Array:
    return np.array([values[stretch].mean(axis=0) for stretch in stretches])


def progress(results: Results, best: Best | None) -> Progress | None:
    if not len(results.ids):
        return None
    results = results._replace(values=np.clip(results.values, -LARGEST, LARGEST))
    line, searched = centres(results), results.searched
    late = results.ids >= np.median(searched.ids) if len(searched.ids) >= 40 else None
    with _styled():
        return Progress(
            whole=_values(results, line or searched, best, 10.6 if late is None else 6.2),
            lately=None if late is None else _values(results.where(late), line or searched, best, 4.4, close_up=True),
            at_centre=line is not None,
            kinds={Kind(kind).name.lower() for kind in np.unique(results.kinds[~np.isnan(results.values)])},
            failures=bool(np.isnan(results.values).any()),
            thinned=len(results.ids) > DOTS,
        )


def _values(results: Results, line: Results, best: Best | None, width: float, close_up: bool = False) -> str:
    axes = _axes(width, 3.1)
    axes.set_xlabel("trial")
    axes.set_xlim(results.ids[0] - 1 - np.ptp(results.ids) / 100, results.ids[-1] + 1 + np.ptp(results.ids) / 100)
    failed = results.ids[np.isnan(results.values)]
    marks = failed[spread_evenly(failed, DOTS // 10)]
    top = {"transform": axes.get_xaxis_transform(), "clip_on": False}
    axes.plot(marks, np.full(len(marks), 1.03), "|", color=RED, ms=7, **top)  # type: ignore[arg-type]
    results = results.where(~np.isnan(results.values))
    if not len(results.ids):
        axes.set_yticks([])
        return _image(axes)
    line = line.where(line.ids >= results.ids[0])
    means = None
    if len(line.ids) >= 8:
        stretches = _stretches(len(line.ids), 12 if close_up else 30, max(4, int(np.sqrt(len(line.ids)))))
        means = _means(line.values, stretches)
        axes.plot(_means(line.ids, stretches), means, color=BLUE, lw=2, zorder=4)
    answer = [] if best is None else np.clip([best.value, *(best.interval or ())], -LARGEST, LARGEST)
    low, high = _value_range(axes, results, [*answer[:1], *(() if means is None else means)], close_up)
    for kinds, colour in (
        ([Kind.IMPORTED], GREY),
        ([Kind.SEARCH, Kind.CENTRE], BLUE),
        ([Kind.START], PURPLE),
        ([Kind.CONFIRM], ORANGE),
    ):
        dots = results.where(np.isin(results.kinds, kinds))
        dots = dots.where(spread_evenly(dots.ids, DOTS))
        few = len(dots.ids) < 300
        look = {"color": colour, "alpha": 0.6 if few else 0.3, "mew": 0, "ls": "", "rasterized": not few}
        for marker, shown in (
            ("o", (low <= dots.values) & (dots.values <= high)),
            ("^", dots.values > high),
            ("v", dots.values < low),
        ):
            heights = np.clip(dots.values[shown], low, high)
            size = (4 if few else 2.8) + 1.5 * (marker != "o")
            axes.plot(dots.ids[shown], heights, marker=marker, ms=size, clip_on=False, **look)  # type: ignore[arg-type]
    if len(answer):
        axes.axhline(answer[0], color=ORANGE, lw=1.2, ls=(0, (4, 3)), zorder=3)
        if len(answer) > 1:
            axes.axhspan(max(answer[1], low), min(answer[2], high), color=ORANGE, alpha=0.15, lw=0)
    return _image(axes)


def _value_range(axes: Axes, results: Results, needed: Sequence[float], close_up: bool) -> tuple[float, float]:
    """A few wild values must not flatten the rest: they are drawn at the edge."""
    values = results.values
    if close_up:
        values = values[np.isin(results.kinds, (Kind.SEARCH, Kind.CENTRE, Kind.CONFIRM))]
    low, high = values.min(), values.max()
    lower, upper = np.quantile(values, [0.1, 0.9] if close_up else [0.02, 0.98])
    if low > 0 and upper > 30 * lower:
        low = min([low, *(value for value in needed if value > 0)])
        _log_scale(axes, low, high, 7)
        return axes.set_ylim(low / (high / low) ** 0.04, high * (high / low) ** 0.04)
    if upper > lower:
        low, high = max(low, lower - (upper - lower)), min(high, upper + (upper - lower))
    return _linear_range(axes, min([low, *needed]), max([high, *needed]))


def _linear_range(axes: Axes, low: float, high: float) -> tuple[float, float]:
    margin = (high - low) / 25 if high - low > 1e-12 * abs(high) else abs(high) / 10 or 1
    return axes.set_ylim(low - margin, high + margin)


def tracks(ids: Array, columns: Sequence[Column], points: Array, marks: Sequence[Scalar | None]) -> list[Track]:
    """`points` has a column for each of `columns`, and `marks` the recommended value of each."""
    if len(ids) < 2:
        return []
    stretches = _stretches(len(ids), 40, min(max(6, int(np.sqrt(len(ids)))), len(ids) // 2))
    times, drawn = _means(ids, stretches), []
    for column, values, mark in zip(columns, np.clip(points.T, -LARGEST, LARGEST), marks, strict=True):
        with _styled():
            axes = _axes(2.6, 1.4, left=0.58, bottom=0.25)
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
        axes.axhline(np.clip(float(mark), -LARGEST, LARGEST), color=ORANGE, lw=1.2, ls=(0, (4, 3)))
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
