import dataclasses

import pytest

from zonat_client import Float, sentences
from zonat_client.records import Best, Comparison, Forecast, GoalEstimate, Status, StudyState
from zonat_client.sentences import as_good, beside, figure
from zonat_client.spec import StudySpec

ANSWER = Best({"x": 1.0}, 5.0, (4.0, 6.0), 100, confirmed=True, runs=9)
STATUS = Status(StudySpec(name="a", parameters={"x": Float(0, 1)}, budget=9), "", StudyState.SEARCHING, *[0] * 6)


def best(**fields):
    return dataclasses.replace(ANSWER, **fields)


@pytest.mark.parametrize(
    ("value", "interval", "text"),
    [
        (18.5234, (18.312, 18.734), "18.52 (95% interval 18.31 to 18.73)"),
        (1e6 + 0.125, (1e6 + 0.1, 1e6 + 0.15), "1000000.125 (95% interval 1000000.100 to 1000000.150)"),
        (-0.0001, (-0.5, 0.49), "0.00 (95% interval -0.50 to 0.49)"),
        (2.534e-7, (2.1e-7, 2.97e-7), "2.53e-07 (95% interval 2.10e-07 to 2.97e-07)"),
        (1 / 3, (1 / 3, 1 / 3 + 1e-16), "0.333333 (no noise seen)"),
        (0.0, (0.0, 0.0), "0 (no noise seen)"),
        (0.0, (-1.7e308, 1.7e308), "0 (95% interval -1.7e+308 to 1.7e+308)"),
        (1.0, (float("-inf"), 3.0), "1 (95% interval -inf to 3)"),
        (float("nan"), (0.0, 1.0), "nan (95% interval 0.0 to 1.0)"),
    ],
)
def test_a_figure_has_the_digits_that_its_interval_warrants(value, interval, text):
    assert figure(value, interval) == text


def test_the_start_has_six_digits_or_enough_to_tell_it_from_the_answer():
    assert beside(2.530724e9, 3.0) == "2.53072e+09"
    assert beside(1e9 + 10.26, 1e9 + 3) == "1000000010.3"
    assert beside(1 / 3, 1 / 3 + 1e-16) == "0.333333"


def test_an_exact_answer_has_the_digits_that_tell_it_from_the_start():
    exact = dataclasses.replace(ANSWER, value=-1234567.891, interval=(-1234567.891,) * 2, start_value=-1234563.9)
    assert sentences.answers_value(exact) == "-1234567.9"
    assert sentences.answers_value(dataclasses.replace(exact, interval=(-1234700, -1234400))) == "-1234568"


def test_a_difference_that_rounds_to_nothing_is_not_called_a_loss():
    verdict = sentences.gain(dataclasses.replace(ANSWER, gain=-0.04, gain_interval=(-0.9, 0.8)))
    assert verdict.rest.startswith("The runs show next to no difference; the truth lies between a loss of 0.9")


def test_a_range_keeps_its_ends_apart():
    assert as_good((1000.1234, 1000.4567), of_a_choice=False) == "1000.12 to 1000.46"
    assert as_good((1.2345e-5, 0.31234), of_a_choice=False) == "1.23e-05 to 0.312"
    assert as_good((1234567, 1234568), of_a_choice=False) == "1234567 to 1234568"
    assert as_good((7, 7), of_a_choice=False) == "only 7"
    assert as_good((1, 8), of_a_choice=True) == "1, 8"


@pytest.mark.parametrize(
    ("fields", "head", "tone"),
    [
        ({"gain_interval": (1.0, 3.0)}, "Better than the start", "good"),
        ({"gain_interval": (-1.0, 5.0)}, "Probably better than the start, but not yet clearly", "warn"),
        ({"gain_interval": (-8.0, 12.0)}, "Not clearly different from the start", "plain"),
        ({"gain": -2.0, "gain_interval": (-5.0, 1.0)}, "Not clearly different from the start", "plain"),
        ({"gain": -2.0, "gain_interval": (-3.0, -1.0)}, "Worse than the start", "bad"),
        ({"gain": 0.0, "gain_interval": (0.0, 0.0)}, "The same as the start", "plain"),
        ({"gain_interval": (1.0, 3.0), "fails_more": True}, "Fails more often than the start", "bad"),
        ({"gain_interval": (1.0, 3.0), "feasibility": 0.1}, "Breaks a limit", "bad"),
        (
            {"gain_interval": (-1.0, 5.0), "start_feasibility": 0.0},
            "Meets the limits, which the start does not",
            "good",
        ),
    ],
)
def test_only_an_improvement_is_called_good(fields, head, tone):
    verdict = sentences.gain(answer := best(**{"gain": 2.0, **fields}))
    assert (verdict.head, verdict.tone, answer.improved) == (head, tone, tone == "good")


def test_an_unclear_gain_says_what_is_known_and_what_would_settle_it():
    assert sentences.gain(best(gain=2.0, gain_interval=(-1.0, 5.0), runs_to_settle=1234)).rest == (
        "The runs show a gain of 2.0; the truth lies between a loss of 1.0 and a gain of 5.0 (95% interval). "
        "About 1,300 more runs of each would settle it."
    )


def test_a_comparison_says_what_is_wrong_with_the_other_setting():
    def said(*fields, **more):
        return str(sentences.comparison("mine", Comparison({}, *fields, **more)))

    assert said(None, None, None, None) == "Not yet compared with mine."
    assert said(None, None, None, None, failed_runs=3) == "No run of mine succeeded. It failed in 3 runs."
    assert said(3.0, None, -2.0, (-3.0, -1.5), runs=8, failed_runs=2, feasibility=0.0) == (
        "Worse than mine. The loss is 2.0 (95% interval 1.5 to 3.0). That setting failed in 2 of 10 runs. "
        "That setting breaks a limit."
    )


def test_the_forecast_the_bounds_and_the_front():
    assert str(sentences.forecast(best(forecast=Forecast(1234.5, (312.0, 2876.0), True)))) == (
        "More budget is likely to be worth it. Doubling the budget would gain about 1200 (80% interval 310 to 2900)."
    )
    assert sentences.held_back(best(held_back=("a", "b", "c"))).head == "a, b and c are held back by their bounds"
    front = best(goals=(GoalEstimate("minimize a", 1.0, None),) * 2, front_size=7)
    assert sentences.one_of_a_front(front).head == "One of a front of 7 answers"


@pytest.mark.parametrize(
    ("fields", "head"),
    [
        ({}, "Nobody is working on it"),
        ({"active_at": 900.0}, "Nobody is working on it"),
        ({"active_at": 990.0}, None),
        ({"active_at": 1.0, "running": 1}, None),
        ({"state": StudyState.FINISHED}, None),
        ({"state": StudyState.PAUSED}, "The study is paused"),
        ({"state": StudyState.STOPPED}, "The study stopped"),
    ],
)
def test_a_study_that_does_not_move_says_why(fields, head):
    verdict = sentences.state(dataclasses.replace(STATUS, **fields), now=1000.0)
    assert (verdict and verdict.head) == head


def test_a_study_that_finished_short_of_its_budget_names_its_deadline():
    short = dataclasses.replace(STATUS, state=StudyState.FINISHED, until=900.0, succeeded=1, failed=0)
    assert sentences.deadline(short, 1000.0).head == "The deadline ended the search"
    assert sentences.deadline(dataclasses.replace(short, succeeded=short.budget), 1000.0) is None
