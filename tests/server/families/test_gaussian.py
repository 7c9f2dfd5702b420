import numpy as np
import pytest

from zonat_server.families.gaussian import Gaussian, orthogonal_draws

TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
NEEDLE = Gaussian(np.array([0.9, 0.0, -0.5]), TURN * [2.0, 1e-2, 1e-3])


def widths(gaussian):
    return np.linalg.svd(gaussian.factor, compute_uv=False)


def test_whitening_undoes_locating():
    whitened = np.random.default_rng(1).normal(size=(5, 3))
    assert NEEDLE.whiten(NEEDLE.locate(whitened)) == pytest.approx(whitened)


def test_draws_are_at_right_angles_and_have_unit_covariance():
    rng = np.random.default_rng(1)
    batches = np.array([orthogonal_draws(rng, 2, 3) for _ in range(4000)])
    assert (batches[:, 0] * batches[:, 1]).sum(1) == pytest.approx(0, abs=1e-12)
    draws = batches.reshape(-1, 3)
    assert draws.T @ draws / len(draws) == pytest.approx(np.eye(3), abs=0.05)


def test_stretching_scales_the_given_axes_only():
    assert widths(NEEDLE.stretched(np.eye(3)[:, [1]], np.log([5.0]))) == pytest.approx([2, 5e-2, 1e-3])


def test_a_limit_cuts_the_long_axis_and_leaves_the_narrow_ones():
    assert widths(NEEDLE.limited(np.full(3, 0.5))) == pytest.approx([0.5, 1e-2, 1e-3])
    assert np.array_equal(NEEDLE.limited(np.full(3, 3.0)).factor, NEEDLE.factor)


def test_mirrored_draws_stay_in_the_box_and_in_the_valley_and_off_the_bounds():
    whitened = np.random.default_rng(1).normal(size=(500, 3))
    points = NEEDLE.reflected(whitened, np.full(3, -1.0), np.full(3, 1.0))
    assert np.abs(points).max() < 1
    in_valley = np.linalg.norm(NEEDLE.whiten(points), axis=1) <= np.linalg.norm(whitened, axis=1) + 1e-6
    assert in_valley.mean() > 0.8
    inside = np.abs(NEEDLE.locate(whitened)).max(1) < 1
    assert 0 < inside.mean() < 0.7
    assert points[inside] == pytest.approx(NEEDLE.locate(whitened)[inside])
