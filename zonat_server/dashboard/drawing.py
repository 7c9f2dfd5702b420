"""A chart as paths on a square that the browser stretches. Its labels are not stretched, so they fit any screen."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from zonat_server.dashboard.scales import Scale

SIDE = 1000  # as in parts.html


class Colour(StrEnum):
    """Classes in page.css."""

    BLUE = "c0"
    ORANGE = "c1"
    GREEN = "c2"
    PURPLE = "c3"
    RED = "c4"
    GREY = "c5"
    PINK = "c6"


class Mark(NamedTuple):
    classes: str
    path: str


class Tick(NamedTuple):
    at: str  # from the left, or from the top
    label: str
    anchor: str = "middle"


class Point(NamedTuple):
    """One that the reader can choose."""

    number: int
    x: str
    y: str


def _percent(share: float) -> str:
    return f"{100 * share:.1f}%"


def _anchor(share: float, label: str) -> str:
    """The margins hold two letters, and a letter is at most a 25th of the width."""
    overhang = (len(label) / 2 - 2) / 25
    return "start" if share < overhang else "end" if 1 - share < overhang else "middle"


@dataclass
class Chart:
    """With no scales, an empty frame: it keeps the place of a chart to come."""

    x: Scale = field(default=Scale(0, 1))
    y: Scale = field(default=Scale(0, 1))
    marks: list[Mark] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    off_scale: bool = False  # some dots are

    @property
    def x_ticks(self) -> list[Tick]:
        pairs = zip(self.x.share(self.x.ticks), self.x.labels, strict=True)
        return [Tick(_percent(share), label, _anchor(share, label)) for share, label in pairs]

    @property
    def y_ticks(self) -> list[Tick]:
        pairs = zip(self.y.share(self.y.ticks), self.y.labels, strict=True)
        return [Tick(_percent(1 - share), label) for share, label in pairs]

    def _places(self, xs: ArrayLike, ys: ArrayLike) -> list[str]:
        across, down = SIDE * self.x.share(xs), SIDE * (1 - self.y.share(ys))
        return [f"{x:.0f} {y:.0f}" for x, y in zip(across.tolist(), down.tolist(), strict=True)]

    def _add(self, classes: str, path: str) -> None:
        if path:
            self.marks.append(Mark(classes, path))

    def dots(self, xs: ArrayLike, ys: ArrayLike, colour: Colour, size: str = "small") -> None:
        """Those beyond the vertical scale are squares at its edge."""
        xs, ys = np.asarray(xs, float), np.asarray(ys, float)
        beyond = (ys < self.y.low) | (ys > self.y.high)
        self.off_scale |= bool(beyond.any())
        for chosen, shape in ((~beyond, size), (beyond, "beyond")):
            places = dict.fromkeys(self._places(xs[chosen], ys[chosen]))
            self._add(f"dots {shape} {colour}", "".join(f"M{place}h.01" for place in places))

    def line(self, xs: ArrayLike, ys: ArrayLike, colour: Colour, style: str = "line") -> None:
        self._add(f"{style} {colour}", "M" + " ".join(self._places(xs, ys)))

    def band(self, xs: ArrayLike, lows: ArrayLike, highs: ArrayLike, colour: Colour, style: str = "band") -> None:
        self._add(f"{style} {colour}", "M" + " ".join([*self._places(xs, lows), *self._places(xs, highs)[::-1]]) + "z")

    def level(self, y: float, colour: Colour, style: str = "dash") -> None:
        self.line([self.x.low, self.x.high], [y, y], colour, style)

    def upright(self, x: float, colour: Colour) -> None:
        self.line([x, x], [self.y.low, self.y.high], colour, "dash")

    def strip(self, low: float, high: float, colour: Colour) -> None:
        self.band([self.x.low, self.x.high], [low, low], [high, high], colour, "faint")

    def ticks_above(self, xs: ArrayLike, colour: Colour) -> None:
        self._add(f"tick {colour}", "".join(f"M{SIDE * share:.0f} -12v-30" for share in self.x.share(xs)))

    def point(self, number: int, x: float, y: float, across: ArrayLike, down: ArrayLike) -> None:
        """With a cross of its two intervals."""
        arms = self._places(across, [y, y]), self._places([x, x], down)
        self._add(f"cross of-{number}", "".join("M" + " ".join(arm) for arm in arms))
        self.points.append(Point(number, _percent(self.x.share(x)[0]), _percent(1 - self.y.share(y)[0])))
