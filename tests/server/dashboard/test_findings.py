"""Each field of an answer reaches the page."""

import dataclasses
import re

import pytest

from tests.server.dashboard.scenes import MARKUP, PLANE, bowl, front_of, run, text
from zonat_client import Best, Choice, Study, sentences
from zonat_client.records import Comparison, Distribution, Effect, Estimate, Forecast, Slice
from zonat_server.dashboard.view import View

pytestmark = pytest.mark.filterwarnings("error:::zonat_server.dashboard")

ANSWER = Best({"x": 5.0, "y": 2.0, "solver": MARKUP}, 3.0, (2.5, 3.5), 20, confirmed=True)
SLICES = [
    Slice("x", [-5.0, 0.0, 5.0], [9.0, 5.0, 3.0], [8.0, 4.0, 2.0], [10.0, 6.0, 4.0]),
    Slice("solver", ["cg", MARKUP], [4.0, 3.0], [3.5, 2.5], [4.5, 3.5]),
]
EFFECTS = [Effect(("x",), 4.0, (3.0, 5.0)), Effect(("x", "y"), 1.0, (0.0, 2.0)), Effect(("y", "solver"), 1, (0.5, 1.5))]


def page(client, monkeypatch, best, **spec):
    client.create_study("s", PLANE | {"solver": Choice(["cg", MARKUP])}, budget=500, **spec)
    monkeypatch.setattr(Study, "best", lambda _: best)
    monkeypatch.setattr(Study, "distribution", lambda _: Distribution([], [], [], None, None, EFFECTS, SLICES))
    html = View(client, "s").html()
    assert "<img" not in html
    return html


def test_the_page_says_what_the_command_line_says(client, monkeypatch):
    mine = Comparison(ANSWER.params, 4.0, (3.6, 4.4), 1.0, (0.4, 1.6), runs=30)
    best = dataclasses.replace(
        ANSWER,
        **{"start_value": 3.2, "gain": 0.2, "gain_interval": (-0.1, 0.5), "runs_to_settle": 80},
        **{"comparisons": {MARKUP: mine}, "held_back": ("x",), "forecast": Forecast(0.5, (0.1, 0.9), True)},
        ranges={"y": (1.5, 2.25), "solver": (MARKUP,)},
    )
    shown, gain = text(page(client, monkeypatch, best)), sentences.gain(best)
    for said in (gain.head, gain.rest, sentences.comparison(MARKUP, mine), sentences.held_back(best)):
        assert str(said) in shown
    assert f"Would more budget help? {sentences.forecast(best)}" in shown
    assert "x5 held back" in shown
    assert "y21.5 to 2.25" in shown


def test_slices_have_their_bands_and_effects_their_intervals(client, monkeypatch):
    html = page(client, monkeypatch, ANSWER)
    (band,) = re.findall(r'class="band c0" d="M([\d ]+)z', html)
    # The scales reach a 25th beyond -5 to 5, and 2 to 10.
    assert band == "37 269 500 731 963 963 963 731 500 500 37 37"
    assert html.count('class="bar ') == 2
    assert "x 4.0 (3.0 to 5.0) y \u00d7 solver 1.0 (0.5 to 1.5)" in text(html)
    assert "x \u00d7 y" not in text(html)  # it may be nothing


def test_a_risk_is_not_called_a_mean_and_each_scenario_has_its_value(client, monkeypatch):
    best = dataclasses.replace(ANSWER, scenarios={MARKUP: Estimate(2.0, (1.5, 2.5)), 7: Estimate(3.0, None)})
    shown = text(page(client, monkeypatch, best, goal="minimize worst(cost)", scenarios=[MARKUP, 7]))
    assert "are we? worst(cost) at the recommendation" in shown
    assert "The result of each trial, in its own scenario (worst(cost) sums up many, and is not their mean)" in shown
    assert f"{MARKUP}2.01.5 to 2.5 73\u2013" in shown


@pytest.mark.parametrize(("goals", "pairs"), [(2, 1), (3, 3), (4, 6)])
def test_a_front_is_drawn_for_each_pair_of_goals(client, monkeypatch, goals, pairs):
    texts = [goal.goal for goal in front_of([0.0])[0].goals][:goals]
    front = front_of([0.0, 1.0, 4.0], texts)
    monkeypatch.setattr(Study, "front", lambda _: front)
    html = page(client, monkeypatch, front[1], goal=texts)
    assert html.count("<circle") == html.count('class="cross') == 3 * pairs
    assert re.findall(r'id="pick-(\d)"[^>]* checked', html) == ["2"]
    assert str(sentences.one_of_a_front(front[1])) in text(html)
    assert "Mean of service at the recommendation 0.750" in text(html)


@pytest.mark.slow
def test_a_real_front_is_on_the_page(client):
    study = client.create_study("s", PLANE, budget=60, goal=["minimize a", "maximize b"], seed=1)
    assert "No answer yet" in text(View(client, "s").html("home"))
    run(study, lambda params, seed: {"a": bowl(params, seed), "b": params["x"]}, 60)
    shown, front = text(View(client, "s").html()), study.front()
    assert len(front) > 1
    for best in front:
        assert f"x{sentences.setting(best.params['x'])}" in shown
        assert sentences.span(best.goals[0].interval) in shown
