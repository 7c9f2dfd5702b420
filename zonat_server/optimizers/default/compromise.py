"""What to recommend when there are several goals, risk measures or scenarios."""

from dataclasses import replace
from functools import partial

import numpy as np

from zonat_server.arrays import Array, distinct
from zonat_server.optimizers.base import NOISE_SAMPLE, Excesses, Prospect, Recommendation, Rival
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.limits import surer
from zonat_server.optimizers.default.noise.risk import FEWEST
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations
from zonat_server.optimizers.default.outlook import Outlook, Scenarios
from zonat_server.optimizers.influence import scores
from zonat_server.optimizers.terms import Terms

LATEST = 100  # settings that have run, among which a rival is sought
SLIGHT = 0.02  # a hazard
IN_TAIL = 12  # of the nearest runs, which tell the noise of a risk measure


@np.errstate(over="ignore", invalid="ignore")
def nominate_trade(scenarios: Scenarios, runs: Observations, leaders: Array, fit: Fit | None) -> Recommendation:
    """The models' best setting leads. Its rivals are the best that has run, and some that are surer of the limits."""
    terms, start = scenarios.terms, scenarios.embedding.domain.start[: scenarios.size]
    if not fit:
        points = distinct(np.r_[scenarios.points(runs.points[runs.ranked[:1]]), [start]])
        return Recommendation(points[0], np.nan, np.nan, tuple(map(Rival, points[1:])), np.empty(0))

    pool = np.r_[leaders[:1], distinct(scenarios.settings(runs.points)[::-1])[:LATEST]]
    outlook, optimism = Outlook.of(pool, fit, scenarios), fit.posterior.optimism
    costs, (excesses, errors) = outlook.costs[:, 0], outlook.limits
    order, allowed, _ = outlook.ranked(costs, optimism)
    # The search keeps to the edge of a wall. An answer there may lose all that was gained, so it stands back.
    hazards, leader = fit.hazard.at(scenarios.each(pool)).reshape(len(pool), -1).max(1), 0
    if hazards[0] and fit.hazard.repeatable:
        leader = allowed[np.argmin((costs + hazards * np.ptp(costs))[allowed])]
    others = order[order != leader]
    rival = others[np.argsort(hazards[others] > 0, kind="stable")[:1]]
    safer = surer(order, (-excesses / errors / optimism).min(1, initial=np.inf), leader)
    points = scenarios.points(pool[list(dict.fromkeys([leader, *rival, *safer]))])
    if any(own.zone for own in fit.channels):  # or the run-off would take the start's noise to be the leader's
        points = distinct(np.r_[points, [start]])
    prospects = _prospects(scenarios, runs, fit, points)

    named = []
    for point, (own, *_) in zip(points, prospects, strict=True):
        value, error = own.means[0], own.standard_errors[0]
        doubt = float(np.hypot(error, outlook.errors[leader, 0] / VALUE_SCALE) / 2)  # they are close, and err alike
        named.append(Rival(point, True, value, error, doubt, Excesses(*(each[terms.of_limits] for each in own))))
    best, *rivals = named
    if any(terms.parts[at].term == 0 for at in terms.risks):
        noise = _noise_of_risk(scenarios, runs, fit, pool[[leader]], prospects[0])
    else:
        noise = _noise(terms, runs, fit, prospects[0].terms.noises[0])
    # Until there are runs enough, the model is of a milder tail.
    error = best.standard_error if len(runs) * terms.tail >= FEWEST else np.nan
    found = Recommendation(best.point, best.value, error, tuple(rivals), noise, fit.hazard.chance, best.excesses)
    front = scenarios.points(leaders)
    return replace(found, unshared=fit.unshared, front=front, prospects=partial(_prospects, scenarios, runs, fit))


def _noise(terms: Terms, runs: Observations, fit: Fit, deviation: float) -> Array:
    """How the first goal's scores depart from their mean: in the shape of its channels' residuals, with events."""
    rows = np.flatnonzero(np.isfinite(runs.deviations))[-NOISE_SAMPLE:]
    own = [(runs.channel(at), fit.channels[at]) for at, part in enumerate(terms.channels) if part.term == 0]
    sizes = np.array([each.likelihood.link.unit * each.noise for _, each in own])
    errors = np.array([each.likelihood.scores(channel, rows)[0].clip(-1e3, 1e3) for channel, each in own])
    events = np.array([channel.event_sizes[rows] for channel, _ in own])
    core = deviation * (sizes / np.hypot.reduce(sizes, initial=0)) @ (errors * (events == 0))
    return np.nan_to_num(core + events.sum(0) / VALUE_SCALE)


def _noise_of_risk(scenarios: Scenarios, runs: Observations, fit: Fit, best: Array, prospect: Prospect) -> Array:
    """The scores that the nearest runs would have had at the best setting. The model's own are steadier than those."""
    terms, settings = scenarios.terms, scenarios.settings(runs.points)
    order = np.argsort(((settings - best) ** 2).sum(1), kind="stable")
    rows = order[np.isfinite(runs.expected[order])][: round(IN_TAIL / terms.tail)]
    own, numbers = scenarios.of(runs.points[rows]), np.zeros((len(rows), len(terms.parts)))
    for at in (at for at, part in enumerate(terms.parts) if part.term == 0):
        channel, scale = runs.channel(at)[rows], fit.channels[at].scale
        ratios = scale.at(best) / scale.at(settings[rows]) if scale else 1.0
        # Noise that is less on average may be only rarer, and then a tail shrinks more slowly.
        residuals = (channel.values - channel.expected) * np.maximum(ratios, np.sqrt(ratios)) / VALUE_SCALE
        numbers[:, at] = prospect.channels.means[at, own] + np.nan_to_num(residuals)
    found = np.nan_to_num(scores(terms, numbers, own, prospect.channels)[:, 0])
    return found - (found / len(found)).sum()


@np.errstate(over="ignore", invalid="ignore")
def _prospects(scenarios: Scenarios, runs: Observations, fit: Fit, points: Array) -> list[Prospect]:
    terms, embedding = scenarios.terms, scenarios.embedding
    vectors = embedding.embed(np.c_[points, np.tile(embedding.domain.start[scenarios.size :], (len(points), 1))])
    outlook = Outlook.of(vectors, fit, scenarios)
    means, errors, slopes, shares = outlook.channels
    levels = [own.noise * (own.scale.at(vectors) if own.scale else np.ones(len(points))) for own in fit.channels]
    noises = slopes * np.transpose(levels)[..., None]
    wanted, of_terms = shares.mean(1), np.zeros(outlook.means.shape)
    # A term's noise is that of its scores, when the scenarios run as often as `wanted`.
    spreads = np.hypot.reduce(noises * shares / np.sqrt(wanted[:, None] + 1e-300), 2, initial=0)
    np.hypot.at(of_terms.T, terms.owners, spreads.T)
    for own, channel in zip(fit.channels, terms.channels, strict=True):
        if own.zone:  # so that a few quiet runs do not clear a point that may be in it
            of_terms[:, channel.term] += (
                own.zone.size * np.sqrt(own.zone.rate * own.zone.reaches(vectors)) / channel.tail
            )
    doubts, sizes = _of_events(scenarios, runs)
    errors, noises = np.hypot(errors, doubts), np.hypot(noises, sizes)
    np.hypot.at(outlook.errors.T, terms.owners, np.hypot.reduce(doubts * shares, 2, initial=0).T)
    tables = [
        np.nan_to_num(np.stack([first, fit.posterior.optimism * second, third], 1) / VALUE_SCALE)
        for first, second, third in ((outlook.means, outlook.errors, of_terms), (means, errors, noises))
    ]
    each = scenarios.each(vectors)
    suspect = fit.hazard.exposed(each) + float(fit.hazard.walled)  # a wall in one scenario may have its like in any
    hazards = (fit.hazard.at(each) + SLIGHT * suspect).reshape(wanted.shape)
    rows = zip(*tables, wanted, hazards, strict=True)
    return [Prospect(Excesses(*ours), Excesses(*each), *rest) for ours, each, *rest in rows]


def _of_events(scenarios: Scenarios, runs: Observations) -> tuple[Array, Array]:
    """The models leave them out. For each channel and scenario: the error that they add to a mean, and to a run."""
    events, own = np.c_[runs.event_sizes, runs.other_events], scenarios.of(runs.points)
    counts = np.bincount(own, minlength=scenarios.count).clip(1)
    sizes = np.zeros((scenarios.count, events.shape[1]))
    np.hypot.at(sizes, own, events / np.sqrt(counts)[own, None])
    sizes = np.maximum(sizes, np.hypot.reduce(events / len(runs) ** 0.5, 0, initial=0)).T  # a few runs may miss them
    return sizes / np.sqrt(counts), sizes
