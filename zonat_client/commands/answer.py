"""A study's recommendation, as `run` and `best` print it."""

import dataclasses
import json
import math

from zonat_client.commands.output import print_json, print_table, printable
from zonat_client.records import Best, Interval


def figure(value: float, interval: Interval | None = None) -> str:
    """`18.52 (95% interval 18.31 to 18.73)`, with as many digits as the interval warrants."""
    if interval is None:
        return f"{value:.6g}"
    low, high = interval
    size, width = max(abs(low), abs(high)), high - low
    digits = math.floor(math.log10(size)) - math.floor(math.log10(width)) + 2 if 0 < width < math.inf else 6
    digits = min(max(digits, 4), 17)
    return f"{value:.{digits}g} (95% interval {low:.{digits}g} to {high:.{digits}g})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _runs(succeeded: int, failed: int) -> str:
    return counted(succeeded, "confirmation run") + (f"; {failed:,} more FAILED there" if failed else "")


def _value(best: Best) -> str:
    if best.confirmed:
        return f"{figure(best.value, best.interval)}, from {_runs(best.runs, best.failed_runs)}"
    failed = f"; {counted(best.failed_runs, 'confirmation run')} FAILED there" if best.failed_runs else ""
    return f"{figure(best.value, best.interval)}, the model's estimate, not confirmed{failed}"


def _comparison(best: Best) -> list[tuple[str, str]]:
    rows = []
    if best.start_value is not None:
        rows.append(("start", f"{figure(best.start_value)}, from {_runs(best.start_runs, best.failed_start_runs)}"))
    elif best.failed_start_runs:
        rows.append(("start", f"{counted(best.failed_start_runs, 'confirmation run')} FAILED there"))
    if best.gain is not None:
        size = figure(best.gain, best.gain_interval)
        runs = "it fails more often than the start; the runs that succeeded" if best.fails_more else "the runs"
        rows.append(("gain", size if best.improved else f"none shown: {runs} differ by {size}"))
    return rows


def print_best(best: Best, as_json: bool = False) -> None:
    if as_json:
        print_json({**dataclasses.asdict(best), "improved": best.improved})
        return
    if best.note:
        print(printable(best.note), end="\n\n")
    print("Recommended parameters")
    # In full: a rounded point is not the one that was confirmed.
    print_table(((name, printable(json.dumps(v, ensure_ascii=False))) for name, v in best.params.items()), indent="  ")
    print()
    print_table([("value", _value(best)), *_comparison(best), ("evaluations", f"{best.evaluations:,}")])
