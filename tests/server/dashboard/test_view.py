import re
import warnings

import numpy as np
import pytest

from tests.server.dashboard.scenes import EVERY_KIND, MARKUP, PLANE, bowl, charts, run, text
from zonat_client import Float, sentences
from zonat_server.dashboard import rationing, view
from zonat_server.dashboard.view import View

pytestmark = pytest.mark.filterwarnings("error:::zonat_server.dashboard")


def shown(client, name="s"):
    return text(View(client, name).html())


def test_a_finished_study_answers_the_four_questions_in_order(client):
    study = client.create_study("s", PLANE | {"idle": Float(0, 1)}, budget=200, seed=1)
    run(study, bowl, 200)
    html, best = View(client, "s").html(), study.best()
    page = text(html)
    assert re.search("best setting.*more budget.*parameters matter.*farm healthy", page)
    assert (
        f"{sentences.number(best.value, best.interval)} confirmed 95% interval {sentences.span(best.interval)}" in page
    )
    assert f"Gain over the start {sentences.number(best.gain, best.gain_interval)}" in page
    assert repr(best.params["x"]) in page
    assert re.search(r"interaction. [xy] [\d.]+ (\(.*?\) )?[xy] [\d.]+", page)
    assert charts(html) == 2 + 3
    assert html.count("The goal along") == 3
    assert str(sentences.forecast(best)) in page
    assert all(address.startswith(("data:", "#")) for address in re.findall(r'(?:src|href)="([^"]*)', html))
    assert "<script" not in html


def test_pure_noise_claims_no_gain(client):
    rng = np.random.default_rng(0)
    run(client.create_study("s", PLANE, budget=100, method="random", seed=1), lambda params, seed: rng.normal(), 100)
    page = shown(client)
    assert re.search("Gain over the start (Not clearly different|Probably better|The same)", page)


def test_an_empty_a_running_and_a_stopped_study(client):
    study = client.create_study("s", PLANE, budget=100, method="random", goal="maximize")
    assert "No answer yet" in shown(client)
    run(study, lambda params, seed: "ImportError: no licence", 8)
    assert re.search("The study stopped .*no licence.*8 refunded", shown(client))

    study = client.create_study("s", PLANE, budget=100, method="random", goal="maximize")
    study.add({"x": 0, "y": 0}, -3.0)
    assert "and 1 imported" in shown(client)
    values = iter(range(100))
    run(study, lambda params, seed: next(values), 40)
    study.release(study.ask(), lost=True)
    study.ask(3, worker="far away")
    page = shown(client)
    assert re.search("model.s estimate.*higher is better.*Running3 on 1 worker.*Reissued1", page)
    assert "far away" in page


def test_a_lapsed_lease_and_a_silent_farm_are_not_called_healthy(client, monkeypatch):
    study = client.create_study("s", PLANE, budget=100, method="random")
    run(study, bowl, 3)
    trials = study.ask()
    assert "healthy? Yes." in shown(client)
    later = view.time.time() + 7200
    monkeypatch.setattr(view.time, "time", lambda: later)
    assert "healthy? No failure in the last 3 trials. No result has come for 2.0 h" in shown(client)
    study.renew(trials, lease=1e-9)
    assert "1 lease ran out" in shown(client)


def test_markup_stays_text_with_every_kind_of_parameter(client):
    name = f"study {MARKUP}"
    study = client.create_study(name, EVERY_KIND, budget=60, method="random", seed=1)
    run(study, lambda params, seed: params["taps"], 30)
    run(study, lambda params, seed: f"error {MARKUP}" if seed % 2 else 1.0, 20, worker=f"worker {MARKUP}")
    html = View(client, name).html()
    assert "<img src=x" not in html
    assert charts(html) == 2 + 5 + 1
    for owner in ("study", "name", "choice", "error", "worker"):
        assert f"{owner} {MARKUP}"[:40] in text(html)


@pytest.mark.parametrize(
    "values",
    [[0.0], [5.0], [1e308, -1e308], [1e-300, 1e300], [5e-324, 1e-323], [1.0, 1.0 + 2**-52], [0.0] * 40 + [1e9]],
)
def test_any_finite_values_can_be_drawn(client, values):
    space = {"x": Float(-1e300, 1e300), "y": Float(1e-300, 1e300, log=True)}
    study = client.create_study("s", space, budget=50, method="random", seed=1)
    with warnings.catch_warnings(action="ignore"):
        run(study, lambda params, seed: values[seed % len(values)], 50)
    html = View(client, "s").html()
    assert charts(html) == 4
    assert not re.search(r"\b(nan|inf)\b", text(html))


def test_work_is_repeated_only_after_a_change_and_a_rest(monkeypatch):
    clock, made = [0.0], []
    monkeypatch.setattr(view.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(view.time, "thread_time", lambda: float(len(made)))  # each turn takes a second
    rationed = rationing.Rationed(lambda basis: made.append(basis) or basis)
    assert [rationed.get("searching", basis) for basis in (1, 1, 2, 3)] == [1, 1, 2, 2]
    clock[0] += rationing.REST
    assert [rationed.get("searching", 3), rationed.get("searching", 4), rationed.get("finished", 5)] == [3, 3, 5]
    assert made == [1, 2, 3, 5]


def test_a_page_that_was_kept_up_to_date_ends_as_a_fresh_one(client):
    study = client.create_study("s", PLANE, budget=60, method="random")
    live = View(client, "s")
    for _ in range(3):
        run(study, bowl, 20)
        html = live.html("home")
    assert html == View(client, "s").html("home")


@pytest.mark.parametrize(
    ("size", "trials"),
    [(100, 300), *(pytest.param(*each, marks=pytest.mark.slow) for each in ((2, 100_000), (10_000, 300)))],
)
def test_a_large_study_stays_under_5_mb(client, size, trials):
    study = client.create_study("s", {"w": Float(-5, 5, size=size)}, budget=trials, method="random")
    run(study, lambda params, seed: params["w"][0] ** 2, trials, batch=10_000)
    html = View(client, "s").html()
    assert len(html.encode()) < 5e6
    assert charts(html) == 2 + min(size, view.DRAWN)
