import dataclasses
import multiprocessing

import numpy as np
import pytest
from gest_api.vocs import VOCS, ContinuousVariable, LessThanConstraint

from zonat_client import Alternative, Best, ConflictError, NoAnswerError
from zonat_server import open_local
from zonat_server.adapters import hosted
from zonat_server.adapters.gest import ZonatGenerator
from zonat_server.service.server import Server

PLANE = {"variables": {"x": [-5, 5], "y": [-5, 5]}, "objectives": {"f": "MAXIMIZE"}}


def hill(point):
    return -((point["x"] - 1) ** 2) - (point["y"] + 2) ** 2 + np.random.default_rng(point.get("s", 0)).normal(0, 0.5)


def drive(generator, fun, batches):
    for size in batches:
        points = generator.suggest(size)
        assert len(points) == size
        generator.ingest([point | {"f": fun(point)} for point in reversed(points)])


def test_recommends_the_optimum_and_not_the_luckiest_point():
    generator = ZonatGenerator(VOCS(**PLANE, constants={"c": 3}), 200, seed_key="s", seed=1)
    drive(generator, hill, [8] * 25)
    best = generator.best()
    assert best.confirmed
    assert best.params == pytest.approx({"x": 1, "y": -2, "c": 3}, abs=0.6)
    assert best.interval[1] < max(trial.value for trial in generator.study.trials())


def test_discrete_whole_and_vector_variables():
    variables = {
        "size": {8, 1, 4, 2},
        "mode": {"fast", "safe"},
        "count": ContinuousVariable(domain=[0, 9], dtype=int, default_value=2),
        "w": ContinuousVariable(domain=[-1, 1], dtype=(float, (2,))),
    }
    generator = ZonatGenerator(VOCS(variables=variables, objectives={"f": "MINIMIZE"}), 100, seed=1)
    drive(generator, lambda p: abs(p["size"] - 4) + 3 * (p["mode"] == "fast") + p["count"] + sum(p["w"]), [5] * 20)
    params = generator.best().params
    assert (params["size"], params["mode"], type(params["count"]), len(params["w"])) == (4, "safe", int, 2)


def test_a_batch_that_reaches_past_the_search_is_still_whole():
    generator = ZonatGenerator(VOCS(**PLANE), 40, seed_key="s", method="random", seed=1)
    drive(generator, hill, [37, 3])
    status = generator.study.status()
    assert status.evaluations + status.imported == 40
    assert generator.best().confirmed


def test_earlier_results_failures_and_repeats():
    generator = ZonatGenerator(VOCS(**PLANE), 40, method="random")
    generator.ingest([{"x": 1, "y": 1, "f": 2.0}, {"x": 99, "y": 1, "f": 2.0}])
    results = [point | {"f": value} for point, value in zip(generator.suggest(3), [1.0, np.nan, None], strict=True)]
    with pytest.raises(ValueError, match="no point with the _id 77"):
        generator.ingest([*results, {"_id": 77, "f": 1.0}])
    assert generator.study.status().evaluations == 0
    generator.ingest(results)
    generator.ingest(results)
    status = generator.study.status()
    assert (status.imported, status.succeeded, status.failed) == (1, 1, 2)


def test_a_broken_simulator_stops_the_run():
    with pytest.raises(NoAnswerError, match="first 32 trials all failed"):
        drive(ZonatGenerator(VOCS(**PLANE), 40, method="random"), lambda point: np.nan, [4] * 10)


def test_a_misspelt_objective_stops_it_soon():
    generator = ZonatGenerator(VOCS(**PLANE), 40, method="random")
    generator.ingest([point | {"F": 1.0} for point in generator.suggest(8)])
    with pytest.raises(NoAnswerError, match=r"first 8 trials all failed.*had no 'f'"):
        generator.suggest(1)


def test_on_a_server_and_finalize_hands_back_what_was_not_run(tmp_path):
    with Server(tmp_path / "z.db") as server:
        generator = ZonatGenerator(VOCS(**PLANE), 40, method="random", name="hill", server=server.address)
        drive(generator, hill, [4])
        generator.suggest(3)
        generator.finalize()
    with open_local(tmp_path / "z.db") as client:
        assert [trial.state for trial in client.study("hill").trials()] == ["succeeded"] * 4 + ["waiting"] * 3


def test_a_host_may_run_it_in_a_forked_process(tmp_path):
    generator = ZonatGenerator(VOCS(**PLANE), 20, method="random", db=tmp_path / "z.db")
    assert not list(tmp_path.iterdir())  # SQLite's connections must not cross a fork
    worker = multiprocessing.get_context("fork").Process(target=drive, args=(generator, hill, [2] * 10))
    worker.start()
    worker.join()
    assert generator.best().confirmed


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"objectives": dict.fromkeys("fghij", "MINIMIZE")}, "1 to 4 objectives, not 5"),
        ({"objectives": {"f": "EXPLORE"}}, "f: zonat takes objectives to MINIMIZE or MAXIMIZE"),
        (
            {"constraints": {"c": LessThanConstraint(value=0, dtype=(float, (2,)))}},
            "c: a constraint must be one number",
        ),
        ({"variables": {"t": "CONTEXTUAL"}}, "t: zonat tunes continuous and discrete"),
    ],
)
def test_an_unsuitable_problem_is_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        ZonatGenerator(VOCS(**PLANE | change), 10)


def test_a_stored_study_is_resumed_only_when_asked(tmp_path):
    def generator(**more):
        return ZonatGenerator(VOCS(**PLANE), 20, method="random", db=tmp_path / "z.db", **more)

    drive(generator(), lambda point: 1.0, [4])
    with pytest.raises(ConflictError, match="resume=True"):
        generator().suggest(1)
    with pytest.raises(ConflictError, match="resume=True"):
        generator().ingest([{"x": 1, "y": 1, "f": 2.0}])
    drive(again := generator(resume=True), lambda point: 1.0, [4])
    assert again.study.status().evaluations == 8


def test_constraints_and_observables():
    constraints = {"peak load": ["LESS_THAN", 0], "c": ["GREATER_THAN", -9], "y": ["BOUNDS", -1, 4]}
    generator = ZonatGenerator(VOCS(**PLANE, constraints=constraints, observables={"o", "log"}), 60, seed=1)
    for _ in range(12):
        points = generator.suggest(5)
        assert min(point["y"] for point in points) >= -1
        more = {"o": np.float32(7), "log": "fine", "unlisted": 1}
        generator.ingest([p | {"f": hill(p), "peak load": p["x"], "c": p["y"]} | more for p in points])
    best = generator.best()
    assert best.feasible
    assert best.params["x"] < 0
    assert best.outputs.keys() == {"f", "peak load", "c", "y", "o"}


def test_without_constraints_the_objective_is_the_studys_value():
    generator = ZonatGenerator(VOCS(**PLANE, observables={"value"}), 12, method="random")
    for _ in range(12):
        generator.ingest([point | {"f": 1.0, "value": 2.0} for point in generator.suggest(1)])
    assert generator.study.goal == "maximize"
    assert {name: each.value for name, each in generator.best().outputs.items()} == {"f": 1, "value": 2}


def test_several_objectives_of_which_one_is_a_variable():
    vocs = VOCS(variables={"x": [0, 1]}, objectives={"x": "MINIMIZE", "f": "MAXIMIZE"}, constants={"c": 3})
    generator = ZonatGenerator(vocs, 60, seed=1)
    generator.ingest([point | {"f": None} for point in generator.suggest(1)])
    drive(generator, lambda point: 1 - (1 - point["x"]) ** 2, [1] * 3 + [7] * 8)
    front = generator.front()
    assert "'f' was None" in next(generator.study.trials()).message
    assert len(front) == generator.best().front_size > 2
    for best in front:
        x = best.params["x"]
        assert (best.params, best.outputs.keys()) == ({"x": x, "c": 3}, {"x", "f"})
        assert [goal.value for goal in best.goals] == pytest.approx([x, 1 - (1 - x) ** 2], abs=0.05)


def test_ranges_and_alternatives_are_in_the_hosts_terms():
    generator = ZonatGenerator(VOCS(variables={"seed": {10, 20, 40}}, objectives={"f": "MINIMIZE"}), 10)
    theirs = Best({"seed_": 1}, 0, None, 1, ranges={"seed_": (1, 2)}, held_back=("seed_",))
    theirs = dataclasses.replace(theirs, alternatives=(Alternative({"seed_": 0}, 0, None),))
    generator.study.best = lambda: theirs
    best = generator.best()
    assert (best.params, best.alternatives[0].params) == ({"seed": 20}, {"seed": 10})
    assert (best.ranges, best.held_back) == ({"seed": (20, 40)}, ("seed",))


def test_a_pause_holds_the_host_up_and_spends_nothing(monkeypatch):
    generator = ZonatGenerator(VOCS(**PLANE), 20, method="random")
    generator.study.pause()
    monkeypatch.setattr(hosted.time, "sleep", lambda _: generator.study.resume())
    drive(generator, hill, [2])
    status = generator.study.status()
    assert (status.state, status.succeeded, status.imported, status.budget) == ("searching", 2, 0, 20)


def test_a_host_that_cannot_wait_gets_new_points_while_a_slow_run_is_out():
    generator = ZonatGenerator(VOCS(**PLANE), 100, seed=1)
    generator.suggest(1)
    drive(generator, lambda point: 0.0, [1] * 40)
    status = generator.study.status()
    assert (status.succeeded, status.imported, status.running) == (40, 0, 1)
