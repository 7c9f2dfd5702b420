"""Searches over switches and choices."""

import itertools

import numpy as np
import pytest

from tests.server.optimizers.default.spaces import ON, SWITCH, choice, domain_of, search
from tests.server.optimizers.driver import drive
from zonat_server.optimizers.default import build

pytestmark = pytest.mark.quality
TWELVE = domain_of(*[ON] * 12)
WEIGHTS = np.linspace(1, 2, 12)


def test_it_solves_a_noisy_ring_of_couplings_with_symmetric_outliers():
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], 16)

    def energy(s):
        return signs @ (s * np.roll(s, 1))

    def run(s, _):
        return energy(s) + rng.normal() + 60 * rng.choice([0, -1, 1], p=[0.94, 0.03, 0.03])

    best, _ = search(domain_of(*[SWITCH] * 16), run, 200, workers=4)
    assert energy(best) == -16 + 2 * (signs.prod() < 0)


def test_it_finds_conjunctions_that_the_main_effects_point_away_from():
    def trap(s, _):
        on = (s.reshape(4, 4) > 0).sum(1)
        return np.where(on == 4, 0, on + 1).sum()

    best, tried = search(domain_of(*[SWITCH] * 16), trap, 340)
    assert (best == 1).all()
    assert len(np.unique(tried, axis=0)) > 0.9 * len(tried)  # without noise, repeats are a waste


def test_choices_are_unordered_and_interact():
    tables = np.random.default_rng(1).normal(size=(4, 4, 4))

    def chain(x, _=0):
        x = np.asarray(x, int)
        return tables[np.arange(4), x[..., :-1], x[..., 1:]].sum(-1)

    best, _ = search(domain_of(*[choice(4)] * 5), chain, 160)
    assert chain(best) == chain(list(itertools.product(range(4), repeat=5))).min()


@pytest.mark.parametrize("background", [0.0, 0.3])
def test_the_mean_is_optimized_under_rare_events(background):
    """The first switch lowers the median by 1, and raises the mean by 6.5."""
    rng = np.random.default_rng(2)

    def run(s, _):
        return WEIGHTS[1:] @ s[1:] + (s[0] > 0) * (30 * (rng.random() < 0.25) - 1) + background * rng.normal()

    assert (search(TWELVE, run, 320)[0] == -1).all()


def test_shared_seeds_cancel_noise_that_would_drown_everything():
    best, _ = search(TWELVE, lambda s, seed: WEIGHTS @ s + 50 * np.random.default_rng(seed).normal(), 120)
    assert (best == -1).all()


def test_it_steers_away_from_a_pair_that_crashes():
    best, tried = search(TWELVE, lambda s, _: np.nan if s[10] == s[11] == -1 else WEIGHTS @ s, 160)
    assert best.tolist() == [-1] * 10 + [1, -1]
    assert np.mean((tried[80:, 10:] == -1).all(1)) < 0.15


@pytest.mark.parametrize("rate", [0.03, 0.15])
def test_random_failures_show_no_pattern_and_do_not_move_the_answer(rate):
    rng, optimizer = np.random.default_rng(3), build({}, TWELVE, 120)
    state, _ = drive(optimizer, lambda s, _: np.nan if rng.random() < rate else WEIGHTS @ s, 120)
    assert (optimizer.recommend(state).point == -1).all()
    assert not state.fit.hazard.at(state.runs.points).any()


def test_effects_are_the_terms_of_the_objective():
    optimizer = build({}, TWELVE, 150)
    state, _ = drive(optimizer, lambda s, _: 5 * s[3] - 3 * s[1] * s[7] + 2 * s[0] * s[1] * s[7], 150)
    effects = sorted(optimizer.describe(state).effects, key=lambda effect: -effect.size)
    assert [effect.coordinates for effect in effects[:3]] == [(3,), (1, 7), (0, 1, 7)]
    assert [effect.size for effect in effects[:4]] == pytest.approx([5, 3, 2, 0], abs=0.05)
