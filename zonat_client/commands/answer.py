"""A study's recommendation, as `run`, `work`, `wait` and `best` print it."""

import dataclasses
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from zonat_client import sentences
from zonat_client.client import Study
from zonat_client.commands.output import as_json_text, one_line, print_json, print_section, print_table, printable
from zonat_client.parameters import Bool, Choice, Parameter, Params, element_names
from zonat_client.records import Best, LimitEstimate
from zonat_client.sentences import beside, chance, counted, figure
from zonat_client.spec import StudySpec

RANGES_SHOWN = 20

Rows = list[tuple[str, str]]


class Answer(NamedTuple):
    name: str  # the study's
    parameters: Mapping[str, Parameter]
    best: Best
    front: Sequence[Best] = ()  # if there are several goals
    goal: str = ""  # if it needs naming


def named_goal(spec: StudySpec) -> str:
    """The first, unless there is only the mean of one output."""
    return "" if len(spec.goals) == 1 and spec.problem.goal.output else one_line(spec.goals[0])


def fetch(study: Study, best: Best | None = None) -> Answer:
    best, front = best or study.best(), study.front() if len(study.goals) > 1 else ()
    return Answer(study.name, study.parameters, best, front, named_goal(study.status().spec))


def standing(limit: LimitEstimate) -> str:
    return f"{figure(limit.value, limit.interval)}, holds with probability {chance(limit.probability)}"


def has_details(best: Best) -> bool:
    """Beyond its value."""
    return len(best.outputs) > 1 or bool(best.limits or best.goals)


def _runs(succeeded: int, failed: int) -> str:
    return counted(succeeded, "confirmation run") + (f"; {failed:,} more FAILED there" if failed else "")


def _source(best: Best) -> str:
    if best.confirmed:
        return f"{sentences.CHECKED if best.goals else 'from'} {_runs(best.runs, best.failed_runs)}"
    failed = f"; {counted(best.failed_runs, 'confirmation run')} FAILED there" if best.failed_runs else ""
    return f"the model's estimate, not confirmed{failed}"


def value_rows(best: Best, goal: str) -> Rows:
    value = f"{sentences.answers_value(best)}{sentences.sureness(best.interval)}, {_source(best)}"
    rows = [("goal", goal)] * bool(goal) + [("value", value)]
    if best.goals:  # their values have a section of their own
        rows = [("goals", _source(best))]
    if best.limits:
        rows.append(("feasibility", f"{chance(best.feasibility)}, the probability that every limit holds"))
    return rows


def _start_rows(best: Best) -> Rows:
    rows = []
    if best.start_value is not None:
        start = f"{beside(best.start_value, best.value)}, from {_runs(best.start_runs, best.failed_start_runs)}"
        if best.start_feasibility is not None:
            start += f"; its feasibility is {chance(best.start_feasibility)}"
        rows.append(("start", start))
    elif best.failed_start_runs:
        rows.append(("start", f"{counted(best.failed_start_runs, 'confirmation run')} FAILED there"))
    if gain := sentences.gain(best):
        rows.append(("gain", str(gain)))
    return rows


def _comparisons(best: Best) -> Iterator[tuple[str, str]]:
    for name, other in best.comparisons.items():
        yield name, str(sentences.comparison(name, other))
        if other.value is not None:
            yield "", f"Its value is {figure(other.value, other.interval)}, from {counted(other.runs, 'run')}."


def _ranges(answer: Answer) -> Rows:
    unordered = {
        element
        for name, parameter in answer.parameters.items()
        if isinstance(parameter, Bool | Choice)
        for element in element_names(name, parameter)
    }
    rows = [(name, sentences.as_good(v, of_a_choice=name in unordered)) for name, v in answer.best.ranges.items()]
    return rows if len(rows) <= RANGES_SHOWN else [*rows[:RANGES_SHOWN], ("...", "--json has them all")]


def _front(answer: Answer) -> Iterator[Sequence[str]]:
    if len(answer.front) < 2:
        return
    limited = ["feasibility"] * bool(answer.best.limits)
    yield "", *(one_line(goal.goal) for goal in answer.best.goals), *limited, "runs", "parameters"
    for each in answer.front:
        yield (
            "*" * (each.params == answer.best.params),
            *(_bracketed(goal.value, goal.interval) for goal in each.goals),
            *(chance(each.feasibility) for _ in limited),
            f"{each.runs:,}" if each.confirmed else "estimate",
            " ".join(f"{name}={_short(value)}" for name, value in each.params.items()),
        )


def _short(value: Any) -> str:
    return f"[{','.join(map(_short, value))}]" if isinstance(value, list) else sentences.setting(value)


def _bracketed(value: float, interval: tuple[float, float] | None) -> str:
    shown = sentences.number(value, interval)
    return f"{shown} ({sentences.span(interval)})" if interval and not sentences.is_exact(interval) else shown


def _advice(answer: Answer) -> Iterator[str]:
    best = answer.best
    yield from (str(verdict) for verdict in (sentences.held_back(best), sentences.forecast(best)) if verdict)
    if runs := sentences.runs_to_settle(best):
        yield f"To settle the gain: zonat compare {shlex.quote(answer.name)} --runs {runs}"


def param_rows(params: Params) -> Rows:
    return [(name, as_json_text(value)) for name, value in params.items()]


def print_details(best: Best) -> None:
    print_section("Goals", ((one_line(goal.goal), figure(goal.value, goal.interval)) for goal in best.goals))
    print_section("Outputs", ((name, figure(each.value, each.interval)) for name, each in best.outputs.items()))
    print_section("Limits", ((one_line(limit.constraint), standing(limit)) for limit in best.limits))


def as_data(best: Best) -> dict[str, Any]:
    return {**dataclasses.asdict(best), "feasible": best.feasible, "improved": best.improved}


def print_answer(answer: Answer, as_json: bool = False) -> None:
    best = answer.best
    if as_json:
        print_json(as_data(best) | ({"front": list(map(as_data, answer.front))} if answer.front else {}))
        return
    for opening in filter(None, (best.note, sentences.one_of_a_front(best))):
        print(printable(opening), end="\n\n")
    print("Recommended parameters")
    print_table(param_rows(best.params), indent="  ")
    if has_details(best) or answer.goal:
        print_details(best)
    scenarios = ((sentences.setting(name), figure(e.value, e.interval)) for name, e in best.scenarios.items())
    print_section("Scenarios, the mean in each" + f" ({answer.goal})" * bool(best.goals and answer.goal), scenarios)
    print()
    print_table([*value_rows(best, answer.goal), *_start_rows(best), ("evaluations", f"{best.evaluations:,}")])
    print_section(sentences.COMPARISONS, _comparisons(best))
    print_section(sentences.RANGES, _ranges(answer))
    for other in best.alternatives:
        title = f"About as good, in another basin: {figure(other.value, other.interval)}, the model's estimate"
        print_section(title, param_rows(other.params))
    print_section("The front, with 95% intervals (* is the knee)", _front(answer))
    if advice := list(_advice(answer)):
        print("", *map(printable, advice), sep="\n")
