"""How right effects and forecasts are: python tests/benchmarks/insight effects|forecast|unseen [STUDIES [SEED]]"""

import sys

import numpy as np
from problems import problem, valley
from truth import true_effect
from wider import UNSEEN, wider

from zonat_server import open_local
from zonat_server.optimizers.insight.forecast import least_worthwhile


def effects(seed):
    case = problem(seed)
    with open_local() as client:
        best = case.spend(study := case.create(client))
        found = study.distribution()
    centre = case.row(best.params)
    truths = np.array([true_effect(case, centre, [int(name[1:]) for name in e.parameters]) for e in found.effects])
    sizes, lows, highs = np.array([(e.size, *e.interval) for e in found.effects]).T
    within, top = (lows <= truths) & (truths <= highs), truths.argmax()
    banded = [
        low <= case.sign * case.at(best.params | {line.name: setting}) <= high
        for line in found.slices
        for setting, low, high in zip(line.settings, line.lows, line.highs, strict=True)
    ]
    losses = [
        case.at(best.params | {name: setting}) - case.at(best.params)
        for name, settings in best.ranges.items()
        for setting in settings
    ]
    noise = case.noise_at(case.at(best.params))
    return (
        case,
        within.all(),
        {
            "studies with every effect within its interval": within.all(),
            "effects within their intervals": within.mean(),
            "studies with an interaction that is not there": any(
                len(e.parameters) > 1 and truth < 1e-6 * truths[top]
                for e, truth in zip(found.effects, truths, strict=True)
            ),
            "studies whose largest size is over twice the true one": sizes.max() > 2 * truths[top],
            "median: error of the strongest effect, over its size": abs(sizes[top] / truths[top] - 1),
            "median: width of its interval, over its size": (highs - lows)[top] / truths[top],
            "points of slices within their band": np.mean(banded),
            "median: worst loss within a range, over the noise": max(losses) / noise if noise and losses else np.nan,
        },
    )


def forecast(seed):
    """Of every twelve problems six are hard and one is a valley, so that neither constant answer does well."""
    kind = np.random.default_rng(seed).integers(12)
    return doubled(problem(seed, hard=kind > 5) if kind else valley(seed))


def unseen(seed):
    return doubled(wider(seed, UNSEEN))


def doubled(case):
    with open_local() as client:
        best = case.spend(study := case.create(client))
        study.set_budget(2 * case.budget)
        value, later = case.at(best.params), case.at(case.spend(study).params)
    gained = abs(case.at(dict.fromkeys(case.space, 0)) - value)
    worth, said = value - later > least_worthwhile(value, gained, case.noise_at(value)), best.forecast
    right = bool(said) and said.worthwhile == worth
    return (
        case,
        right,
        {
            "right": right,
            "worth it in truth": worth,
            "right where it was worth it": right if worth else np.nan,
            "right where it was not": np.nan if worth else right,
            "gains within their range": bool(said) and said.interval[0] <= value - later <= said.interval[1],
        },
    )


def main(what, count=None, first=20_000):
    measure, usual = {"effects": (effects, 200), "forecast": (forecast, 100), "unseen": (unseen, 100)}[what]
    rows = []
    for seed in range(int(first), int(first) + int(count or usual)):
        case, right, row = measure(seed)
        rows.append(row)
        if not right:
            print("wrong:", case.name, flush=True)
    for name in rows[0]:
        summary = np.nanmedian if name.startswith("median") else np.nanmean
        print(f"{summary(np.array([row[name] for row in rows], float)):.3f}  {name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
