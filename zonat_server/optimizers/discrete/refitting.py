"""How the regression over a mixed space follows new results: its rows, its metric, its variances."""

from dataclasses import replace

import numpy as np

from zonat_server.estimators import tails
from zonat_server.estimators.variance_components import evidence_step
from zonat_server.optimizers.discrete import excesses
from zonat_server.optimizers.discrete.embedding import Embedding
from zonat_server.optimizers.discrete.events import Excess, Posterior
from zonat_server.optimizers.discrete.runs import Runs
from zonat_server.optimizers.discrete.surrogate import NOISE, QUADRATIC, RELATIVE, SMOOTH, Fit, Sites, Surrogate
from zonat_server.optimizers.domain import Array

LARGEST_TURN, LARGEST_ZOOM = 0.5, 0.2  # a step's change in the logarithm of the metric's shape, and of its size
PRIOR_DEVIATION = 2.0  # of the logarithm of the metric along an axis


def carried_over(posterior: Posterior, new: Runs, leaders: Array, window: int) -> Fit:
    """The rows that are worth keeping and the new ones, about the best point, in a better metric."""
    model = posterior.ordinary
    vectors = model.embedding.embed(np.r_[leaders[:1], new.points])
    means, fit = model.mean(model.sites(vectors)), _make_room(posterior, leaders, window)
    return replace(
        fit,
        runs=fit.runs + new,
        centre=vectors[0],
        log_metric=next_log_metric(model),
        heights=np.r_[fit.heights, np.maximum(means[1:] - means[0], 0)],
        inflations=np.r_[fit.inflations, np.ones(len(new))],
        excesses=np.r_[fit.excesses, np.zeros(len(new))],
    )


def refit(embedding: Embedding, fit: Fit, fresh: int, robust: bool) -> Surrogate:
    """Move the variances, and with `robust` each row's noise, toward what the residuals show."""
    level, scale = fit.runs.units(0.25)
    scale = max(scale, 1e-9 * fit.runs.largest_span())  # or an event would be cut down as too large
    ratio = float(np.clip(fit.scale, scale / 1e6, scale * 1e6) / scale) if fit.scale else 1.0
    variances = fit.variances * np.where(np.arange(len(fit.variances)) == RELATIVE, 1, ratio**2)
    model = Surrogate(
        embedding, replace(fit, level=level, scale=scale, variances=variances, heights=ratio * fit.heights)
    )
    span, largest = float(excesses.spans_below_walls(model.fit).max()), 1e4 * (1 + np.mean(model.targets**2))
    for _ in range(steps := 2 + 8 * fresh // len(fit.runs)):
        if robust and ((found := excesses.find(model)).any() or model.fit.excesses.any()):
            model.reweigh(replace(model.fit, excesses=found))
        fit, diagonals, solution = model.fit, model.diagonals, model.solution
        if robust:
            model.reweigh(replace(fit, heights=_heights(model, span), inflations=_inflations(model, span)))
            if (fit.variances[NOISE:] @ model.diagonals > 4 * fit.variances[NOISE:] @ diagonals).any():
                diagonals, solution = model.diagonals, model.solution  # lest a new wall or outlier swell the variances
        sizes = np.r_[np.einsum("kii->k", model.grams), diagonals.sum(1)] / len(fit.runs)
        variances = evidence_step(fit.variances, model.grams, diagonals, solution)
        model.reweigh(replace(model.fit, variances=np.clip(variances, 1e-20, largest / np.maximum(sizes, 1e-12))))
    if excess := Excess.of(model):
        model.fit = replace(model.fit, event_variances=excess.refitted_variances(steps))
    return model


def _heights(model: Surrogate, span: float) -> Array:
    """Heights come from the model, or else a rare high value would discount itself. But a value that is higher than
    repeats can explain is a wall, and is taken at its word."""
    fitted = model.fitted()
    return np.maximum(fitted, model.targets - excesses.WALL * span) - fitted.min()


def _inflations(model: Surrogate, span: float) -> Array:
    if span == 0:
        return np.ones(len(model.fit.runs))
    allowances, share = tails.allowances(model.targets, model.solution.held_out, model.surprises(), model.halves)
    return 1 + share * allowances * model.fit.runs.counts / model.noise(model.fit.heights)


def _make_room(posterior: Posterior, leaders: Array, window: int) -> Fit:
    """Merge repeats, then forget the rows that say least about how the leaders compare."""
    model, fit, surplus = posterior.ordinary, posterior.fit, len(posterior.fit.runs) - window
    if surplus <= 0:
        return fit
    runs, origins = fit.runs.merged(surplus, model.seed_effects(), np.sign(fit.excesses))
    added = fit.excesses[origins] + (runs.values - fit.runs.values[origins]) * (fit.excesses[origins] != 0)
    inflations = np.where(runs.counts == fit.runs.counts[origins], fit.inflations[origins], 1)
    kept = np.arange(len(runs))
    if len(runs) > window:
        sites, firsts, fitted = model.sites(model.embedding.embed(leaders)), fit.runs.firsts, model.fitted()
        losses = np.sum([_losses(part, sites) for part in posterior.regressions], 0)
        losses = np.bincount(firsts, (losses / np.maximum(losses.sum(1, keepdims=True), 1e-300)).sum(0))
        # A new wall may yet prove to be an event, and the widest repeats are the proof that there are any.
        walls = np.flatnonzero(fit.heights > fitted - fitted.min() + 1)
        losses[firsts[walls[walls >= len(fit.runs) - window // 4]]] = np.inf
        if fit.excesses.any():
            losses[firsts[np.argmax(excesses.spans_below_walls(fit))]] = np.inf
        kept = np.sort(np.argsort(-losses[firsts[origins]], kind="stable")[:window])
    heights = fit.heights[origins][kept]
    return replace(fit, runs=runs[kept], heights=heights, inflations=inflations[kept], excesses=added[kept])


def _losses(model: Surrogate, leaders: Sites) -> Array:
    """The variance that forgetting each row would add to the best's value, and to the others' differences from it."""
    cross, precision = model.kernel(leaders, model.known), model.solution.precision
    return (np.r_[cross[:1], cross[1:] - cross[0]] @ precision) ** 2 / np.diag(precision)


def next_log_metric(model: Surrogate) -> Array:
    """A step up the evidence, as long as its Fisher information advises, under a prior for the user's own axes."""
    variances, solution, known = model.fit.variances, model.solution, model.known.whitened
    inner, distance, decay, _ = model.geometry
    by_inner = model.linear_variance + 2 * variances[QUADRATIC] * inner  # the kernel's derivatives
    by_distance = -variances[SMOOTH] / 6 * (1 + distance) * decay
    surplus = np.outer(solution.weights, solution.weights) - solution.precision
    radial = surplus * by_distance
    gradient = known.T @ (surplus * by_inner / 2 - radial) @ known + (known.T * radial.sum(1)) @ known

    size, log_metric = model.embedding.size, model.fit.log_metric
    identity, breadth = np.eye(size), np.trace(log_metric) / size
    stiffness = np.where(identity, PRIOR_DEVIATION**-2, size / 10)
    gradient -= stiffness * (log_metric - breadth * identity)
    gradient -= np.trace(gradient) / size * identity
    turned = known @ gradient @ known.T
    change = by_inner * turned + by_distance * (np.add.outer(np.diag(turned), np.diag(turned)) - 2 * turned)
    change = solution.precision @ change
    curvature = max(np.vdot(change, change.T) / 2, 0) + (stiffness * gradient**2).sum()
    turns, axes = np.linalg.eigh(gradient * ((gradient**2).sum() / max(curvature, 1e-300)))

    pull = np.vdot(radial, distance**2) / 2 - (breadth - Fit.first_breadth(model.embedding)) / PRIOR_DEVIATION**2
    freedom = max(variances[SMOOTH] * np.vdot(solution.precision, model.grams[SMOOTH]), 0)
    steps = np.clip(turns, -LARGEST_TURN, LARGEST_TURN) + np.clip(pull / (1 + freedom), -LARGEST_ZOOM, LARGEST_ZOOM)
    stretched = model.root_metric @ axes * np.exp(steps / 2)
    spectrum, axes = np.linalg.eigh(stretched @ stretched.T)
    return (axes * np.log(np.clip(spectrum, max(1e-11 * spectrum[-1], 1e-30), 1e12))) @ axes.T
