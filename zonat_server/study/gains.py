"""What runs on shared seeds show of the answer beside the start, or beside a setting of the user's."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from zonat_client.records import Best, Comparison, Interval, Role
from zonat_server.arrays import Array
from zonat_server.optimizers.base import Recommendation
from zonat_server.store.rows import TrialRow
from zonat_server.study.feasibility import unknown
from zonat_server.study.history import History
from zonat_server.study.intervals import Runs, exact_mean, finite, gain_interval, mean_interval, share_interval
from zonat_server.study.looks import miss_at, runs_to_settle
from zonat_server.study.runoff import Candidate, is_added, note_rare_costs, results_by_point
from zonat_server.study.scoring import scored


def value_interval(runs: Runs, noise: Array, history: History, at_answer: bool) -> Interval | None:
    """For the mean of one point's runs, in the user's terms."""
    levels = history.levels(noise)
    return history.in_users_terms(
        share_interval(runs, levels) if levels else mean_interval(runs, noise, None, at_answer)
    )


def gain_over(
    trials: Sequence[TrialRow],
    other: Candidate,
    answer: Candidate,
    noise: Array,
    history: History,
    found: Recommendation,
) -> tuple[float, Interval | None, int | None]:
    """The answer's gain, its interval, and the runs that would settle it. `trials` are those of the other side.

    The confirmation and each `compare` is a look, after which the user may stop if the gain pleases.
    """
    note_rare_costs(found, other, answer)
    theirs, ours = other.values, answer.values
    looks = Counter(trial.memo * is_added(trial) for trial in trials if trial.value is not None and trial.grp in theirs)
    counts = list(accumulate(looks.values()))
    searched = history.repeats(trials[0].point)
    counts = [count for count in counts if count + len(searched) > 1] or counts  # one run gave no interval
    gain = finite(exact_mean(list(theirs.values())) - exact_mean(list(ours.values())))
    interval = gain_interval(theirs, ours, noise, miss_at(counts), history.levels(noise), searched)
    interval = interval and (interval[0], finite(interval[1] + other.unseen_beside(answer)))
    return gain, interval, runs_to_settle(gain, interval, counts, len(ours), noise)


def compared(
    best: Best, row: bytes, ran: Sequence[TrialRow], history: History, found: Recommendation, noise: Array
) -> Comparison:
    """The setting `row` beside the answer, by the round's runs and earlier comparisons', as they were told."""
    learner, params = history.learner, history.learner.space.to_params(row)
    limited, sign = bool(learner.space.domain.limits), learner.sign
    if params == best.params and best.confirmed:
        feasibility = best.feasibility if limited else None
        return Comparison(params, best.value, best.interval, 0.0, (0.0, 0.0), best.runs, best.failed_runs, feasibility)
    rows = {each: learner.space.to_params(each) for each in {trial.params for trial in ran}}
    trials = [trial for trial in ran if trial.role == Role.COMPARE and rows[trial.params] == params]
    other = next(iter(results_by_point(scored(learner, trials, found), sign).values()), None)
    if not (other and other.values):
        return Comparison(params, None, None, None, None, 0, other.failures if other else 0)

    # Only seeds on which both have succeeded, as any other run adds noise that nothing cancels. After a new search
    # there may be none.
    own = [trial for trial in ran if rows[trial.params] == best.params and trial.value is not None and best.confirmed]
    own = [trial for trial in own if trial.role != Role.RUNOFF] or own
    if shared := {trial.grp for trial in own} & {*other.values}:
        own, trials = ([trial for trial in some if trial.grp in shared] for some in (own, trials))
    gain = gains = None
    if own:
        (theirs,), (ours, *_) = (
            results_by_point(scored(learner, each, found), sign).values() for each in (trials, own)
        )
        gain, gains, _ = gain_over(trials, theirs, ours, noise, history, found)
    other.prior = found.excesses and unknown(found.excesses.noises)
    return Comparison(
        params=params,
        value=sign * other.mean + 0.0,
        interval=value_interval(other.values, noise, history, at_answer=False),
        gain=gain,
        gain_interval=gains,
        runs=len(other.values),
        failed_runs=other.failures,
        feasibility=other.feasibility if limited else None,
    )
