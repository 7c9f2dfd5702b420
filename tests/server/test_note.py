"""What the server says of its answer reaches every place that shows the answer."""

import dataclasses

import pytest
import scipy.optimize

from tests.server.cli.running import printed, zonat
from tests.server.dashboard.scenes import MARKUP, PLANE, bowl, run, text
from zonat_client import Trial, connect
from zonat_client.records import Role
from zonat_server import minimize, open_local
from zonat_server.adapters.hosted import Point
from zonat_server.adapters.scipy import zonat_method
from zonat_server.dashboard.history import History
from zonat_server.dashboard.view import View
from zonat_server.service.server import Server
from zonat_server.study.studies import Studies

NOTE = f"It fails often. {MARKUP}"


@pytest.fixture(autouse=True)
def failing_answer(monkeypatch):
    best, fields = Studies.best, {"gain": 2.0, "gain_interval": (1.0, 3.0), "fails_more": True, "note": NOTE}
    monkeypatch.setattr(Studies, "best", lambda *given: dataclasses.replace(best(*given), start_value=9.0, **fields))


@pytest.fixture
def database(tmp_path):
    with open_local(tmp_path / "z.db") as client:
        run(client.create_study("s", PLANE, budget=60, method="random", seed=1), bowl, 60)
    return tmp_path / "z.db"


def test_a_remote_client_gets_it_and_claims_no_gain(database):
    with Server(database, "127.0.0.1:0") as server, connect(server.address) as client:
        best = client.study("s").best()
    assert (best.note, best.fails_more, best.improved) == (NOTE, True, False)


def test_the_command_line_prints_it_first(database):
    assert zonat("best", "s", "--db", str(database)).stdout.startswith(f"{NOTE}\n\nRecommended")
    (best,) = printed("best", "s", "--db", str(database), "--json")
    assert (best["note"], best["fails_more"], best["improved"]) == (NOTE, True, False)


def test_the_page_shows_it_first_as_text(database):
    with open_local(database) as client:
        html = View(client, "s").html()
    assert "<img src=x" not in html
    assert f"how sure are we? {NOTE} Mean value" in text(html)
    assert "Gain over the start Fails more often than the start" in text(html)


def test_scipys_message_starts_with_it():
    def stop(x):
        raise StopIteration

    whole = minimize(sum, [1.0], budget=20, method="random")
    stopped = scipy.optimize.minimize(sum, [1.0], method=zonat_method, callback=stop, options={"method": "random"})
    assert (whole.message, whole.fails_more) == (f"{NOTE} The budget is spent.", True)
    assert stopped.message == f"{NOTE} `callback` raised `StopIteration`."


def test_a_run_off_is_no_part_of_the_search(database, monkeypatch):
    listed = Studies.list_trials

    def with_a_run_off(*given):
        return [dataclasses.replace(t, role=Role.RUNOFF) if t.id > 40 else t for t in listed(*given)]

    monkeypatch.setattr(Studies, "list_trials", with_a_run_off)
    with open_local(database) as client:
        history = History(study := client.study("s"))
        history.update(study.status())
        assert "recommendation run-off" in text(View(client, "s").html())
    assert history.results().searched.ids.max() == history.points()[0].max() == 40
    assert Point({}, 1, Trial(1, {}, 1, 1, "run-off")).confirms
