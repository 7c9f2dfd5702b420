"""The mean of each output at the answer, and of each limit's term, with their intervals."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from zonat_client.records import Best, Estimate, LimitEstimate
from zonat_client.terms import Constraint, Share, Sum, real
from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.base import Excesses
from zonat_server.store.rows import TrialRow, outputs_of
from zonat_server.study.feasibility import BROKEN, SURE, chances
from zonat_server.study.history import History, possible, possible_term, two_levels
from zonat_server.study.intervals import TAIL, exact_mean, finite, mean_interval, share_interval, unit_of
from zonat_server.study.space import unpack

NEIGHBOURS = 120  # runs of the search
NEXT_DOOR = 5  # of those, which share one's misfit
STANDS_OUT = 6.0  # times their interquartile range


def with_outputs(best: Best, point: Array, runs: Sequence[TrialRow], excesses: Excesses, history: History) -> Best:
    """`runs` are the answer's own, if it is confirmed."""
    problem, runs = history.learner.spec.problem, [run for run in runs if run.value is not None]
    if not problem.goal.outputs and math.isfinite(exact := real(problem.goal, best.params, {})):
        best = dataclasses.replace(best, value=exact, interval=(exact, exact))
    limits: tuple[LimitEstimate, ...] = ()
    if problem.limits:
        seen = np.r_[unpack([run.excesses for run in runs], len(problem.limits)), history.nearest_excesses(point)]
        figures = zip(problem.limits, excesses.means, excesses.standard_errors, chances(excesses), seen.T, strict=True)
        limits = tuple(_limit(*each, len(runs)) for each in figures)

    # The goal and the limits have models, which know more than the nearest runs do.
    pairs = zip(problem.limits, limits, strict=True)
    outputs = {_output_of(limit): Estimate(each.value, each.interval) for limit, each in pairs}
    outputs[problem.goal.output] = Estimate(best.value, best.interval)
    outputs.pop("", None)
    if any(run.outputs for run in runs) or any(entry.outputs for entry in history.entries):
        offsets, entries = history.nearest_runs(point, NEIGHBOURS)
        own, near = [outputs_of(run) for run in runs], [outputs_of(entry) for entry in entries]
        scenarios = np.array([run.scenario for run in runs] + [entry.scenario for entry in entries])
        for name in sorted({name for run in (*own, *near) for name in run} - {*outputs}):
            values = np.array([run.get(name, np.nan) for run in (*own, *near)], float)
            if (known := np.isfinite(values)).any():
                outputs[name] = _output(values[known], scenarios[known], offsets[known[len(own) :]])
    feasibility = float(np.prod([limit.probability for limit in limits]))
    best = dataclasses.replace(best, outputs=dict(sorted(outputs.items())), limits=limits, feasibility=feasibility)
    return dataclasses.replace(best, note=f"{_warning(best, bool((excesses.means > 0).any()))} {best.note}".strip())


def _output_of(limit: Constraint) -> str:
    """The name of the output that it bounds, if its term is no more than that."""
    return Sum(tuple((part, limit.sign * weight) for part, weight in limit.excess.parts)).output


def _limit(limit: Constraint, excess: float, error: float, chance: float, seen: Array, own: int) -> LimitEstimate:
    """`seen` holds the excesses of the answer's `own` runs, and then of the search's, the nearest first."""
    value, seen = limit.bound + limit.sign * excess, limit.bound + limit.sign * seen
    low, high = value - 1.96 * error, value + 1.96 * error
    (part, weight), *others = limit.excess.parts
    is_share = isinstance(part, Share) and weight == limit.sign and not others
    streak = int(np.cumprod(seen == seen[:1]).sum())
    too_sure = error < np.sqrt(np.clip(limit.bound, 0, 1) * np.clip(1 - limit.bound, 0, 1) / max(len(seen), 1))
    if is_share and streak >= max(own, 1) and (streak == len(seen) or too_sure or np.isinf(error)):
        # No run nearby has shown the other outcome, so no model knows of it. Its rate has Jeffreys's posterior.
        hits, error = round(seen[0]) * streak, 0.0
        shape = 0.5 + hits, 0.5 + streak - hits
        below = special.betainc(*shape, np.clip(limit.bound, 0, 1))
        value, chance = float(round(seen[0])), float(below if limit.sign > 0 else 1 - below)
        low, high = sorted((value, float(special.betaincinv(*shape, 0.025 if hits else 0.975))))
    else:
        for end in 0, 1:  # as they were before the bound was taken off and put back
            seen = np.where(np.abs(seen - end) <= 1e-12 * abs(limit.bound), end, seen)
        ends = (0, 1) if is_share else possible_term(limit.excess, seen)
        value, low, high = map(finite, np.clip([value, low, high], *ends))
    return LimitEstimate(limit.text, value, (low, high) if np.isfinite(error) else None, float(chance))


def _output(seen: Array, scenarios: Integers, offsets: Array) -> Estimate:
    """From the answer's runs, with the noise of the search's nearest ones. With none, from a plane through those.

    The answer's runs come first, and the others have `offsets`.
    """
    count = len(seen) - len(offsets)
    (own, near), (ours, theirs), missed = np.split(seen, [count]), np.split(scenarios, [count]), 0.0
    if scenarios.any():
        own, near, missed = _evened(own, near, ours, theirs)
    value, noise, error = _plane(near, offsets) if len(near) else (0.0, near, np.inf)
    interval = (value - 2 * error, value + 2 * error) if np.isfinite(error) else None
    if len(own):
        # Runs that agree where their neighbours all differ have no noise: what the plane misses is its own fault.
        exact = len(own) > 1 and not np.ptp(own) and _repeats_agree(near, offsets)
        runs, levels = dict(enumerate(own)), None if exact or scenarios.any() else two_levels(seen)
        # Until the answer has met every scenario, those that it has met are a sample of them.
        strata = ours if scenarios.any() and not missed else None
        noise = _noise(near, noise, offsets, theirs) * (not exact)
        interval = share_interval(runs, levels) if levels else mean_interval(runs, noise, strata, at_answer=True)
        if interval and missed:
            interval = interval[0] - 2 * missed * error, interval[1] + 2 * missed * error
        value = exact_mean(own if strata is None else [exact_mean(own[ours == each]) for each in np.unique(ours)])
    low, high = possible(seen)
    value, *ends = (finite(min(max(each, low), high)) for each in (value, *(interval or ())))
    return Estimate(value, (ends[0], ends[1]) if ends else None)


def _evened(own: Array, near: Array, ours: Integers, theirs: Integers) -> tuple[Array, Array, float]:
    """Both samples without the effects of their scenarios, so that their means weigh all scenarios equally; and the
    share of scenarios that only the neighbours have met.
    """
    size = max(ours.max(initial=0), theirs.max(initial=0)) + 1
    effects, nearby, counts = np.zeros(size), np.bincount(theirs, minlength=size), np.bincount(ours, minlength=size)
    if len(near):
        means = np.bincount(theirs, near / nearby[theirs], size)
        effects = np.where(nearby, means - means[nearby > 0].mean(), 0)
    own, near = own - effects[ours], near - effects[theirs]
    missed = float(((nearby > 0) & (counts == 0)).sum() / ((nearby + counts) > 0).sum())
    if len(own) and missed:
        weights = 1 / (counts[ours] * (counts > 0).sum())
        own = own @ weights + (own - own @ weights) * weights * len(own)
    return own, near, missed


def _noise(values: Array, residuals: Array, offsets: Array, scenarios: Integers) -> Array:
    """What a plane misses of a curve, a run shares with those next to it in its scenario. Noise is its own.

    Where those differ among themselves, as on a slope, a large departure is no sign of a rare event.
    """
    if not len(values) or np.bincount(scenarios)[scenarios].min() <= NEXT_DOOR:
        return residuals
    squares, unit = (offsets**2).sum(1), unit_of(values, residuals)
    distances = np.where(scenarios == scenarios[:, None], squares + squares[:, None] - 2 * offsets @ offsets.T, np.inf)
    np.fill_diagonal(distances, np.inf)
    next_door, rests = np.argsort(distances, kind="stable")[:, :NEXT_DOOR], []
    for each in values / unit, residuals / unit:
        low, middle, high = np.quantile(each[next_door], [0.25, 0.5, 0.75], axis=1)
        rest = each - middle - np.median(each - middle)
        usual = TAIL * np.median(np.abs(rest))
        rests.append(np.where(np.abs(rest) > STANDS_OUT * (high - low), rest, rest.clip(-usual, usual)))
    return min(residuals / unit, *rests, key=np.var) * unit


def _repeats_agree(values: Array, offsets: Array) -> bool:
    """Whether no point has given two values, and no one value is so common that repeats would agree by chance."""
    points = len(np.unique(offsets, axis=0))
    common = np.unique(values, return_counts=True)[1].max(initial=0) > len(values) / 2
    return len(np.unique(np.c_[offsets, values], axis=0)) == points and (not common or points < len(values) / 2)


def _plane(values: Array, offsets: Array) -> tuple[float, Array, float]:
    """Least squares: the value at no offset, the residuals, and an error that takes a misfit for a bias."""
    offsets = offsets[:, np.ptp(offsets, axis=0) > 0]
    design, unit = (
        np.c_[np.ones(len(values)), offsets[:, : None if len(values) > 3 * offsets.shape[1] else 0]],
        unit_of(values),
    )
    solver, freedom = np.linalg.pinv(design), len(values) - design.shape[1]
    fitted = solver @ (values / unit - values[0] / unit)
    residuals = (values / unit - values[0] / unit - design @ fitted) * np.sqrt(len(values) / max(freedom, 1))
    error = residuals.std() * np.sqrt(solver[0] @ solver[0] + 0.25) if freedom > 1 else np.inf
    return float(fitted[0] * unit + values[0]), residuals * unit, float(error * unit)


def _warning(best: Best, exceeds: bool) -> str:
    if best.feasibility >= SURE:
        return ""
    worst = min(best.limits, key=lambda limit: limit.probability)
    figure = f"`{worst.constraint}`, at {worst.value:.4g}"
    if best.feasible:
        chance = f"a probability of only {best.feasibility:.0%}"
        return f"This answer keeps its limits with {chance}; the least sure is {figure}."
    if (best.start_feasibility or 0) >= SURE and best.feasibility >= BROKEN:
        chance = f"a probability of only {best.feasibility:.0%}"
        return f"This answer may break {figure}: it keeps its limits with {chance}. The start keeps them."
    if not exceeds:
        return f"Nothing feasible is certain. Too few runs show that this answer keeps {figure}."
    found = "was found" if best.confirmed else "has been found yet"
    verb = "breaks" if worst.probability < 0.05 else "may break"
    return f"Nothing feasible {found}. This answer is the least violation, and {verb} {figure}."
