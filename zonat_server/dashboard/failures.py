"""Where in the space runs fail: boxes that hold failures far beyond chance, and a map."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from zonat_client.causes import Cause
from zonat_client.parameters import Scalar
from zonat_server.arrays import Array
from zonat_server.dashboard import scales
from zonat_server.dashboard.columns import Column
from zonat_server.dashboard.drawing import Chart, Colour
from zonat_server.dashboard.history import GOLDEN, History, Results, spread_evenly

BOXES, SIDES = 3, 3
FALSE_ALARM = 0.01  # about the most often that failures at random get a box
COLUMNS = 30  # the most telling; only these are examined more than once
DOTS = 1500

Flags = NDArray[np.bool_]


class Side(NamedTuple):
    column: Column
    relation: str  # "≥", "≤" or "is"
    value: Scalar


class Box(NamedTuple):
    sides: list[Side]
    failed: int
    runs: int


class Whereabouts(NamedTuple):
    boxes: list[Box]
    elsewhere: Box


class Cut(NamedTuple):
    evidence: float  # beyond what chance gives among so many cuts, if above 0
    at: int  # which column
    relation: str
    number: float


class FailureMap(NamedTuple):
    across: Column | None  # None: the trial's id
    down: Column
    chart: Chart


class Failures(NamedTuple):
    overall: Whereabouts
    by_cause: dict[int, list[Box]]  # by the cause's number
    map: FailureMap
    sampled: bool


def _likelihood(failed: Array | int, runs: Array | int) -> Array:
    return xlogy(failed, failed) + xlogy(runs - failed, runs - failed) - xlogy(runs, runs)


def _best_cut(at: int, column: Column, values: Array, failed: Flags, columns: int) -> Cut:
    """By the log-likelihood ratio of two rates of failure against one, less Bonferroni's price for trying each cut."""
    used = ~np.isnan(values)
    numbers, place, runs = np.unique(values[used], return_inverse=True, return_counts=True)
    if len(numbers) < 2:
        return Cut(-np.inf, at, "is", 0)
    counts = np.array([np.bincount(place, failed[used]), runs])
    sides = {"is": counts} if column.choices else {"≤": counts.cumsum(1), "≥": counts[:, ::-1].cumsum(1)[:, ::-1]}
    (inside, within), total, count = np.hstack(list(sides.values())), int(failed.sum()), len(failed)
    ratio = _likelihood(inside, within) + _likelihood(total - inside, count - within) - _likelihood(total, count)
    ratio[inside * count <= total * within] = 0
    # Neighbouring cuts of a number nearly coincide, so that they count as few.
    tries = columns * (len(numbers) if column.choices else 2 * np.log2(len(numbers)))
    side, number = divmod(int(ratio.argmax()), len(numbers))
    return Cut(float(ratio.max() - np.log(tries / FALSE_ALARM)), at, list(sides)[side], float(numbers[number]))


def _cuts(columns: Sequence[Column], points: Array, failed: Flags, among: int = 0) -> list[Cut]:
    """The best of each column, the most telling first. `among`: of how many the columns are a choice."""
    cuts = (_best_cut(at, column, points[:, at], failed, among or len(columns)) for at, column in enumerate(columns))
    return sorted(cuts, key=lambda cut: -cut.evidence)


def _box(
    columns: Sequence[Column], points: Array, failed: Flags, inside: Flags, among: int
) -> tuple[list[Side], Flags]:
    """Cuts down the runs `inside` for as long as a cut is beyond chance."""
    sides: dict[tuple[int, str], Side] = {}
    while len(sides) < SIDES and (cut := _cuts(columns, points[inside], failed[inside], among)[0]).evidence > 0:
        column, values, number = columns[cut.at], points[:, cut.at], cut.number
        inside = inside & {"≤": values <= number, "≥": values >= number, "is": values == number}[cut.relation]
        sides[cut.at, cut.relation] = Side(column, cut.relation, column.value(number))
    return list(sides.values()), inside


def whereabouts(columns: Sequence[Column], points: Array, failed: Flags, among: int = 0) -> Whereabouts:
    """Each box is sought, and counted, among the runs outside the earlier ones."""
    boxes: list[Box] = []
    rest = np.ones(len(points), bool)
    while len(boxes) < BOXES:
        sides, inside = _box(columns, points, failed, rest, among)
        if not sides:
            break
        boxes.append(Box(sides, int(failed[inside].sum()), int(inside.sum())))
        rest &= ~inside
    return Whereabouts(boxes, Box([], int(failed[rest].sum()), int(rest.sum())))


def _map(columns: Sequence[Column], ids: Array, points: Array, failed: Flags, boxes: list[Box]) -> FailureMap:
    """Over the two parameters that say most about failing."""
    named = [columns.index(side.column) for box in boxes for side in box.sides]
    order = list(dict.fromkeys([*named, *(cut.at for cut in _cuts(columns, points, failed))]))[:2]
    order.sort(key=lambda at: not columns[at].choices)  # names have more room down the side
    down, across = columns[order[0]], columns[order[1]] if order[1:] else None
    ys, y = _spread(down, points[:, order[0]], ids, scales.TALL)
    xs, x = _spread(across or Column("", 0, whole=True), points[:, order[1]] if across else ids, ids**2, scales.FLAT)
    chart = Chart(x, y)
    for chosen, colour, size in ((~failed, Colour.BLUE, "small"), (failed, Colour.RED, "bold")):
        shown = chosen & ~np.isnan(xs + ys) & spread_evenly(ids, DOTS * len(ids) // max(chosen.sum(), 1))
        chart.dots(xs[shown], ys[shown], colour, size)
    return FailureMap(across, down, chart)


def _spread(column: Column, values: Array, ids: Array, room: scales.Room) -> tuple[Array, scales.Scale]:
    """Runs of one choice would all lie on one line."""
    values = scales.drawable(values) + bool(column.choices) * 0.6 * (ids * GOLDEN % 1 - 0.5)
    used = values[~np.isnan(values)]
    return values, column.scale(used if len(used) else [1], room)


def locate(history: History, results: Results, causes: Sequence[Cause]) -> Failures | None:
    """None if no run of the search has failed."""
    ids, points = history.points()
    kept, free = np.isin(ids, results.ids), [at for at, column in enumerate(history.columns) if not column.fixed]
    ids, points = ids[kept], points[kept][:, free]
    numbers = np.array([history.cause_of.get(int(number), -1) for number in ids])
    if not (failed := numbers >= 0).any() or not free:
        return None
    columns = [history.columns[at] for at in free]
    telling = sorted(cut.at for cut in _cuts(columns, points, failed)[:COLUMNS])
    columns, points = [columns[at] for at in telling], points[:, telling]
    overall = whereabouts(columns, points, failed, len(free))
    by_cause = {}
    for cause in causes if len(np.unique(numbers[failed])) > 1 else ():
        either = ~failed | (numbers == cause.number)
        by_cause[cause.number] = whereabouts(columns, points[either], failed[either], len(free)).boxes
    return Failures(overall, by_cause, _map(columns, ids, points, failed, overall.boxes), history.thinned)
