"""One update's fits: of the goal, and then of each other channel."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from zonat_server.arrays import Integers
from zonat_server.optimizers.default.channels import Nature, weigh_channel
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.hazard import Hazard
from zonat_server.optimizers.default.noise.binary import Probit
from zonat_server.optimizers.default.noise.events import Verdict, judge, judge_fines, judge_limit
from zonat_server.optimizers.default.noise.likelihood import Likelihood
from zonat_server.optimizers.default.noise.places import NoiseMap
from zonat_server.optimizers.default.noise.sample import Checks, Sample
from zonat_server.optimizers.default.observations import Observations
from zonat_server.optimizers.default.weighing import Selection, weigh

Modeller = Callable[[Any, Sample, np.random.Generator], tuple[Any, Checks]]  # goes on from an earlier posterior


@dataclass
class Fitting:
    """Gathers the fits, and notes in `runs` what each expects of them."""

    model: Modeller
    runs: Observations
    near: Integers
    chosen: Selection
    earlier: tuple[Fit, ...]  # the last fit's channels, if these go on from them
    leader: np.ndarray
    rng: np.random.Generator
    fits: dict[int, Fit] = field(default_factory=dict)
    checks: Checks = field(init=False)  # of the first channel
    verdict: Verdict = field(init=False)  # of the channel with the greatest surprise

    def __post_init__(self) -> None:
        self.verdict = Verdict(self.runs, np.zeros(len(self.chosen.usable)))

    def before(self, at: int) -> Fit | None:
        return self.earlier[at] if self.earlier else None

    def goal(self, at: int = 0, places: NoiseMap | None = None) -> None:
        """A channel with its rare events set aside. Without a map of `places`, it is one among the terms' channels."""
        runs, rows, floor = self.runs.channel(at), self.chosen.usable, -np.inf
        if earlier := self.before(at):
            runs, earlier = earlier.foresee(runs, self.near, self.leader)
        calm = Verdict(runs, np.zeros(len(rows)))
        fined = judge_fines(runs, rows) if places else None  # a costly scenario would pass for a fine
        verdict = self._heard(fined or (judge(runs, rows, earlier.likelihood) if earlier else calm))
        runs, chosen = verdict.runs, self.chosen.unpriced() if at else self.chosen
        if places:
            likelihood, sample = weigh(runs, chosen, earlier, verdict.lopsided, False, places=places)
        else:
            likelihood, sample, _, floor = weigh_channel(runs, Nature(lopsided=verdict.lopsided), chosen, earlier, None)
        fit, checks = self._fitted(self.rng, earlier, likelihood, sample)
        self._keep(at, fit.review(runs, checks), replace(fit, floor=floor), checks)

    def channel(self, at: int, nature: Nature) -> None:
        """With every run in full, but for a limit's events."""
        self._keep(at, *self.beside(self.runs.channel(at), nature, self.before(at), priced=not at))

    def beside(
        self, runs: Observations, nature: Nature, earlier: Fit | None, priced: bool = False
    ) -> tuple[Observations, Fit, Checks]:
        """Of any other values of the same runs. Failures count as bad values only if `priced`."""
        probit = Probit.of(runs) if nature.limit else None
        if earlier and earlier.probit == probit:
            runs, earlier = earlier.foresee(runs, self.chosen.usable, self.leader)
        elif earlier:
            runs, earlier = replace(runs, expected=runs.expected * np.nan, deviations=runs.deviations * np.nan), None
        if earlier and nature.limit and nature.scales is None and not probit:
            verdict = self._heard(judge_limit(runs, self.chosen.usable, earlier.likelihood))
            runs, nature = verdict.runs, nature._replace(lopsided=verdict.lopsided)
        chosen = self.chosen if priced else self.chosen.unpriced()
        likelihood, sample, threshold, floor = weigh_channel(runs, nature, chosen, earlier, probit)
        # It has random numbers of its own, so that a slack limit changes nothing.
        fit, checks = self._fitted(self.rng.spawn(1)[0], earlier, likelihood, sample)
        return fit.review(runs, checks), replace(fit, probit=probit, threshold=threshold, floor=floor), checks

    def whole(self, hazard: Hazard) -> Fit:
        first, *others = (self.fits[at] for at in sorted(self.fits))
        count = self.runs.limits.shape[1]
        return replace(first, hazard=hazard, limits=tuple(others[:count]), sides=tuple(others[count:]))

    def _heard(self, verdict: Verdict) -> Verdict:
        self.verdict = max(verdict, self.verdict, key=lambda each: np.abs(each.surprises).max())
        return verdict

    def _keep(self, at: int, own: Observations, fit: Fit, checks: Checks) -> None:
        self.runs, self.fits[at] = self.runs.with_channel(at, own), fit
        self.checks = self.checks if at else checks

    def _fitted(
        self, rng: np.random.Generator, earlier: Fit | None, likelihood: Likelihood, sample: Sample
    ) -> tuple[Fit, Checks]:
        posterior, checks = self.model(earlier.posterior if earlier else None, sample, rng)
        link = likelihood.link.refitted(checks.sample.targets, checks.squares)
        return Fit(replace(likelihood, link=link), posterior, Hazard(), typical_rise=sample.typical_rise), checks
