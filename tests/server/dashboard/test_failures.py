import re

import numpy as np
import pytest

from tests.server.dashboard.scenes import PLANE, bowl, run, text
from tests.server.dashboard.test_listener import ANY_PORT, fetch
from zonat_server.dashboard import serve_page, view
from zonat_server.dashboard.columns import Column
from zonat_server.dashboard.failures import whereabouts
from zonat_server.dashboard.view import View
from zonat_server.service.server import Server

COLUMNS = [Column("a", 0.0), Column("b", 0.0), Column("c", 0.0), Column("solver", "cg", choices=("cg", "lu", "qr"))]
RED = re.compile(r'class="[^"]*\b(bad|alarm|stopped|c4)\b')


def sample(rng, count=400):
    return np.column_stack([rng.random((count, 3)), rng.integers(3, size=count)])


@pytest.mark.parametrize(
    ("fails", "boxes"),
    [
        (lambda a, b, solver: (a > 0.7) & (b < 0.4), [{("a", "≥", 0.7), ("b", "≤", 0.4)}]),
        (lambda a, b, solver: (solver == 1) & (b > 0.5), [{("solver", "is", "lu"), ("b", "≥", 0.5)}]),
        (lambda a, b, solver: (a < 0.1) | (a > 0.8), [{("a", "≥", 0.8)}, {("a", "≤", 0.1)}]),
    ],
)
def test_the_region_in_which_runs_fail_is_found(fails, boxes):
    points = sample(np.random.default_rng(0), 3000)
    found = whereabouts(COLUMNS, points, failed := fails(*points.T[[0, 1, 3]]))
    rounded = [{(c.name, how, at if c.choices else round(at, 1)) for c, how, at in box.sides} for box in found.boxes]
    assert rounded == boxes
    assert sum(box.failed for box in found.boxes) + found.elsewhere.failed == failed.sum()
    assert sum(box.runs for box in found.boxes) + found.elsewhere.runs == 3000


def test_failures_at_random_are_given_no_region():
    rng = np.random.default_rng(0)
    found = [whereabouts(COLUMNS, sample(rng), rng.random(400) < rate).boxes for rate in (0.02, 0.1, 0.5) * 100]
    assert sum(map(bool, found)) <= 9


def test_the_page_says_where_each_cause_strikes(client):
    def simulate(params, seed):
        if params["x"] > 3 or params["y"] < -4:
            return f"the command exited with code {3 if params['x'] > 3 else 4}: at {params['x']}"
        return bowl(params, seed)

    run(client.create_study("s", PLANE, budget=300, method="random", seed=1), simulate, 300)
    page = text(View(client, "s").html())
    assert re.search(r"code 3: at \S+ \d+ of them where x ≥ 3\.", page)
    assert re.search(r"code 4: at \S+ \d+ of them where y ≤ -4\.", page)
    assert re.search(r"Where x ≥ 3\.\d+, (\d+) of \1 runs failed", page)


def test_a_stopped_study_shows_its_failures_and_a_mended_one_is_not_red():
    with Server(None) as server, serve_page(server, ANY_PORT, study="s") as url:
        study = server.client.create_study("s", PLANE, budget=100, method="random")
        run(study, lambda params, seed: "ImportError: no licence", 8)
        assert re.search("The study stopped .*Failed8 refunded.* 8 \u00d7 error ImportError", text(fetch(url).body))
        assert "stopped 0 of 100 0 all" in text(fetch(url, "/?show=all").body)
        study.restart()
        for _ in range(2):
            page = fetch(url).body.partition("<main")[2]
            assert not RED.search(page)
            assert "8 \u00d7 error, not lately ImportError" in text(page)
            run(study, bowl, 3)


def test_a_fault_that_was_mended_in_the_night_is_no_longer_red(client):
    study = client.create_study("s", PLANE, budget=200, method="random")
    run(study, bowl, 10)
    run(study, lambda params, seed: "the disk is full", 40)
    run(study, bowl, 1)
    assert "40 of the last 51 trials failed" in text(View(client, "s").html())
    run(study, bowl, 9)
    html = View(client, "s").html()
    assert "Yes. No failure in the last 10 trials" in text(html)
    assert 'class="bad"' not in html


def test_an_idle_a_paused_and_a_hurried_study_say_so(client, monkeypatch):
    def top():
        return text(View(client, "s").html().partition("</header>")[0])

    study, now = client.create_study("s", PLANE, budget=100, method="random"), view.time.time()
    run(study, bowl, 3)
    assert "Nobody" not in top()
    study.set_deadline(now + 86_400)
    assert "Due by" in top()
    monkeypatch.setattr(view.time, "time", lambda: now + 7200)
    assert "Nobody is working on it. No trial for 2.0 h" in top()
    study.pause()
    assert re.search("The study is paused.* until zonat resume", top())
