"""Each sentence, and each number's digits, that both the page and the command line say.

All is plain text. Names and settings in it are the user's, so whoever shows it escapes it.
"""

import json
import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from zonat_client.parameters import Scalar
from zonat_client.records import Best, Comparison, Interval, Status, StudyState

PLAIN_DIGITS = 6  # of a number without noise
MOST_DIGITS = 12  # an interval that would need more is rounding error
IDLE_SECONDS = 60.0  # with no trial running; a worker that waits asks far more often

Tone = Literal["good", "warn", "bad", "plain"]


class Verdict(NamedTuple):
    """A short head without its full stop, which a page can set in bold, and whole sentences to follow it."""

    head: str
    rest: str = ""
    tone: Tone = "plain"

    def __str__(self) -> str:
        return f"{self.head}. {self.rest}".rstrip()


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def _last_place(size: float, width: float) -> int | None:
    """The power of ten of a width's second digit. None if beside `size` the width is nothing."""
    if not (0 < width < math.inf and 0 < size < math.inf):
        return None
    last = _magnitude(width) - 1
    return last if _magnitude(size) - last < MOST_DIGITS else None


def _rounded(value: float, digits: int) -> str:
    """1200, where the format alone gives 1.2e+03."""
    return f"{float(f'{value:.{digits}g}'):z.{max(digits, PLAIN_DIGITS)}g}"


def number(value: float, interval: Interval | None = None) -> str:
    """Down to the second digit of the interval's width; with no width, six digits."""
    size = max(map(abs, (value, *(interval or ()))))
    if interval is None or (last := _last_place(size, interval[1] - interval[0])) is None:
        return f"{value:z.{PLAIN_DIGITS}g}"
    if -5 < _magnitude(size) < 7:
        return f"{value:z.{max(-last, 0)}f}"
    return f"{value:.{max(_magnitude(value) - last, 1)}e}" if value else "0"


def beside(value: float, other: float) -> str:
    """Six digits, or as many more as tell it from `other`: for the start and the answer."""
    last = _last_place(abs(value), abs(value - other))
    return f"{value:z.{PLAIN_DIGITS if last is None else max(_magnitude(value) - last + 1, PLAIN_DIGITS)}g}"


def answers_value(best: Best) -> str:
    """With no noise to limit its digits, it has those that tell it from the start."""
    if best.start_value is not None and best.interval and is_exact(best.interval):
        return beside(best.value, best.start_value)
    return number(best.value, best.interval)


def span(interval: Interval) -> str:
    return f"{number(interval[0], interval)} to {number(interval[1], interval)}"


def is_exact(interval: Interval) -> bool:
    """It has no width, but for rounding."""
    low, high = interval
    return math.isfinite(high - low) and _last_place(max(abs(low), abs(high)), high - low) is None


def sureness(interval: Interval | None) -> str:
    """What follows a number."""
    return f" ({'no noise seen' if is_exact(interval) else f'95% interval {span(interval)}'})" if interval else ""


def figure(value: float, interval: Interval | None = None) -> str:
    """`18.52 (95% interval 18.31 to 18.73)`."""
    return number(value, interval) + sureness(interval)


def chance(probability: float) -> str:
    """Rounded down, so that none passes for more than it is, and never a certainty."""
    if not 0.01 <= probability <= 0.99:
        return "under 1%" if probability < 0.01 else "over 99%"
    return f"{int(probability * 100 + 1e-9)}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def setting(value: Scalar) -> str:
    if isinstance(value, bool):
        return json.dumps(value)
    return number(value) if isinstance(value, float) else '""' if value == "" else str(value)


def listed(words: Iterable[str], most: int = 8) -> str:
    """`a, b and c`."""
    *first, last = shown if len(shown := list(words)) <= most else [*shown[:most], f"{len(shown) - most:,} more"]
    return f"{', '.join(first)} and {last}" if first else last


def duration(seconds: float) -> str:
    seconds = max(seconds, 0)
    for unit, size, least in (("days", 86_400, 2), ("h", 3600, 1.5), ("min", 60, 1.5), ("s", 1, 1)):
        if seconds >= least * size:
            return f"{seconds / size:,.{int(seconds < 10 * size)}f} {unit}"
    return f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"


def moment(seconds: float) -> str:
    """In this machine's time zone, which it names."""
    return f"{datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M %Z}"


def _difference(gain: float, interval: Interval | None, other: str) -> Verdict:
    """What runs on shared seeds show of the answer against `other`."""
    if interval is None:
        return Verdict(f"Too few runs to compare with {other}", f"So far the gain is {number(gain)}.")
    low, high = interval
    if low > 0:
        return Verdict(f"Better than {other}", f"The gain is {figure(gain, interval)}.", "good")
    if high < 0:
        return Verdict(f"Worse than {other}", f"The loss is {figure(-gain, (-high, -low))}.", "bad")
    if low == high:
        return Verdict(f"The same as {other}", "No run told them apart.")
    worst, best, size = (number(each, interval) for each in (-low, high, abs(gain)))
    seen = f"a {'gain' if gain >= 0 else 'loss'} of {size}" if float(size) else "next to no difference"
    known = f"The runs show {seen}; the truth lies between a loss of {worst} and a gain of {best} (95% interval)."
    # From halfway between 0 and the interval's end, a true gain is about five times as likely as a loss.
    if gain - low < 2 * gain:
        return Verdict(f"Probably better than {other}, but not yet clearly", known, "warn")
    return Verdict(f"Not clearly different from {other}", known)


def runs_to_settle(best: Best) -> int | None:
    """Of the answer and of the start, rounded up to two digits."""
    if not best.runs_to_settle or best.gain is None or best.improved or best.fails_more or not best.feasible:
        return None
    unit = 10 ** max(len(str(best.runs_to_settle)) - 2, 0)
    return int(-(-best.runs_to_settle // unit) * unit)


def gain(best: Best) -> Verdict | None:
    """Over the start. None until both have been run."""
    if best.gain is None:
        return None
    size = figure(best.gain, best.gain_interval)
    if best.fails_more:
        return Verdict("Fails more often than the start", f"In the runs that succeeded, the gain is {size}.", "bad")
    if not best.feasible:
        return Verdict("Breaks a limit", f"Limits aside, the gain is {size}.", "bad")
    verdict = _difference(best.gain, best.gain_interval, "the start")
    if verdict.tone != "good" and best.improved:
        return Verdict("Meets the limits, which the start does not", f"Limits aside, the gain is {size}.", "good")
    if verdict.tone == "bad" and best.start_feasibility is not None and best.start_feasibility < 0.5:
        return Verdict("The start probably breaks a limit", f"Limits aside, the gain is {size}.", "warn")
    if runs := runs_to_settle(best):
        more = f"About {counted(runs, 'more run')} of each would settle it."
        return verdict._replace(rest=f"{verdict.rest} {more}")
    return verdict


COMPARISONS = "Against your own settings, on shared seeds where possible"


def comparison(name: str, compared: Comparison) -> Verdict:
    """Of the answer against a setting of the user's."""
    runs = counted(compared.runs + compared.failed_runs, "run")
    if compared.gain is not None:
        verdict = _difference(compared.gain, compared.gain_interval, name)
    elif compared.failed_runs and not compared.runs:
        return Verdict(f"No run of {name} succeeded", f"It failed in {runs}.", "warn")
    else:
        verdict = Verdict(f"Not yet compared with {name}")
    rest = [verdict.rest]
    if compared.failed_runs:
        rest.append(f"That setting failed in {compared.failed_runs:,} of {runs}.")
    if compared.feasibility is not None and compared.feasibility < 0.5:
        rest.append(f"That setting {'breaks' if compared.feasibility < 0.05 else 'probably breaks'} a limit.")
        verdict = verdict._replace(tone="warn" if verdict.tone == "bad" else verdict.tone)
    return verdict._replace(rest=" ".join(filter(None, rest)))


def forecast(best: Best) -> Verdict | None:
    if not (ahead := best.forecast):
        return None
    size, low, high = (_rounded(value, 2) for value in (ahead.gain, *ahead.interval))
    rest = f"Doubling the budget would gain about {size} (80% interval {low} to {high})."
    if ahead.worthwhile:
        return Verdict("More budget is likely to be worth it", rest, "good")
    return Verdict("More budget is not likely to be worth it", rest)


def held_back(best: Best) -> Verdict | None:
    if not best.held_back:
        return None
    if len(best.held_back) == 1:
        head = f"{best.held_back[0]} is held back by its bound"
    else:
        head = f"{listed(best.held_back)} are held back by their bounds"
    return Verdict(head, "Widen the range in a new study, and start that --from this one.", "warn")


RANGES = "Settings that the data cannot tell from the best"


def as_good(values: Sequence[Scalar], *, of_a_choice: bool) -> str:
    """An entry of `Best.ranges`: `0.31 to 0.48` for a number, `a, b` for a switch or a choice."""
    if of_a_choice or len(values) != 2:
        return ", ".join(map(setting, values))
    low, high = map(float, values)
    if low == high:
        return f"only {setting(values[0])}"
    if low.is_integer() and high.is_integer() and max(-low, high) < 10**MOST_DIGITS:
        return f"{low:z.0f} to {high:z.0f}"
    # Each end has its own digits, as the range may span decades.
    last = _magnitude(high - low) - 1 if math.isfinite(high - low) else None
    digits = (max(_magnitude(end) - last + 1, 3) if last is not None and end else 3 for end in (low, high))
    return " to ".join(map(_rounded, (low, high), digits))


CHECKED = "the model's estimate, checked by"  # a front's figures draw on all runs


def one_of_a_front(best: Best) -> Verdict | None:
    if not (best.goals and best.feasible):
        return None
    if best.front_size <= 1:
        rest = f"No trade-off between the goals has been found{'' if best.confirmed else ' yet'}."
        return Verdict("The only answer on the front", rest)
    rest = "Each of the others is better in one goal and worse in another. This one is the knee."
    return Verdict(f"One of a front of {best.front_size} answers", rest)


def state(status: Status, now: float) -> Verdict | None:
    """Why a study is not moving. None if it is, or if it is finished."""
    if status.state == StudyState.STOPPED:
        return Verdict("The study stopped", "Its first trials all failed. Mend the objective and run it again.", "bad")
    if status.state == StudyState.PAUSED:
        running = f"{counted(status.running, 'trial')} still running will count. " if status.running else ""
        return Verdict("The study is paused", f"{running}No trial is handed out until `zonat resume`.", "warn")
    if status.finished or status.running or (status.active_at is not None and now - status.active_at < IDLE_SECONDS):
        return None
    since = "No trial has run yet." if status.active_at is None else f"No trial for {duration(now - status.active_at)}."
    return Verdict("Nobody is working on it", f"{since} `zonat run FILE` or `zonat work FILE` takes it up.", "warn")


def deadline(status: Status, now: float) -> Verdict | None:
    if status.until is None or status.state == StudyState.STOPPED:
        return None
    if status.finished:
        rest = "`zonat deadline` sets a later one, or none, and the search then goes on."
        return Verdict("The deadline ended the search", rest) if status.evaluations < status.budget else None
    if status.until <= now:
        rest = "The search is over, and the answer is being confirmed." if status.running else ""
        return Verdict(f"The deadline passed at {moment(status.until)}", rest, "warn")
    paused = status.state == StudyState.PAUSED
    rest = "The pause does not put it off." if paused else "The search ends in time to confirm the answer by then."
    return Verdict(f"Due by {moment(status.until)}, in {duration(status.until - now)}", rest)
