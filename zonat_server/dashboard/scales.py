"""A chart's axis: its range, its ticks and their labels."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from zonat_server.arrays import Array

LARGEST = 1e150  # numbers are drawn as if none were larger, so that their sums and squares are finite
CHOICE_LETTERS = 14


class Room(NamedTuple):
    """What an axis has space for, on the narrowest screen."""

    ticks: int
    letters: int | None = None  # side by side, if it lies flat

    def holds(self, shares: Array, labels: Sequence[str]) -> bool:
        if self.letters is None or len(labels) < 2:
            return len(labels) <= self.ticks
        widest = max(map(len, labels))
        # A long label at an end is set inwards, by half its length.
        needed = widest + 2 if widest <= 4 else 1.5 * widest + 1
        return len(labels) <= self.ticks and np.diff(shares).min() * self.letters >= needed


FLAT, SHORT, TALL = Room(6, letters=27), Room(5), Room(7)


class Scale(NamedTuple):
    low: float
    high: float
    log: bool = False
    ticks: Sequence[float] = ()
    labels: Sequence[str] = ()

    def share(self, values: ArrayLike) -> Array:
        """From 0 at its low end to 1 at its high end, where whatever lies beyond it stays."""
        numbers = np.clip(np.append(np.asarray(values, float), [self.low, self.high]), self.low, self.high)
        numbers = np.log(numbers) if self.log else numbers
        return (numbers[:-2] - numbers[-2]) / (numbers[-1] - numbers[-2])


def drawable(values: ArrayLike) -> Array:
    return np.clip(np.asarray(values, float), -LARGEST, LARGEST)


def _label(value: float, step: float, size: float) -> str:
    """With the digits that tell it from a neighbour at `step`, on an axis that reaches `size`."""
    last = math.floor(math.log10(step) + 1e-9)
    if 1e-3 <= size < 1e6 or not value:
        return f"{value:z,.{max(-last, 0) if value else 0}f}"
    digits = max(math.floor(math.log10(abs(value)) + 1e-9) - last, 0)
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.{digits}e}")


def _even_ticks(scale: Scale, room: Room, whole: bool) -> Scale:
    """The closest multiples of 1, 2 or 5 times a power of ten that fit; if that is only one, two of a closer row."""
    first, two = math.floor(math.log10((scale.high - scale.low) / room.ticks)), None
    for power, leading in itertools.product(range(max(first, 0) if whole else first, max(first, 0) + 4), (1, 2, 5)):
        step = leading * 10.0**power
        ticks = [step * count for count in range(math.ceil(scale.low / step), math.floor(scale.high / step) + 1)]
        labels = [_label(tick, step, max(-scale.low, scale.high)) for tick in ticks]
        if room.holds(scale.share(ticks), labels):
            break
        ends = scale._replace(ticks=[ticks[0], ticks[-1]], labels=[labels[0], labels[-1]])
        two = ends if room.holds(scale.share(ends.ticks), ends.labels) else two
    return two if two and len(ticks) < 2 else scale._replace(ticks=ticks, labels=labels)


def linear(values: ArrayLike, room: Room, whole: bool = False) -> Scale:
    """One that holds `values`, with a margin."""
    low, high = float(drawable(values).min()), float(drawable(values).max())
    margin = (high - low) / 25 if high - low > 1e-12 * abs(high) else abs(high) / 10
    margin = margin if margin > LARGEST**-2 else 1
    return _even_ticks(Scale(low - margin, high + margin), room, whole)


def logarithmic(values: ArrayLike, room: Room) -> Scale:
    positive = np.clip(drawable(values), 1 / LARGEST, None)
    low, high = float(positive.min()), float(positive.max())
    margin = min((high / low) ** (1 / 25), 10) if high > low * (1 + 1e-9) else 1.1
    scale = Scale(low / margin, high * margin, log=True)
    if high < 8 * low:
        return _even_ticks(scale, room, whole=False)
    powers = range(math.floor(math.log10(scale.low)), math.ceil(math.log10(scale.high)) + 1)
    for leading, stride in (((1, 2, 5), 1), ((1, 3), 1), *(((1,), stride) for stride in range(1, len(powers) + 1))):
        ticks = [each * 10.0**power for power in powers if power % stride == 0 for each in leading]
        ticks = [tick for tick in ticks if scale.low <= tick <= scale.high]
        labels = [_label(tick, tick, tick) for tick in ticks]
        if room.holds(scale.share(ticks), labels):
            break
    return scale._replace(ticks=ticks, labels=labels)


def of_results(values: Array, needed: Sequence[float], room: Room, may_log: bool = True) -> Scale:
    """A few wild values must not flatten the rest, so they lie beyond it. It holds all that are `needed`."""
    if not len(values):
        return linear(needed, room) if needed else Scale(0, 1)
    low, high = values.min(), values.max()
    lower, upper = np.quantile(values, [0.02, 0.98])
    if may_log and low > 0 and upper > 30 * lower:
        return logarithmic([low, high, *(value for value in needed if value > 0)], room)
    if upper > lower:
        low, high = max(low, lower - (upper - lower) / 2), min(high, upper + (upper - lower) / 2)
    return linear([low, high, *needed], room)


def categories(names: Sequence[str], room: Room) -> Scale:
    """Each at its position in `names`. Of many, only some are labelled."""
    ticks = range(0, len(names), math.ceil(len(names) / room.ticks))
    letters = min(CHOICE_LETTERS, room.letters * ticks.step // len(names) - 1) if room.letters else CHOICE_LETTERS
    labels = [name if len(name) <= letters else f"{name[: letters - 1]}…" for name in names[:: ticks.step]]
    return Scale(-0.5, len(names) - 0.5, ticks=ticks, labels=labels)
