import numpy as np
import pytest
from scipy.optimize import approx_fprime

from zonat_server.optimizers.default.models.basis import Basis, Group

SIZE = 6
NO_PAIRS = (np.empty(0, np.intp),) * 2


def make_basis(rng, full):
    normals = rng.normal(size=(SIZE, SIZE))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    span = np.eye(SIZE) if full else np.linalg.qr(rng.normal(size=(SIZE, 2)))[0].T
    return Basis(normals, span, rng.normal(size=(60 * full, SIZE)))


@pytest.mark.parametrize("full", [True, False])
def test_the_surface_is_the_features_times_the_coefficients_and_has_their_slope(full):
    rng = np.random.default_rng(0)
    basis, point = make_basis(rng, full), rng.normal(size=SIZE)
    coefficients = rng.normal(size=1 + len(basis.groups))

    def direct(x):
        return basis.features(x[None], *NO_PAIRS)[0][0] @ coefficients

    value, gradient, _ = basis.surface(coefficients).at(point)
    assert value == pytest.approx(direct(point))
    assert gradient == pytest.approx(approx_fprime(point, direct, 1e-6), abs=1e-3)


def test_the_hessian_is_that_of_the_smoothed_surface():
    rng = np.random.default_rng(0)
    basis, point = make_basis(rng, True), 0.3 * rng.normal(size=SIZE)
    coefficients, draws = rng.normal(size=1 + len(basis.groups)), rng.normal(size=(100_000, SIZE))
    values = basis.features(point + np.r_[draws, -draws], *NO_PAIRS)[0] @ coefficients
    even = values.reshape(2, -1).mean(0) - values.mean()
    stein = (draws.T * even) @ draws / len(draws)
    hessian = basis.surface(coefficients).at(point)[2]
    assert np.linalg.norm(hessian - stein) < 0.08 * np.linalg.norm(stein)


def test_kernels_leave_the_natural_gradient_to_the_statistics():
    rng = np.random.default_rng(0)
    basis = make_basis(rng, True)
    features = basis.features(rng.normal(size=(20_000, SIZE)), *NO_PAIRS)[0]
    quadratic, kernels = features[:, : basis.columns[Group.PRODUCTS].stop], features[:, basis.columns[Group.KERNEL]]
    left = quadratic @ np.linalg.lstsq(quadratic, kernels)[0]
    taken_out = features[:, : basis.width] @ basis.overlap.T
    assert left.var(0).sum() < 0.02 * taken_out.var(0).sum()
