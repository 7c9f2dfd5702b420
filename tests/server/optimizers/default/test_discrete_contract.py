"""What a study relies on, for each method on each kind of space."""

import numpy as np
import pytest

from tests.server.optimizers.default.spaces import SWITCH, choice, domain_of, integer, real, values_of
from tests.server.optimizers.driver import drive
from zonat_server.optimizers.base import OUTSIDE, Progress, Results, UnsuitableError
from zonat_server.optimizers.checkpoint import dump_state
from zonat_server.optimizers.registry import build as build_by_name

pytestmark = pytest.mark.filterwarnings("error")

SWITCHES = domain_of(*[SWITCH] * 10)
CASES = {
    "switches": (SWITCHES, {}),
    "choices": (domain_of(choice(4), choice(7), choice(2), choice(3), SWITCH, integer(3, 4)), {}),
    "small": (domain_of(choice(3), SWITCH, integer(1, 4, log=True)), {}),
    "mixed": (domain_of(real(0, 1), integer(1, 999, log=True), integer(0, np.inf, start=2, step=1), choice(3)), {}),
    "ridge": (SWITCHES, {"estimator": "ridge"}),
    "plain": (domain_of(choice(4), SWITCH, SWITCH), {"estimator": "least-squares", "update": "plain"}),
}
each_case = pytest.mark.parametrize(("domain", "options"), CASES.values(), ids=CASES)


def build(options, domain, budget):
    return build_by_name("auto", options, domain, budget)


def noisy(point, seed):
    rng = np.random.default_rng([seed, *np.abs(point * 1e3).astype(int)])
    return np.nan if rng.random() < 0.1 else float(np.sum((point - 0.7) ** 2) + 0.3 * rng.normal())


def imported(points, values):
    count = len(values)
    nothing = np.zeros(count, np.int64)
    return Results(points, values, nothing, nothing + OUTSIDE, ("imported",) * count, (np.empty(0),) * count)


def random_points(domain, count, rng):
    return domain.snap(rng.uniform(domain.lower - 0.4, np.minimum(domain.upper, 9) + 0.4, (count, domain.size)))


@each_case
def test_a_checkpoint_changes_nothing_with_late_and_failed_results(domain, options):
    logs = [drive(build(options, domain, 50), noisy, 50, workers=5, reload=reload)[1] for reload in (False, True)]
    points = [np.array([row[0] for row in log]) for log in logs]
    assert np.array_equal(*points)
    assert np.array_equal(points[0], domain.snap(points[0]))


@each_case
def test_update_leaves_its_input_alone_and_a_larger_budget_goes_on(domain, options):
    state, _ = drive(build(options, domain, 30), noisy, 30)
    before, optimizer = dump_state(state), build(options, domain, 300)
    rng = np.random.default_rng(0)
    batch = optimizer.propose(state, rng, Progress(30, 0, lambda: np.empty((0, domain.size))))
    values = np.array([noisy(point, 1) for point in batch.points])
    results = Results(batch.points, values, batch.seeds, batch.groups, batch.roles, tuple(batch.memos))
    for array in batch.points, values, batch.seeds:
        array.flags.writeable = False
    summary = optimizer.describe(optimizer.update(state, results, rng))
    assert dump_state(state) == before
    assert summary.mean.shape == summary.spread.shape == (domain.size,)


@each_case
@pytest.mark.parametrize(
    "choices",
    [[0.0], [np.nan], [1.7e308, -1.7e308, 1.0], [5e-324, 0.0, np.nan], [1.0] * 6 + [1e30, 1 + 1e-15]],
    ids=["constant", "failed", "huge", "tiny", "spiky"],
)
def test_no_values_break_it(domain, options, choices):
    optimizer, rng = build(options, domain, 25), np.random.default_rng(1)
    state, _ = drive(optimizer, lambda *_: rng.choice(choices), 25)
    state = optimizer.update(state, imported(domain.start[None], np.array(choices[:1])), rng)
    point = optimizer.recommend(state).point
    assert np.array_equal(point, domain.snap(point))
    assert np.isfinite(optimizer.describe(state).spread).all()


@pytest.mark.parametrize("case", ["switches", "choices", "small", "mixed"])
def test_imported_results_alone_give_a_good_answer(case):
    domain, rng = CASES[case][0], np.random.default_rng(2)
    points = random_points(domain, 200, rng)
    values = np.sum((points - 0.7) ** 2, 1)
    optimizer = build({}, domain, 100)
    answer = optimizer.recommend(optimizer.update(optimizer.start(), imported(points, values), rng))
    assert np.sum((answer.point - 0.7) ** 2) <= values.min() + 1e-9
    assert answer.value == pytest.approx(np.sum((answer.point - 0.7) ** 2), abs=0.1)


@pytest.mark.parametrize("case", ["switches", "mixed"])
def test_the_state_stops_growing(case):
    domain, rng = domain_of(*[SWITCH] * 24) if case == "switches" else CASES[case][0], np.random.default_rng(3)
    optimizer, sizes = build({}, domain, 10**5), []
    state, optimizer.family.capacity = optimizer.start(), 400  # a fit to thousands of rows is too slow for this suite
    for count in 500, 100, 500, 100:
        points = random_points(domain, count, rng)
        state = optimizer.update(state, imported(points, points.sum(1) + rng.normal(size=count)), rng)
        sizes.append(len(dump_state(state)))
    assert len(state.runs) == 400
    assert sizes[3] < 1.2 * sizes[1]


@pytest.mark.parametrize("case", ["switches", "mixed"])
def test_the_objectives_units_do_not_matter(case):
    domain = CASES[case][0]
    logs = [drive(build({}, domain, 30), lambda *run, k=k: k * noisy(*run), 30)[1] for k in (1, 2.0**-200, 2.0**200)]
    tried = [[values_of(domain, row[0]) for row in log] for log in logs]
    assert np.array_equal(tried[0], tried[1])
    assert np.array_equal(tried[0], tried[2])


@pytest.mark.parametrize(
    ("domain", "options", "message"),
    [
        (CASES["mixed"][0], {"estimator": "lasso"}, "all switches and choices.*'bayesian'"),
        (SWITCHES, {"rate": 0.1}, "no option 'rate'"),
        (SWITCHES, {"estimator": "ridge", "family": "full"}, "'independent', 'pairwise'"),
        (domain_of(*[SWITCH] * 99), {"estimator": "ridge", "family": "third-order"}, "161799 statistics"),
        (domain_of(*[SWITCH] * 2001), {}, "limit of 4000"),
        (domain_of(choice(999), choice(999), real(0, 1)), {}, "limit of 1500"),
    ],
)
def test_refusals_say_what_would_work(domain, options, message):
    with pytest.raises(UnsuitableError, match=message):
        build_by_name("auto", options, domain, 100)
