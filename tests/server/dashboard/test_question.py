import dataclasses

import numpy as np
import pytest

from tests.server.dashboard.scenes import MARKUP, PLANE, charts, run, text
from tests.server.dashboard.test_listener import ANY_PORT, fetch
from zonat_client import Best, Choice, Float, Int, Study
from zonat_client.records import Estimate, LimitEstimate
from zonat_server.dashboard import serve_page
from zonat_server.dashboard.history import History
from zonat_server.dashboard.view import View
from zonat_server.service.server import Server

pytestmark = pytest.mark.filterwarnings("error:::zonat_server.dashboard")

LATE = f"`late {MARKUP}` <= 0.05"
ANSWER = Best(
    {"x": 1.0, "y": 2.0},
    731.0,
    (729.0, 733.0),
    20,
    outputs={"profit": Estimate(731.0, (729.0, 733.0)), f"late {MARKUP}": Estimate(0.04, None)},
    limits=(LimitEstimate(LATE, 0.04, (0.03, 0.05), 0.968),),
    feasibility=0.968,
)


def page(client, monkeypatch, **changes):
    study = client.create_study("s", PLANE, budget=50, goal="Maximise profit", constraints=[LATE, "x + y <= 4"])
    study.add_many(({"x": x, "y": 0}, {"profit": x, f"late {MARKUP}": x * x}) for x in (0, 1, 2))
    monkeypatch.setattr(Study, "best", lambda _: dataclasses.replace(ANSWER, **changes))
    return View(client, "s").html()


def test_the_answer_shows_its_outputs_limits_and_rules_as_text(client, monkeypatch):
    html = page(client, monkeypatch)
    assert "<img src=x" not in html
    assert charts(html) == 3
    for words in (
        "Mean of profit at the recommendation",
        "the probability that it holds is 96%",
        f"{LATE}0.0400.030 to 0.050at most 0.0596%",
        "profit731.0729.0 to 733.0",
        "x + y <= 4",
        "profit in each trial; higher is better",
    ):
        assert words in text(html)
    assert "feasible" not in text(html)


def test_nothing_feasible_is_the_top_of_the_page(client, monkeypatch):
    html = page(client, monkeypatch, feasibility=0.2, note="Nothing feasible. It breaks one.", confirmed=True)
    shown = text(html[html.index("<body") :])
    assert shown.startswith("Nothing feasible It breaks one.")
    assert "731.0 not feasible" in shown


def test_a_start_that_breaks_a_limit_is_not_called_better(client, monkeypatch):
    start = {"start_value": 800.0, "gain": -69.0, "gain_interval": (-72.0, -66.0), "start_feasibility": 0.0}
    shown = text(page(client, monkeypatch, **start))
    assert "Meets the limits, which the start does not Limits aside, the gain is -69.0" in shown
    assert "the start meets the limits is under 1%" in shown


def test_each_limit_is_drawn_as_the_user_wrote_it(client):
    constraints = ["2 <= a - b", "prob(a > 4) <= 0.1", "a + x >= 1"]
    study = client.create_study("s", PLANE, budget=50, goal="minimize a", constraints=constraints)
    study.add_many([({"x": 3, "y": 0}, {"a": 5, "b": 1}), ({"x": 3, "y": 0}, {"a": 5})])
    (history := History(study)).update(study.status())
    np.testing.assert_allclose([term.values for term in history.terms()], [[4, np.nan], [1, np.nan], [8, np.nan]])


def test_a_moved_start_and_absent_parameters(client):
    space = {
        "solver": Choice(["direct", "cg"]),
        "relax": Float(0.1, 2, log=True, size=2, when={"solver": "cg"}),
        "order": Choice(["amd", "rcm"], when={"solver": "direct"}),
        "batch": Int(16, 512, every=16),
    }
    study = client.create_study("s", space, budget=80, method="random", seed=1, constraints=["batch <= 64"])
    run(study, lambda params, seed: float(params["solver"] == "cg"), 80)
    html = View(client, "s").html()
    assert charts(html) == 2 + 5
    assert study.status().note
    assert "Start, as moved" in text(html)
    assert "6416 to 512" in text(html)
    for words in (study.status().note, "relax[1]not used", "16 to 512, every 16", "log, when solver is cg"):
        assert words in text(html)


def test_the_list_marks_a_study_with_nothing_feasible():
    with Server(None) as server, serve_page(server, ANY_PORT) as url:
        for name, bound in (("tight", -1), ("slack", 99)):
            study = server.client.create_study(name, PLANE, budget=12, seed=1, constraints=[f"load <= {bound}"])
            run(study, lambda params, seed: {"value": params["x"], "load": params["y"] ** 2}, 12)
        shown = text(fetch(url).body)
    assert "tight finished not feasible" in shown
    assert "slack finished 12 of 12" in shown
