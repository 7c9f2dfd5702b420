"""Numbers, times and values as the page writes them."""

import json
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from zonat_client.records import Interval
from zonat_server.dashboard.columns import Column


def number(value: float, interval: Interval | None = None) -> str:
    """Down to the second digit of the interval's width; with no width, six digits."""
    if interval is None or not 0 < (width := interval[1] - interval[0]) < math.inf:
        return f"{value:.6g}"
    last, size = math.floor(math.log10(width)) - 1, math.floor(math.log10(max(map(abs, interval))))
    if -5 < size < 7:
        return f"{value:z,.{max(-last, 0)}f}"
    return f"{value:.{min(max(size - last, 1), 16)}e}"


def span(interval: Interval) -> str:
    return f"{number(interval[0], interval)} to {number(interval[1], interval)}"


def chance(probability: float) -> str:
    """Rounded down, so that none passes for more than it is."""
    return (
        "under 1%" if probability < 0.01 else "over 99%" if probability > 0.99 else f"{int(probability * 100 + 1e-9)}%"
    )


def tone(probability: float) -> str:
    return "good" if probability >= 0.9 else "warn" if probability >= 0.5 else "bad"


def setting(value: Any) -> str:
    if isinstance(value, bool):
        return json.dumps(value)
    return f"{value:.6g}" if isinstance(value, float) else '""' if value == "" else str(value)


def allowed(column: Column) -> str:
    if column.fixed:
        return "fixed"
    if column.choices:
        return ", ".join(map(setting, column.choices))
    low, high = (f"{bound:.15g}" if column.whole else setting(bound) for bound in (column.low, column.high))
    bounds = {(True, True): f"{low} to {high}", (True, False): f"from {low}", (False, True): f"up to {high}"}
    words = bounds.get((math.isfinite(column.low), math.isfinite(column.high)), "unbounded")
    return words + (f", every {column.every:.15g}" if column.every else ", whole" * column.whole) + ", log" * column.log


def condition(when: Mapping[str, tuple[Any, ...]]) -> str:
    return " and ".join(f"{name} is {' or '.join(map(setting, values))}" for name, values in when.items())


def duration(seconds: float) -> str:
    seconds = max(seconds, 0)
    for unit, size, least in (("days", 86_400, 2), ("h", 3600, 1.5), ("min", 60, 1.5), ("s", 1, 1)):
        if seconds >= least * size:
            return f"{seconds / size:,.{int(seconds < 10 * size)}f} {unit}"
    return f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"


def pace(per_second: float) -> str:
    for unit, size in (("second", 1), ("minute", 60), ("hour", 3600)):
        if (count := per_second * size) >= 1:
            return f"{count:,.{int(count < 10)}f} per {unit}"
    return f"{per_second * 86_400:.2g} per day"


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


def as_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
