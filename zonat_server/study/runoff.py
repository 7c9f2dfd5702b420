"""From candidates to one answer: who runs next, who leads, and when the leader falls back.

All of it is read off a round's stored trials, so it survives a restart. Values are signed so that less is better.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from zonat_client.records import Role
from zonat_server.arrays import Array
from zonat_server.optimizers.base import CONFIDENCE, Excesses, Recommendation, Rival
from zonat_server.optimizers.units import LARGEST
from zonat_server.store.rows import TrialRow
from zonat_server.study.feasibility import BROKEN, LIKELY, SURE, carried_over, chances, unknown, updated
from zonat_server.study.intervals import Runs, exact_mean, finite, gain_interval, mean_interval, unit_of
from zonat_server.study.looks import settled
from zonat_server.study.space import pack, unpack

RACE_SHARE = 0.45  # of the runs that are left, at most
FEWEST_AT_START = 3  # runs: Student's interval from two hides even a plain gain
FAIR_TRIAL = 8  # runs of the start
SHORTEST_STAGE = 3  # pairs that are worth another wait for results
HOPE = 1.0  # standard errors by which a rival may trail and still race
SURPRISE = 3.0  # standard errors by which runs must contradict the model to overrule it
RARE_COST = 25  # runs for each that it strikes, at least
MARGIN = 0.05  # of feasibility, by which a candidate counts as the likelier
RESERVE = 5.0  # standard errors
LEAST_FAILURE_RATE, UNLUCKY = 0.01, 0.02  # failures with less chance than this rule a candidate out
PAST_ROUNDS = 3  # with more, the luckiest of their answers would flatter
SIDES = Role.CONFIRM, Role.CONFIRM_START, Role.COMPARE  # of a comparison: the answer, the start, a user's setting
ADDED = struct.Struct("<IB")  # the memo of its runs: the comparison's number, and the side


@dataclass(eq=False)
class Candidate:
    point: bytes
    values: Runs = field(default_factory=dict)
    failures: int = 0
    gap: float = 0.0  # to the method's recommendation, by the model
    doubt: float = np.inf
    promise: float = np.inf  # a value that it beats even if the model misjudged the recommendation
    estimate: tuple[float, float] = np.nan, np.nan  # the model's value and standard error
    prior: Excesses | None = None
    excesses: list[bytes] = field(default_factory=list)  # of its runs
    rare_cost: float = 0.0  # by the model
    outcomes: dict[int, list[bool]] = field(default_factory=dict)  # whether each run failed, by its scenario

    def name(self, named: Recommendation | Rival) -> None:
        """A candidate that has run keeps the estimates that it first ran with."""
        if self.prior is None:
            self.estimate, self.prior = (named.value, named.standard_error), named.excesses

    def prior_after(self, other: "Candidate") -> Excesses | None:
        """The model's estimate of its limits, given how the runs of `other` have corrected the model."""
        modelled = self.prior and len(self.prior.means) and np.isfinite(self.prior.standard_errors).all()
        if modelled and self.prior and other.prior and len(other.prior.means) and other is not self:
            return carried_over(self.prior, other.prior, other.limits)
        return self.prior

    @property
    def memo(self) -> bytes:
        """The model's estimates, as a trial stores them."""
        return pack(np.r_[self.estimate, *(self.prior or ())][None])[0]

    @property
    def limits(self) -> Excesses:
        count = len(self.excesses[0]) // 8 if self.excesses else 0
        prior = self.prior if self.prior and len(self.prior.means) >= count else unknown(np.full(count, np.nan))
        return updated(prior, unpack(self.excesses, count))

    @property
    def violations(self) -> Array:
        """Of each limit, in the mean and in a typical run. Only the model adds rare excesses to a mean."""
        means = self.limits.means
        return np.r_[means, np.median(unpack(self.excesses, len(means)), 0) if self.excesses else means].clip(0)

    @property
    def feasibility(self) -> float:
        return float(chances(self.limits).prod())

    @property
    def sureness(self) -> float:
        """By how many standard errors it keeps its limits, up to RESERVE."""
        return float(min(special.ndtri(self.feasibility), RESERVE))

    def may_replace(self, leader: "Candidate") -> bool:
        return self.feasibility >= np.clip(leader.feasibility, LIKELY, CONFIDENCE)

    @property
    def tried(self) -> int:
        return len(self.values) + self.failures

    @property
    def mean(self) -> float:
        return exact_mean(list(self.values.values()))

    def unseen_beside(self, leader: "Candidate") -> float:
        """How much worse than its runs it may be, since a few runs mostly miss a rare cost."""
        return max(self.rare_cost - leader.rare_cost, 0) * RARE_COST / (RARE_COST + len(self.values))

    def as_safe_as(self, leader: "Candidate") -> bool:
        return self.failures * leader.tried <= leader.failures * self.tried

    def scenarios_where(self, failed: bool) -> set[int]:
        """Those in which all of its runs failed, or none did."""
        return {scenario for scenario, each in self.outcomes.items() if set(each) == {failed}}

    def fails(self, by_chance: float) -> bool:
        rate = min(max(by_chance, LEAST_FAILURE_RATE), 1)
        counts = (self.failures, self.tried), *((sum(each), len(each)) for each in self.outcomes.values())
        return any(lost and special.bdtrc(lost - 1, tried, rate) < UNLUCKY for lost, tried in counts)


def is_added(trial: TrialRow) -> bool:
    """By `compare`."""
    return len(trial.memo) == ADDED.size


def confirming(trials: Sequence[TrialRow]) -> list[TrialRow]:
    """Without the runs of the user's settings. Others that `compare` has added take the role that they stand in for."""
    roles = (SIDES[ADDED.unpack(trial.memo)[1]] if is_added(trial) else trial.role for trial in trials)
    return [replace(trial, role=role) for trial, role in zip(trials, roles, strict=True) if role != Role.COMPARE]


def results_by_point(trials: Sequence[TrialRow], sign: float) -> dict[bytes, Candidate]:
    found: dict[bytes, Candidate] = {}
    for trial in trials:
        candidate = found.setdefault(trial.point, Candidate(trial.point))
        candidate.failures += trial.failure is not None
        if trial.memo and not is_added(trial):
            value, error, *limits = np.frombuffer(trial.memo, "<f8").tolist()
            candidate.estimate, candidate.prior = (value, error), Excesses(*np.reshape(limits, (3, -1)))
        if trial.value is not None or trial.failure is not None:
            candidate.outcomes.setdefault(trial.scenario, []).append(trial.value is None)
        if trial.value is not None:
            candidate.excesses.append(trial.excesses)
            candidate.values[trial.grp] = sign * trial.value
    return found


def note_rare_costs(found: Recommendation, *candidates: Candidate) -> None:
    for candidate in candidates:
        candidate.rare_cost = found.rare_cost(unpack([candidate.point], len(found.point))[0])


def loses(leader: Candidate, other: Candidate, noise: Array) -> bool:
    """Whether the runs show `other` to be the better, by more than they may have missed."""
    if not leader.values or not other.values:
        return bool(other.values and leader.failures)
    runs = other.values
    if len(runs) == 1:  # one below all that the search expected may be a spike, so it counts as that far above
        best = float(leader.estimate[0])
        runs = {group: finite(np.fmax(value, best + (best - value))) for group, value in runs.items()}
    if interval := gain_interval(runs, leader.values, noise):
        return interval[1] + other.unseen_beside(leader) < 0
    ours, theirs = mean_interval(leader.values, noise), mean_interval(runs, noise)
    return bool(ours and theirs and ours[0] > theirs[1] + other.unseen_beside(leader))


def fallback(leader: Candidate, others: Sequence[Candidate], noise: Array, start: bytes) -> Candidate:
    """The best of those that have clearly beaten the leader, or do better by limits that it breaks; or the leader.

    One that is chosen for its limits comes as a copy, whose prior has the bad news of the leader.
    """
    as_safe = [other for other in others if other.as_safe_as(leader)]
    better = [other for other in as_safe if other.may_replace(leader) and loses(leader, other, noise)]
    if leader.feasibility < LIKELY:
        ran = [other for other in others if other.values and not other.fails(leader.failures / max(leader.tried, 1))]
        ran = [replace(other, prior=other.prior_after(leader)) for other in ran if other is not leader]
        if leader.feasibility >= BROKEN:  # a doubt is not worth the whole gain
            ran = [other for other in ran if other.point != start or other.mean < leader.mean]
        kept = [other for other in ran if other.feasibility >= LIKELY]
        likelier = [other for other in ran if other.feasibility > leader.feasibility + MARGIN]
        nearer = [other for other in likelier if (other.violations <= leader.violations).all()]
        sure = [other for other in kept if other.feasibility >= SURE]
        better = sure if any(other.point != start for other in sure) else kept or nearer
    return min(better, key=lambda other: other.mean + other.unseen_beside(leader), default=leader)


def standing(
    trials: Sequence[TrialRow], past: Sequence[TrialRow], found: Recommendation, noise: Array, start: bytes, sign: float
) -> Candidate:
    """The answer by the round's runs, of which some confirm. A published method's stands whatever they show.

    What the latest of the `past` rounds confirmed is there to fall back on, so that more budget loses no good answer.
    """
    recent = [t for t in past if t.role == Role.CONFIRM and (past[-1].round or 0) - (t.round or 0) < PAST_ROUNDS]
    candidates = results_by_point([*recent, *trials], sign)
    note_rare_costs(found, *candidates.values())
    last = candidates[[trial.point for trial in trials if trial.role == Role.CONFIRM][-1]]
    if found.rivals is None:
        return last
    others = list(candidates.values())
    # The last stage may have been the first to run it in some scenario.
    if last.values and last.fails(found.failure_rate) and (barred := last.scenarios_where(failed=True)):
        others = [each for each in others if barred <= each.scenarios_where(failed=False)]
        last = min((each for each in others if each.may_replace(last)), key=lambda each: each.mean, default=last)
    return fallback(last, others, np.delete(noise, found.spikes), start)


def _skewness(noise: Array) -> float:
    centred = (noise - exact_mean(noise)) / unit_of(noise) if len(noise) else noise
    return float(np.mean(centred**3) / centred.std() ** 3) if centred.any() else 0.0


class RunOff:
    def __init__(self, trials: Sequence[TrialRow], found: Recommendation, start: bytes, sign: float) -> None:
        self.found, self.start, self.all_noise = found, start, np.empty(0) if found.noise is None else found.noise
        self.noise = np.delete(self.all_noise, found.spikes)
        self.candidates = candidates = results_by_point(trials, sign)
        (recommended,) = pack(found.point[None])
        named, self.rivals = candidates.setdefault(recommended, Candidate(recommended)), []
        named.name(found)
        for rival in found.rivals or ():
            (point,) = pack(rival.point[None])
            candidate = candidates.setdefault(point, Candidate(point))
            candidate.name(rival)
            if not candidate.tried:
                candidate.prior = candidate.prior_after(named)
            if np.isfinite(rival.value):
                candidate.gap, candidate.doubt = rival.value - found.value, rival.doubt
            if rival.independent:
                candidate.promise = np.fmin(rival.value + SURPRISE * rival.standard_error, LARGEST)
            self.rivals.append(candidate)
        at_start = candidates.setdefault(start, Candidate(start))
        at_start.prior = at_start.prior or (found.excesses and unknown(found.excesses.noises))
        confirmed = [trial.point for trial in trials if trial.role == Role.CONFIRM] or [recommended]
        self.leader = candidates.setdefault(confirmed[-1], Candidate(confirmed[-1]))
        self.first = confirmed[0] == confirmed[-1]  # the leader is still the one that the model named
        self.planned = len(trials)
        note_rare_costs(found, *candidates.values())

    def next_runs(self, left: int, usual: int) -> list[list[tuple[Role, bytes]]]:
        """The next stage, as groups that share a seed: a race if the leader is untried, or else its confirmation.

        Runs beyond the `usual` number were kept to show the gain, so none of them races.
        """
        ample = self.planned + left > usual
        leader = self._winner(left, ample) if self.found.rivals is not None and self.leader.tried else self.leader
        self.candidates[leader.point] = leader
        start = [(Role.CONFIRM_START, self.start)] * (leader.point != self.start)
        at_start = self.candidates[self.start]
        start *= bool(at_start.values or at_start.failures < 2)
        own = [(Role.CONFIRM, leader.point)]
        if self._unlucky(leader, left):
            return [own]
        if self.found.rivals is not None and not leader.tried and (racing := min(left, usual)) > 2:
            hopeful = self._hopeful(leader, racing)[: (racing - 2) // 3] if not self.planned else []
            group = own + [(Role.RUNOFF, rival.point) for rival in hopeful] + start * (not self.planned)
            groups = [group] * max(1, int(RACE_SHARE * racing / max(len(group), 2)))
            if (reserve := self._reserve(leader)) and reserve not in hopeful and left > len(group) * len(groups) + 2:
                groups[0] = [*group, (Role.RUNOFF, reserve.point)]
            return groups

        # The start gets a third of the runs of the two. With more than the usual runs, it goes on until all is settled.
        wanted = (left + leader.tried + at_start.tried + 1) // 3 - at_start.tried
        if at_start.tried + left // 2 >= FEWEST_AT_START:
            wanted = max(wanted, FEWEST_AT_START - at_start.tried)
        paired = min(max(wanted, 0), left // 2) if start and left + leader.tried > 2 else 0
        if start and ample:
            if min(paired, left // 2 - paired) >= SHORTEST_STAGE:
                return [own + start] * paired
            if not settled(at_start.values, leader.values, self.all_noise, left // 2, self.found.unshared):
                paired = left // 2
        return [own + start] * paired + [own] * (left - 2 * paired)

    def _unlucky(self, leader: Candidate, left: int) -> bool:
        """Whether it has only failed, as often as chance explains, and runs are left for a rival after one more try."""
        return bool(leader.failures and not leader.values and not leader.fails(self.found.failure_rate) and left > 2)

    def _hopeful(self, leader: Candidate, left: int) -> list[Candidate]:
        """The rivals that may win, if the race is long enough to tell, and any that the model takes for a tie."""
        # A skewness of s is about that of a cost in one run of s². A race that would miss it favours the risky.
        if _skewness(self.noise) > max(RARE_COST, RACE_SHARE * left / 3) ** 0.5:
            return []
        resolution = self._deviation() / np.sqrt(RACE_SHARE * left / 3)
        rivals = [rival for rival in self.rivals if rival is not leader and rival.point != self.start]
        return [each for each in rivals if each.gap <= HOPE * each.doubt and not 0 < each.doubt < resolution / 2]

    def _reserve(self, leader: Candidate) -> Candidate | None:
        """The safest rival gets one run, so that there is more than the start to fall back on if a limit breaks."""
        safer = [each for each in self.rivals if each.sureness > leader.sureness and each.point != self.start]
        return min(safer, key=lambda each: (-each.sureness, each.gap), default=None)

    def _deviation(self) -> float:
        """Of a run, less what its seed shares with the others of a race."""
        unit = unit_of(self.noise)
        return unit * float(np.std(self.noise / unit)) * self.found.unshared**0.5 if len(self.noise) else 0.0

    def _safer(self, rivals: list[Candidate]) -> Candidate | None:
        """The best that surely keeps the limits, or else the likeliest. A mere doubt is not worth half the gain."""
        leader, start = self.leader, self.candidates[self.start]
        rivals = [each for each in rivals if each.feasibility > max(leader.feasibility + MARGIN, LIKELY)]
        if leader.feasibility >= LIKELY and leader.values and start.values:
            rivals = [each for each in rivals if not 0 < (start.mean - leader.mean) / 2 < each.gap]
        if sure := [each for each in rivals if each.feasibility >= CONFIDENCE]:
            return min(sure, key=lambda each: each.gap)
        return max(rivals, key=lambda each: each.feasibility, default=None)

    def _winner(self, left: int, ample: bool) -> Candidate:
        leader, rate = self.leader, self.found.failure_rate
        others = [other for other in self.candidates.values() if other is not leader and not other.fails(rate)]
        if leader.feasibility < SURE and (safer := self._safer([other for other in others if other in self.rivals])):
            return safer
        others = [other for other in others if other.may_replace(leader)]
        untried = [other for other in others if not other.tried and other.promise < np.inf]
        spare = min(untried, key=lambda other: other.promise, default=None)
        if self._unlucky(leader, left):
            return leader
        # One that has only failed, and gets no further try, yields to a rival: the next stage can be the last.
        if (ruled_out := leader.fails(rate)) or not leader.values:
            ran = [other for other in others if other.values and (ruled_out or other.point != self.start)]
            return spare or min(ran, key=lambda other: other.mean, default=leader)

        # The start may be far noisier than the leader. Where both run on anyway, a few lucky runs decide nothing.
        start = self.candidates[self.start]
        if patient := ample and start.tried < FAIR_TRIAL and leader.feasibility >= LIKELY:
            others = [other for other in others if other is not start]
        winner = fallback(leader, others, self.noise, self.start)
        if winner is leader and self.first:
            others = [other for other in others if other.point != self.start and other.as_safe_as(leader)]
            gaps = [(self._gap(other), at) for at, other in enumerate(others)]
            gap, at = min(gaps, default=(0.0, 0))
            winner = others[at] if gap < 0 else leader
        # A point that ran well in the search need not have raced to beat a leader that the model misjudged.
        # Late on, too few runs are left to check it, so there must be no gain to lose.
        behind = bool(start.values) and leader.mean > start.mean
        # A rare cost might explain its runs too, but it costs less to change for nothing than to stay on a wall.
        usual = np.minimum(self.noise, np.quantile(self.noise, 0.9, method="lower")) if len(self.noise) else self.noise
        interval = mean_interval(winner.values, usual) if behind or 2 * leader.tried <= max(left, 2) else None
        lost_to_the_start = winner is not leader and winner.point == self.start
        if spare and behind and len(leader.values) == 1 and not patient:  # a tiny budget leaves one run, and no test
            lost_to_the_start |= leader.mean > spare.promise
        return spare if spare and (lost_to_the_start or (interval and interval[0] > spare.promise)) else winner

    def _gap(self, other: Candidate) -> float:
        """Equation (16): its gap to the leader, from the model's and from the runs on shared seeds."""
        ours, theirs = self.leader.values, other.values
        pairs = np.array([(theirs[group], ours[group]) for group in theirs if group in ours])
        if not len(pairs):
            return np.inf
        unit = unit_of(pairs, self.noise)
        gaps, count = (pairs / unit) @ [1, -1] + other.unseen_beside(self.leader) / unit, len(pairs)
        # The search's noise stands in for what few pairs cannot show, and counts for two of them.
        variance = (count * gaps.var() + 4 * (self._deviation() / unit) ** 2) / (count + 1) / count
        prior, doubt = np.clip([other.gap, other.doubt], -1e100 * unit, 1e100 * unit) / unit
        doubt = max(doubt**2, (gaps.mean() - prior) ** 2 - SURPRISE**2 * variance)
        return float(prior + (gaps.mean() - prior) * doubt / (doubt + variance + 1e-300))
