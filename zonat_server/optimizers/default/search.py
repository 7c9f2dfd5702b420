"""The one loop: observe, weigh, fit, move; propose; nominate. docs/default-method.md has the symbols and equations."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from zonat_server.arrays import Array, Integers, among
from zonat_server.optimizers.base import OUTSIDE, Batch, Progress, Recommendation, Results, Summary, draw_seeds
from zonat_server.optimizers.default.cliffs import CLIFF
from zonat_server.optimizers.default.failures import outage_begins, worth_repeating
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.fitting import Fitting
from zonat_server.optimizers.default.limits import above_floor, close_to_noisy
from zonat_server.optimizers.default.look import sights, widely_spread
from zonat_server.optimizers.default.nomination import nominate
from zonat_server.optimizers.default.observations import Observations, sites_of
from zonat_server.optimizers.default.proposals.family import Draws, Family, Turn
from zonat_server.optimizers.default.repeats import BORNE_OUT, far_below, overdue, surprising
from zonat_server.optimizers.default.scouting import Scouts
from zonat_server.optimizers.default.weighing import Selection
from zonat_server.optimizers.projection import FARTHEST
from zonat_server.optimizers.random_search import cover

FIRST_LOOK = 8  # results around the start, before a search that has found nothing looks across the space
WANDERING = 0.5  # the share of batches that look across the space, at first, while values differ by noise alone
ON_A_PLATEAU = 0.8  # the same for a global model, which learns from those runs too
PASSES_FOR_IMPORTS = 3
SHARERS = 3  # runs of one seed, where they come singly


@dataclass(frozen=True)
class State:
    runs: Observations
    position: Any  # the family's
    suspects: np.ndarray  # at most one point, to be run again
    fit: Fit | None = None
    carried: bool = False  # the next fit goes on from that one
    outage: bool = False  # failures tell nothing until a run succeeds
    seen: int = 0  # results
    spent: int = 0  # of those, the search's own
    spread: int = 0  # of the others, those that lie across the space
    checks: int = 0  # surprises that were run again
    walls: bool = False  # the outliers among the model's rows are its own fault, as repeats have shown


class Search:
    def __init__(self, family: Family) -> None:
        self.family, self.domain = family, family.domain
        self._sights = cache(partial(sights, self.domain))

    def start(self) -> State:
        nothing = self.family.encode(self.domain.start[None])[:0]
        runs = Observations.of(nothing, np.empty(0), np.empty(0, np.int64), 0, np.empty((0, self.domain.limits)))
        if terms := self.domain.terms:
            runs = Observations.of_terms(nothing, np.empty((0, len(terms.parts))), runs.seeds, 0, terms)
        return State(runs, self.family.start(), nothing)

    def due(self, state: State) -> int:
        return self.family.due(state.position, state.spent)

    def update(self, state: State, results: Results, rng: np.random.Generator) -> State:
        family, own = self.family, int((results.groups != OUTSIDE).sum())
        within = np.abs(results.points).max(1) <= FARTHEST  # an imported point beyond reach may overflow
        points = family.encode(results.points[within])
        excesses = None if results.excesses is None else results.excesses[within]
        new = Observations.of(points, results.values[within], results.seeds[within], state.seen, excesses)
        if self.domain.terms and results.numbers is not None:
            new = Observations.of_terms(points, results.numbers[within], new.seeds, state.seen, self.domain.terms)
        if len(new) > family.capacity:
            new = new[new.survivors(family.capacity, rng.random(len(new)))]
        spread = state.spread + widely_spread(self.domain, results.points[within & (results.groups == OUTSIDE)])
        state = replace(state, seen=state.seen + len(results), spent=state.spent + own, spread=spread)
        state = replace(state, suspects=points[:0])
        for first in range(0, len(new), family.intake):
            state = self._observe(state, new[first : first + family.intake], len(results) - own, rng)
        return state

    def _observe(self, state: State, new: Observations, imported: int, rng: np.random.Generator) -> State:
        family, runs = self.family, state.runs + new
        if new.failed.all():  # only a point that ran before can tell whether the place or the time is to blame
            first = len(state.runs) if state.outage else outage_begins(runs)
            state = replace(state, suspects=runs.points[~runs.failed][-1:])
            if first < len(runs):
                return replace(state, runs=runs[:first], outage=True)
        turn = Turn(runs, family.lost(runs), len(new), min(imported, len(new)), state.spent, rng)
        state = replace(state, runs=runs, outage=False)
        if not len(state.suspects) and worth_repeating(runs, turn.lost):
            state = replace(state, suspects=runs.points[turn.lost][-1:])
        if position := family.relocated(state.position, turn):
            resumed = family.resumed(position)
            state = replace(state, position=position, fit=resumed or state.fit, carried=bool(resumed))
        for _ in range(PASSES_FOR_IMPORTS if turn.imported > self.domain.size + 1 and not state.carried else 1):
            state = self._learn(state, replace(turn, runs=state.runs))
        if len(runs) > family.capacity:
            near = np.isin(np.arange(len(runs)), family.near(state.position, turn)[0])
            state = replace(state, runs=state.runs[state.runs.survivors(family.capacity, near.astype(float))])
        return state

    def _learn(self, state: State, turn: Turn) -> State:
        family, position = self.family, state.position
        near, recent = family.near(position, turn)
        usable, lost, fresh = near[~turn.lost[near]], near[turn.lost[near]], len(turn.runs) - turn.count
        if not len(usable) or not (turn.runs[usable].differ or len(lost)):
            return state

        hazard, local = family.hazard(turn, near), family.local(position)
        chosen = Selection(usable, recent, hazard.blamed(turn.runs, lost, local or family.samples), fresh)
        earlier = state.fit.channels if state.fit and state.carried else ()
        fitting = Fitting(family.model(position, turn), turn.runs, near, chosen, earlier, position.leaders[0], turn.rng)
        family.fit_channels(position, fitting)
        runs, fit, verdict = fitting.runs, fitting.whole(hazard), fitting.verdict
        position = family.moved(position, fit, fitting.checks, turn)

        walls = bool(state.checks and (runs.event_sizes.any() or not verdict.shown))
        surprise = surprising(verdict, usable, fresh * local, state.checks)
        lower = far_below(runs) if local and family.look.runs else surprise[:0]
        untested = overdue(runs, usable, local, close_to_noisy(runs, fit, position.leaders[0]))
        again = np.r_[lower[: len(lower) < BORNE_OUT], surprise, untested][:1]
        again = again if len(again) else np.r_[above_floor(runs), hazard.doubted(runs)][:1]
        state = replace(state, runs=runs, position=position, fit=fit, carried=True, walls=walls)
        suspects = runs.points[again] if len(again) else state.suspects
        return replace(state, suspects=suspects, checks=state.checks + len(surprise))

    def propose(self, state: State, rng: np.random.Generator, progress: Progress) -> Batch:
        finished, shared = progress.proposed - progress.running, self.family.shares_seeds
        wandering = self._wandering(state, state.fit, finished) if state.fit else 0.0
        if nothing := self._has_found_nothing(state, finished):
            # The reach grows, for parameters that have no bounds to say where the space ends.
            reach = 2 ** rng.uniform(0, min(finished / FIRST_LOOK, 20))
            draws = Draws.of(cover(self.domain, 4, rng, reach, progress))
        elif not progress.proposed and self._needs_an_opening(state):
            draws = self.family.propose(self.family.start(), None, rng, progress)
        elif state.fit and (chance := rng.random()) < wandering:
            draws = Draws.of(cover(self.domain, self.due(state), rng, 1.0, progress))
        elif state.fit and len(scouts := self._scouts(state, state.fit, rng, chance)):
            draws, shared = Draws.of(scouts), False  # an event may strike all runs of a seed, which then count as one
        else:
            draws = self.family.propose(state.position, state.fit, rng, progress)
        suspects = self.family.decode(state.suspects)
        if len(suspects) and not among(suspects, progress.unseen_points()).any():
            draws = Draws(suspects, np.zeros(1, np.int64), ("repeat",)).then(draws)
        if len(owed := self._owed(state, draws, progress)):
            draws = draws.then(Draws.of(owed))
        if not shared:
            draws = draws._replace(groups=np.arange(len(draws.groups)))
        seeds = self._seeds(state.runs, draws, rng, progress)
        values = state.runs.values[~state.runs.failed]
        blind = nothing or bool(wandering and np.ptp(values) < abs(values[0]) / CLIFF)
        return Batch(draws.points, seeds, draws.groups, draws.roles, np.empty((len(seeds), 0)), blind)

    def _owed(self, state: State, draws: Draws, progress: Progress) -> Array:
        """The start and the look's points, as far as they are due and neither have run nor are about to."""
        look, points = self.family.look, self.domain.start[None]
        if (progress.proposed and not state.fit) or state.seen > self.family.capacity:
            return points[:0]  # the archive may not hold all that has run
        if progress.proposed + len(draws.points) >= (look.after if state.seen == state.spent else look.after_imports):
            points = np.r_[points, self._sights(progress.seed)[state.spread : look.runs]]
        points = self._unrun(state, points)
        return points[~among(points, np.r_[draws.points, progress.unseen_points()])] if len(points) else points

    def _unrun(self, state: State, points: Array) -> Array:
        return points[(sites_of(self.family.encode(points))[:, None] != state.runs.sites).all(1)]

    def _needs_an_opening(self, state: State) -> bool:
        """Imports that huddle far from the start would hold the search where they are."""
        return state.spread < self.domain.size and bool(len(self._unrun(state, self.domain.start[None])))

    def _scouts(self, state: State, fit: Fit, rng: np.random.Generator, chance: float) -> Array:
        return Scouts.of(self.family, state.position, fit, state.runs, rng).sent(self.due(state), chance)

    def _seeds(self, runs: Observations, draws: Draws, rng: np.random.Generator, progress: Progress) -> Integers:
        """A run that is alone in its batch shares the seed of the runs before, so that they can be compared."""
        seeds = draw_seeds(rng, draws.groups.max() + 1)[draws.groups]
        if len(seeds) == 1 and self.family.shares_seeds and not len(progress.unseen_points()) and len(runs):
            sharers = runs.points[runs.seeds == runs.seeds[-1]]
            if runs.seeds[-1] and len(sharers) < SHARERS and not among(self.family.encode(draws.points), sharers)[0]:
                return runs.seeds[-1:]
        return seeds

    def _wandering(self, state: State, fit: Fit, finished: int) -> float:
        """The share of batches that look across the space, while noise may hide that all runs are on one plateau."""
        if self.family.local(state.position):
            return state.runs.only_noise * WANDERING / (1 + finished / 100)
        plain = (state.runs.limits[..., 0] > 0).any() or self.domain.terms or finished < 2 * FIRST_LOOK
        return 0.0 if plain or fit.tells_apart(state.runs, state.position.leaders[0]) else ON_A_PLATEAU

    def _has_found_nothing(self, state: State, finished: int) -> bool:
        """Whether all runs have failed, which a study does not pass on, or tied, be it only on a broken limit."""
        if state.runs.failed.all():
            return finished >= max(FIRST_LOOK, 0 if state.seen else self.due(state))
        if not self.domain.limits and np.nanmax(state.runs.values) > np.nanmin(state.runs.values):
            return False
        runs = state.runs[~state.runs.failed]
        stuck = ((excesses := runs.limits[..., 0])[0] > 0) & (np.ptp(excesses, axis=0) == 0)
        return bool(stuck.any() or not runs.differ) and len(np.unique(runs.sites)) >= 4

    def recommend(self, state: State) -> Recommendation:
        position, fit = self.family.standing(state.position, state.fit)
        return nominate(self.family, state.runs, position, fit, state.walls)

    def describe(self, state: State) -> Summary:
        return self.family.describe(*self.family.standing(state.position, state.fit), state.runs)
