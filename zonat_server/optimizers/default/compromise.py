"""What to recommend when there are several goals, risk measures or scenarios."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from zonat_server.arrays import Array, distinct
from zonat_server.optimizers.base import Excesses, Prospect, Recommendation, Rival
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.noise.risk import FEWEST
from zonat_server.optimizers.default.nomination import NOISE_SAMPLE, SAFER
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations
from zonat_server.optimizers.default.proposals.trade import TradeFamily
from zonat_server.optimizers.influence import scores
from zonat_server.optimizers.terms import Terms

LATEST = 100  # settings that have run, among which a rival is sought
IN_TAIL = 12  # of the nearest runs, which tell the noise of a risk measure


@np.errstate(over="ignore", invalid="ignore")
def nominate_trade(family: TradeFamily, runs: Observations, position: Any, fit: Fit | None) -> Recommendation:
    """The models' best setting leads. Its rivals are the best that has run, and some that are surer of the limits."""
    runs, size, limits = runs[~family.lost(runs)], family.size, slice(1, 1 + family.terms.limits)
    if not fit:
        points = distinct(np.r_[family.decode(runs.points[runs.ranked[:1]]), [family.domain.start]][:, :size])
        return Recommendation(points[0], np.nan, np.nan, tuple(map(Rival, points[1:])), np.empty(0), front=points[:1])

    pool = np.r_[position.leaders[:1], distinct(family.scenarios.settings(runs.points)[::-1])[:LATEST]]
    outlook = family.outlook(pool, fit)
    order = family.ranked(pool, outlook, fit)[0]
    sureness = (-outlook.means / outlook.errors / fit.posterior.optimism)[:, limits].min(1, initial=np.inf)
    safer = [order[sureness[order] > max(least, sureness[0])][:1] for least in SAFER]
    chosen = list(dict.fromkeys(np.r_[0, order[order > 0][:1], *safer].tolist()))
    points, prospects = family.decode(pool[chosen])[:, :size], partial(_prospects, family, fit)

    named = []
    for point, (terms, *_) in zip(points, prospects(points), strict=True):
        value, error = terms.means[0], terms.standard_errors[0]
        doubt = float(np.hypot(error, outlook.errors[0, 0] / VALUE_SCALE) / 2)  # they are close, and err alike
        named.append(Rival(point, True, value, error, doubt, Excesses(*(each[limits] for each in terms))))
    (best, *rivals), prospect = named, prospects(points[:1])[0]
    noise = _noise(family.terms, runs, fit, prospect.terms.noises[0])
    if any(family.terms.parts[at].term == 0 for at in family.terms.risks):
        noise = _noise_of_risk(family, runs, fit, pool[:1], prospect)
    # Until there are runs enough, the model is of a milder tail.
    error = best.standard_error if len(runs) * family.terms.tail >= FEWEST else np.nan
    found = Recommendation(best.point, best.value, error, tuple(rivals), noise)
    found = replace(found, failure_rate=fit.hazard.chance, excesses=best.excesses, unshared=fit.unshared)
    return replace(found, front=family.decode(position.leaders)[:, :size], prospects=prospects)


def _noise(terms: Terms, runs: Observations, fit: Fit, deviation: float) -> Array:
    """How the first goal's scores depart from their mean: in the shape of its channels' residuals."""
    rows = np.flatnonzero(np.isfinite(runs.deviations))[-NOISE_SAMPLE:]
    own = [(runs.channel(at), fit.channels[at]) for at, part in enumerate(terms.channels) if part.term == 0]
    sizes = np.array([each.likelihood.link.unit * each.noise for _, each in own])
    errors = [each.likelihood.scores(channel, rows)[0].clip(-1e3, 1e3) for channel, each in own]
    return np.nan_to_num(deviation * (sizes / np.hypot.reduce(sizes, initial=0)) @ errors)


def _noise_of_risk(family: TradeFamily, runs: Observations, fit: Fit, best: Array, prospect: Prospect) -> Array:
    """The scores that the nearest runs would have had at the best setting. The model's own are steadier than those."""
    terms, settings = family.terms, family.scenarios.settings(runs.points)
    order = np.argsort(((settings - best) ** 2).sum(1), kind="stable")
    rows = order[np.isfinite(runs.expected[order])][: round(IN_TAIL / terms.tail)]
    own, numbers = family.scenarios.of(runs.points[rows]), np.zeros((len(rows), len(terms.parts)))
    for at in (at for at, part in enumerate(terms.parts) if part.term == 0):
        channel, scale = runs.channel(at)[rows], fit.channels[at].scale
        ratios = scale.at(best) / scale.at(settings[rows]) if scale else 1.0
        # Noise that is less on average may be only rarer, and then a tail shrinks more slowly.
        residuals = (channel.values - channel.expected) * np.maximum(ratios, np.sqrt(ratios)) / VALUE_SCALE
        numbers[:, at] = prospect.channels.means[at, own] + np.nan_to_num(residuals)
    found = np.nan_to_num(scores(terms, numbers, own, prospect.channels)[:, 0])
    return found - (found / len(found)).sum()


@np.errstate(over="ignore", invalid="ignore")
def _prospects(family: TradeFamily, fit: Fit, points: Array) -> list[Prospect]:
    terms, padding = family.terms, np.tile(family.domain.start[family.size :], (len(points), 1))
    outlook = family.outlook(vectors := family.encode(np.c_[points, padding]), fit)
    means, errors, slopes, shares = outlook.channels
    levels = [own.noise * (own.scale.at(vectors) if own.scale else np.ones(len(points))) for own in fit.channels]
    noises = slopes * np.transpose(levels)[..., None]
    wanted, of_terms = shares.mean(1), np.zeros(outlook.means.shape)
    # A term's noise is that of its scores, when the scenarios run as often as `wanted`.
    spreads = np.hypot.reduce(noises * shares / np.sqrt(wanted[:, None] + 1e-300), 2, initial=0)
    np.hypot.at(of_terms.T, [channel.term for channel in terms.channels], spreads.T)
    tables = [
        np.nan_to_num(np.stack([first, fit.posterior.optimism * second, third], 1) / VALUE_SCALE)
        for first, second, third in ((outlook.means, outlook.errors, of_terms), (means, errors, noises))
    ]
    hazards = fit.hazard.at(family.scenarios.each(vectors)).reshape(wanted.shape)
    rows = zip(*tables, wanted, hazards, strict=True)
    return [Prospect(Excesses(*ours), Excesses(*each), *rest) for ours, each, *rest in rows]
