"""What only the page says. What the command line says too is in `zonat_client.sentences`."""

import json
import math
from collections.abc import Mapping
from typing import Any

from zonat_client.sentences import setting
from zonat_server.dashboard.columns import Column


def tone(probability: float) -> str:
    return "good" if probability >= 0.9 else "warn" if probability >= 0.5 else "bad"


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


def pace(per_second: float) -> str:
    for unit, size in (("second", 1), ("minute", 60), ("hour", 3600)):
        if (count := per_second * size) >= 1:
            return f"{count:,.{int(count < 10)}f} per {unit}"
    return f"{per_second * 86_400:.2g} per day"


def as_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
