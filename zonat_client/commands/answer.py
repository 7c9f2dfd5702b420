"""A study's recommendation, as `run` and `best` print it."""

import dataclasses
import json
import math
from typing import Any

from zonat_client.commands.output import print_json, print_table, printable
from zonat_client.parameters import Params
from zonat_client.records import Best, Interval, LimitEstimate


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


def chance(probability: float) -> str:
    """Never rounded to a certainty."""
    return "above 0.999" if probability > 0.999 else "below 0.001" if probability < 0.001 else f"{probability:.3f}"


def one_line(term: str) -> str:
    return printable(" ".join(term.split()))


def standing(limit: LimitEstimate) -> str:
    return f"{figure(limit.value, limit.interval)}, holds with probability {chance(limit.probability)}"


def has_details(best: Best) -> bool:
    """Beyond its value."""
    return len(best.outputs) > 1 or bool(best.limits)


def _runs(succeeded: int, failed: int) -> str:
    return counted(succeeded, "confirmation run") + (f"; {failed:,} more FAILED there" if failed else "")


def _value(best: Best) -> str:
    if best.confirmed:
        return f"{figure(best.value, best.interval)}, from {_runs(best.runs, best.failed_runs)}"
    failed = f"; {counted(best.failed_runs, 'confirmation run')} FAILED there" if best.failed_runs else ""
    return f"{figure(best.value, best.interval)}, the model's estimate, not confirmed{failed}"


def _gain(best: Best, size: str) -> str:
    if best.fails_more:
        return f"none shown: it fails more often than the start; the runs that succeeded differ by {size}"
    if not best.feasible:
        return f"none shown: it breaks a limit; the runs differ by {size}"
    if best.gain_interval and best.gain_interval[0] > 0:
        return size
    if best.improved:
        return f"it meets the limits, and the start does not; the runs differ by {size}"
    return f"none shown: the runs differ by {size}"


def _comparison(best: Best) -> list[tuple[str, str]]:
    rows = []
    if best.start_value is not None:
        start = f"{figure(best.start_value)}, from {_runs(best.start_runs, best.failed_start_runs)}"
        if best.start_feasibility is not None:
            start += f"; its feasibility is {chance(best.start_feasibility)}"
        rows.append(("start", start))
    elif best.failed_start_runs:
        rows.append(("start", f"{counted(best.failed_start_runs, 'confirmation run')} FAILED there"))
    if best.gain is not None:
        rows.append(("gain", _gain(best, figure(best.gain, best.gain_interval))))
    return rows


def as_data(best: Best) -> dict[str, Any]:
    return {**dataclasses.asdict(best), "feasible": best.feasible, "improved": best.improved}


def print_details(best: Best) -> None:
    if best.outputs:
        print("Outputs")
        print_table(((name, figure(each.value, each.interval)) for name, each in best.outputs.items()), indent="  ")
        print()
    if best.limits:
        print("Limits")
        print_table(((one_line(limit.constraint), standing(limit)) for limit in best.limits), indent="  ")
        print()


def value_rows(best: Best) -> list[tuple[str, str]]:
    feasibility = f"{chance(best.feasibility)}, the probability that every limit holds"
    return [("value", _value(best)), *([("feasibility", feasibility)] if best.limits else [])]


def _print_params(params: Params) -> None:
    """In full: a rounded point is not the one that was confirmed."""
    print_table(((name, printable(json.dumps(v, ensure_ascii=False))) for name, v in params.items()), indent="  ")


def print_best(best: Best, as_json: bool = False) -> None:
    if as_json:
        print_json(as_data(best))
        return
    if best.note:
        print(printable(best.note), end="\n\n")
    print("Recommended parameters")
    _print_params(best.params)
    print()
    if has_details(best):
        print_details(best)
    print_table([*value_rows(best), *_comparison(best), ("evaluations", f"{best.evaluations:,}")])
    for other in best.alternatives:
        print(f"\nAbout as good, in another basin: {figure(other.value, other.interval)}, the model's estimate")
        _print_params(other.params)
