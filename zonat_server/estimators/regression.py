"""Estimators of the natural gradient in any exponential family (Malagò and Matteucci, sections 3 and 4).

Each takes the sufficient statistics of N points (N by m), their N finite values and a penalty, and returns one
coefficient a statistic. A penalty of None is chosen from the data; estimators that have none ignore it.
Covariances are empirical, so a constant added to the values or to a statistic changes nothing.
"""

import warnings
from collections.abc import Callable
from functools import wraps

import numpy as np
from scipy import linalg

from zonat_server.arrays import Array

Estimator = Callable[[Array, Array, float | None], Array]

ROUNDING = 1e-12
RELATIVE_PENALTIES = np.logspace(-6, 4, 41)  # tried as multiples of the Gram matrix's mean eigenvalue


def is_flat(values: Array) -> bool:
    """Whether there are no differences, or only ones whose squares would vanish."""
    return len(values) < 2 or bool(np.ptp(values) < 1e-150)


def _centred(estimator: Estimator) -> Callable[..., Array]:
    """Centres both sides. A statistic that does not vary gets the coefficient 0, as do all if the values do not."""

    @wraps(estimator)
    def estimate(statistics: Array, values: Array, penalty: float | None = None) -> Array:
        coefficients = np.zeros(statistics.shape[1])
        if not is_flat(values) and (varies := np.ptp(statistics, axis=0) > ROUNDING).any():
            design = statistics[:, varies]
            coefficients[varies] = estimator(design - design.mean(axis=0), values - values.mean(), penalty)
        return coefficients

    return estimate


@_centred
def vanilla(statistics: Array, values: Array, penalty: float | None) -> Array:
    """Cov(f, T): the ordinary gradient in the natural parameters."""
    return values @ statistics / len(values)


@_centred
def orthogonal(statistics: Array, values: Array, penalty: float | None) -> Array:
    """Cov(f, T_i) / Cov(T_i, T_i): least squares, were the statistics uncorrelated."""
    return values @ statistics / (statistics**2).sum(axis=0)


@_centred
def least_squares(statistics: Array, values: Array, penalty: float | None) -> Array:
    """Cov(T, T)^-1 Cov(f, T) (Theorem 1), in the dual form when statistics outnumber points."""
    if statistics.shape[1] > len(values):
        return dual(statistics, values)
    return linalg.lstsq(statistics, values, cond=1e-7, lapack_driver="gelsy")[0]


@_centred
def dual(statistics: Array, values: Array, penalty: float | None) -> Array:
    """A' (A A')^-1 f. A pseudo-inverse, because centring always costs A A' one rank."""
    eigenvalues, basis = _spectrum(statistics @ statistics.T)
    return statistics.T @ (basis @ (values @ basis / eigenvalues))


@_centred
def ridge(statistics: Array, values: Array, penalty: float | None) -> Array:
    """(Cov(T, T) + penalty I)^-1 Cov(f, T), solved on the smaller side. The penalty is chosen by evidence."""
    count, size = statistics.shape
    if size > count:
        eigenvalues, basis = _spectrum(statistics @ statistics.T)
    else:
        eigenvalues, axes = _spectrum(statistics.T @ statistics)
        basis = statistics @ axes / np.sqrt(eigenvalues)
    return statistics.T @ _dual_weights(eigenvalues, basis, values, penalty)[0]


@_centred
def shrinkage(statistics: Array, values: Array, penalty: float | None) -> Array:
    """((1 - penalty) Cov(T, T) + penalty diag Cov(T, T))^-1 Cov(f, T): ridge on standardized statistics, rescaled."""
    deviations = statistics.std(axis=0)
    standard = statistics / deviations
    intensity = shrinkage_intensity(standard) if penalty is None else penalty
    if intensity >= 1:
        return orthogonal(statistics, values)
    return ridge(standard, values, intensity / (1 - intensity)) / (1 - intensity) / deviations


def shrinkage_intensity(standard: Array) -> float:
    """Schäfer and Strimmer's sum of Var(r_ij) over sum of r_ij^2, i != j, for columns of mean 0 and variance 1."""
    count, size = standard.shape
    gram = standard @ standard.T if size > count else standard.T @ standard
    squares = standard**2
    correlations = (gram**2).sum() / count**2 - size
    products = ((squares.sum(axis=1) ** 2).sum() - (squares**2).sum()) / count
    if correlations <= ROUNDING * size:
        return 1.0
    return float(np.clip((products - correlations) / (count - 1) / correlations, 0, 1))


@_centred
def lasso(statistics: Array, values: Array, penalty: float | None) -> Array:
    """argmin |T c - f|^2 + penalty |c|_1, by LARS. The penalty is the knot of the path with the least AICc."""
    from sklearn.linear_model import lars_path

    (count, size), scale = statistics.shape, values.std()  # LARS has absolute tolerances
    least = 0.0 if penalty is None else penalty / (2 * count * scale)
    steps = min(count, 2 * size) if penalty is None else 8 * min(count, size)
    with warnings.catch_warnings(action="ignore"):  # of collinear statistics, which it drops
        path = lars_path(statistics, values / scale, method="lasso", alpha_min=least, max_iter=steps)[2]
    if penalty is not None:
        return scale * path[:, -1]
    terms = np.count_nonzero(path, axis=0) + 1
    criterion = _log_residuals(statistics, values / scale, path) + 2 * (terms + 1) / np.maximum(count - terms - 2, 1e-9)
    return scale * path[:, criterion.argmin()]


@_centred
def forward_selection(statistics: Array, values: Array, penalty: float | None) -> Array:
    """Adds the statistic that correlates most with the residual, and refits, until that correlation is below `penalty`.

    With no threshold given, the number of terms is the one with the least extended BIC.
    """
    from scipy.special import betaln
    from sklearn.linear_model import orthogonal_mp

    count, size = statistics.shape
    norms, scale = np.linalg.norm(statistics, axis=0), values.std()
    design, target = statistics / norms, values / scale
    most = min(size, count // 2 if penalty is None else count - 1)
    with warnings.catch_warnings(action="ignore"):  # that the fit became exact before the last step
        steps = orthogonal_mp(design, target, n_nonzero_coefs=most, return_path=True)
    path = np.column_stack([np.zeros(size), steps.reshape(size, -1)])
    if penalty is None:
        terms = np.arange(path.shape[1])
        log_subsets = -betaln(size - terms + 1, terms + 1)
        price = (terms * np.log(count) + log_subsets) / (count - terms)  # per degree of freedom that is left
        chosen = (_log_residuals(design, target, path) + price).argmin()
    else:
        residuals = target[:, None] - design @ path
        enough = np.abs(design.T @ residuals).max(axis=0) < penalty * np.linalg.norm(residuals, axis=0)
        chosen = enough.argmax() if enough.any() else -1
    return scale * path[:, chosen] / norms


@_centred
def kernel(statistics: Array, values: Array, penalty: float | None) -> Array:
    """Kernel ridge with a linear plus a Gaussian kernel on the statistics, projected back on the statistics.

    The Gaussian part takes up what the family cannot express. Its share and the penalty are chosen by evidence.
    """
    from sklearn.metrics.pairwise import rbf_kernel
    from sklearn.preprocessing import KernelCenterer

    linear = statistics @ statistics.T
    mean_square = np.trace(linear) / len(values)
    curved = mean_square * KernelCenterer().fit_transform(rbf_kernel(statistics, gamma=0.5 / mean_square))
    fits = {share: _dual_weights(*_spectrum(linear + share * curved), values, penalty) for share in (0.1, 10.0)}
    share = min(fits, key=lambda share: fits[share][1])
    weights = fits[share][0]
    return statistics.T @ weights + ridge(statistics, share * curved @ weights)


def _spectrum(gram: Array) -> tuple[Array, Array]:
    """The eigenvalues above rounding error, with their vectors."""
    eigenvalues, vectors = np.linalg.eigh(gram)
    keep = eigenvalues > ROUNDING * eigenvalues[-1]
    return eigenvalues[keep], vectors[:, keep]


def _dual_weights(eigenvalues: Array, basis: Array, values: Array, penalty: float | None) -> tuple[Array, float]:
    """(K + N penalty I)^-1 f within the range of K, and minus twice its log evidence up to a constant."""
    count, scale = len(values), values.std()
    inside = values @ basis / scale
    outside = max(count - inside @ inside, 0.0)
    ridges = eigenvalues.mean() * RELATIVE_PENALTIES if penalty is None else np.array([count * penalty])
    ratios = eigenvalues / np.maximum(ridges, ROUNDING * eigenvalues[0])[:, None]
    costs = (count - 1) * np.log(outside + (inside**2 / (1 + ratios)).sum(axis=1)) + np.log1p(ratios).sum(axis=1)
    best = costs.argmin()
    return scale * basis @ (inside / (eigenvalues + ridges[best])), float(costs[best])


def _log_residuals(statistics: Array, values: Array, path: Array) -> Array:
    return np.log(((values[:, None] - statistics @ path) ** 2).mean(axis=0) + ROUNDING)


ESTIMATORS: dict[str, Estimator] = {
    "vanilla": vanilla,
    "least-squares": least_squares,
    "orthogonal": orthogonal,
    "ridge": ridge,
    "shrinkage": shrinkage,
    "lasso": lasso,
    "forward-selection": forward_selection,
    "dual": dual,
    "kernel": kernel,
}
LARGEST_PENALTY = {"ridge": np.inf, "shrinkage": 1.0, "lasso": np.inf, "forward-selection": 1.0, "kernel": np.inf}
