from pathlib import Path

import numpy as np
import pytest
from ray import tune
from ray.tune.search import Repeater, Searcher

from zonat_client import InvalidInputError
from zonat_client.farm.cluster import local_ray
from zonat_server.adapters.tune import ZonatSearch


def opened(space, samples=40, mode="min", **settings):
    searcher = ZonatSearch(**{"method": "random", "seed": 1} | settings)
    assert searcher.set_search_properties("loss", mode, space, num_samples=samples)
    return searcher


def drive(searcher, fun, names):
    configs = []
    for name in map(str, names):
        configs.append(searcher.suggest(name))
        searcher.on_trial_complete(name, {"loss": fun(configs[-1])})
    return configs


@pytest.fixture(scope="module")
def own_ray():
    with local_ray(num_cpus=1):
        yield


def fit(folder, searcher, trainable, space):
    settings = tune.TuneConfig(
        search_alg=searcher, num_samples=12, metric="loss", mode="min", reuse_actors=True, max_concurrent_trials=1
    )
    storage = tune.RunConfig(name="run", storage_path=str(folder), verbose=0)
    tune.Tuner(trainable, param_space=space, tune_config=settings, run_config=storage).fit()


def test_the_answer_holds_the_users_objects(tmp_path, own_ray):
    space = {"pick": tune.choice([max, min]), "data": {"rows": np.array([1, 2]), "files": [Path("a"), "b"]}}
    searcher, restored = ZonatSearch(seed=1, start={"pick": max}), ZonatSearch()
    fit(tmp_path, searcher, lambda config: {"loss": float(config["pick"](config["data"]["rows"]))}, space)
    restored.restore_from_dir(str(tmp_path / "run"))
    for params in (searcher.best().params, restored.best().params):
        assert params["pick"] is min
        assert (params["data"]["rows"].tolist(), params["data"]["files"]) == ([1, 2], [Path("a"), "b"])


@pytest.mark.parametrize(
    ("value", "cause"),
    [([tune.sample_from(len)], "y/0: .* not sample_from"), (tune.choice([1, tune.sample_from(len)]), "y: .* fixed")],
)
def test_a_tuner_cannot_hide_sample_from(tmp_path, own_ray, value, cause):
    with pytest.raises(InvalidInputError, match=cause):
        fit(tmp_path, ZonatSearch(), lambda config: {"loss": 0}, {"x": tune.uniform(0, 1), "y": value})


def test_a_tuner_finds_the_optimum_of_a_noisy_function(tmp_path, own_ray):
    def trainable(config):
        if config["seed"] % 11 == 0:
            return {"something else": 0}
        noise = np.random.default_rng(config["seed"]).normal(0, 0.3)
        score = config["offset"] - (config["model"]["x"] - 1) ** 2 + noise
        return {"score": score, "memory": {"peak": np.int64(3)}, "log": "fine", "curve": [1, 2]}

    searcher = ZonatSearch(seed=1, seed_key="seed")
    tuner = tune.Tuner(
        trainable,
        param_space={"model": {"x": tune.uniform(-5, 5)}, "offset": 10},
        tune_config=tune.TuneConfig(
            search_alg=searcher, num_samples=60, metric="score", mode="max", reuse_actors=True, max_concurrent_trials=1
        ),
        run_config=tune.RunConfig(name="noisy", storage_path=str(tmp_path), verbose=0),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TUNE_DISABLE_STRICT_METRIC_CHECKING", "1")
        results = tuner.fit()
    best = searcher.best()
    assert (best.confirmed, best.evaluations, len(results)) == (True, 60, 60)
    assert best.params == {"model": {"x": pytest.approx(1, abs=0.7)}, "offset": 10}
    assert best.outputs.keys() == {"score", "memory/peak"}
    assert best.value < results.get_best_result().metrics["score"]
    assert all((trial.seed % 11 == 0) == ("reported no 'score'" in trial.message) for trial in searcher.study.trials())

    restored = ZonatSearch()
    restored.restore_from_dir(str(tmp_path / "noisy"))
    assert restored.best() == best


def test_each_domain_gives_the_values_that_tune_would():
    space = {
        "int": tune.randint(0, 3),
        "log_int": tune.lograndint(1, 4),
        "fives": tune.qrandint(3, 15, 5),
        "quarters": tune.quniform(0.25, 1, 0.25),
        "log_grid": tune.qloguniform(1, 4, 1),
        "nested": [{"value": tune.choice([None, (1, 2), "a"])}],
        "log": tune.loguniform(1e-6, 1e-2),
        "normal": tune.randn(100, 2),
    }
    configs = drive(opened(space, 200), lambda config: 0.0, range(200))
    for name in ("int", "log_int", "fives", "quarters", "log_grid"):
        assert {config[name] for config in configs} == {space[name].sample(random_state=n) for n in range(200)}
    assert {config["nested"][0]["value"] for config in configs} == {None, (1, 2), "a"}
    assert 1e-5 < np.median([config["log"] for config in configs]) < 1e-3
    assert 98 < np.median([config["normal"] for config in configs]) < 102


def test_it_waits_for_results_and_ends_with_its_budget():
    searcher = opened({"x": tune.uniform(0, 1)}, samples=-1, budget=12)
    out = [name for name in map(str, range(20)) if searcher.suggest(name) is not None]
    assert len(out) < 12
    searcher.on_trial_complete(out[0], error=True)
    searcher.on_trial_complete(out[1])  # removed unrun, so its point is given out again
    for name in out[2:]:
        searcher.on_trial_complete(name, {"loss": 1.0})
    drive(searcher, lambda config: 1.0, range(100, 113 - len(out)))
    assert searcher.suggest("one more") == Searcher.FINISHED
    assert (searcher.study.status().failed, searcher.best().confirmed) == (1, True)


@pytest.mark.parametrize("stored", [False, True])
def test_a_restored_searcher_finishes_the_budget(tmp_path, stored):
    searcher = opened({"x": tune.uniform(0, 1)}, db=tmp_path / "z.db" if stored else None)
    drive(searcher, lambda config: config["x"], range(15))
    unfinished = searcher.suggest("unfinished")
    searcher.save(tmp_path / "saved")

    restored = ZonatSearch()
    restored.restore(tmp_path / "saved")
    restored.on_trial_complete("unfinished", {"loss": unfinished["x"]})
    drive(restored, lambda config: config["x"], range(16, 40))
    assert restored.suggest("one more") == Searcher.FINISHED
    assert restored.best().confirmed
    assert len(list(restored.study.trials())) == 40


@pytest.mark.parametrize(
    ("space", "more", "cause"),
    [
        ({"x": tune.grid_search([1, 2])}, {}, "x: zonat takes tune.choice"),
        ({"x": tune.sample_from(len)}, {}, "x: zonat tunes ranges and choices"),
        ({"x": tune.choice([0, tune.uniform(0, 1)])}, {}, "x: zonat tunes a choice among fixed values"),
        ({"x": tune.choice([{"a": [tune.choice([1, 2])]}, 0])}, {}, "x: zonat tunes a choice among fixed values"),
        ({"x": tune.uniform(0, 1)}, {"samples": -1}, "set num_samples"),
        ({"x": tune.uniform(0, 1)}, {"mode": None}, "one metric and its mode"),
        ({"x": tune.uniform(0, 1)}, {"start": {"y": 1}}, "start: 'y'"),
        ({"x": tune.choice([None, 1])}, {"constraints": ["x <= 1"]}, "x: its choices are not numbers"),
    ],
)
def test_an_unsuitable_search_is_refused(space, more, cause):
    with pytest.raises(InvalidInputError, match=cause):
        opened(space, **more)


def test_constraints_name_metrics_and_parameters_by_their_own_values():
    space = {"batch": tune.qrandint(16, 512, 16), "net": {"rate": tune.qloguniform(0.5, 8, 0.5)}}
    searcher = opened(space, method="auto", constraints=["batch * `net/rate` <= 400", "time_total_s <= 100"])
    for name in map(str, range(40)):
        config = searcher.suggest(name)
        batch, rate = config["batch"], config["net"]["rate"]
        assert (type(batch), batch % 16, rate % 0.5, batch * rate <= 400) == (int, 0, 0, True)
        searcher.on_trial_complete(name, {"loss": -batch, "time_total_s": batch, "pid": 7})
    best = searcher.best()
    assert best.params["batch"] <= 100
    assert best.outputs.keys() == {"loss", "time_total_s"}


def test_a_repeater_is_refused():
    with pytest.raises(InvalidInputError, match="without Repeater"):
        Repeater(ZonatSearch(), 3).set_search_properties("loss", "min", {"x": tune.uniform(0, 1)}, num_samples=30)
