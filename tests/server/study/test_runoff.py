"""Who races, and who wins, given the model's view and the runs."""

from dataclasses import replace

import numpy as np
import pytest

from zonat_client.records import Role
from zonat_server.optimizers.base import Excesses, Recommendation, Rival
from zonat_server.store.rows import TrialRow
from zonat_server.study.runoff import Candidate, RunOff, fallback, standing
from zonat_server.study.space import pack

START, LEADER, RIVAL = pack(np.array([[0.0], [1], [2]]))
NOISE = np.random.default_rng(0).normal(size=200)


def stages(gap, doubt, values, left=30, failure_rate=0.0, usual=None, **told):
    """The runs of each point in each stage. `values(point, group)` is None for a failure."""
    rivals = (Rival(np.array([2.0]), True, gap, doubt, doubt),)
    found, trials, counts = Recommendation(np.ones(1), 0.0, 0.1, rivals, NOISE, failure_rate), [], []
    found = replace(found, **told)
    while len(trials) < left:
        groups = RunOff(trials, found, START, 1.0).next_runs(left - len(trials), usual or left)
        for number, group in enumerate(groups, len(trials)):
            for role, point in group:
                value = values(point, number)
                trials.append(
                    TrialRow(
                        0, 0, number, role, 1, value=value, failure="error" if value is None else None, point=point
                    )
                )
        points = [point for group in groups for _, point in group]
        counts.append([points.count(point) for point in (LEADER, RIVAL, START)])
    assert len(trials) == left
    return counts, [trial.point for trial in trials if trial.role == Role.CONFIRM][-1]


def levels(leader, rival, start=10):
    return lambda point, group: {LEADER: leader, RIVAL: rival, START: start}[point] + NOISE[group]


@pytest.mark.parametrize(("gap", "doubt"), [(5, 1), (0, 0.01)], ids=["hopeless", "too close to tell"])
def test_with_no_doubt_the_race_costs_nothing(gap, doubt):
    assert np.sum(stages(gap, doubt, levels(0, gap))[0], 0).tolist() == [20, 0, 10]


def test_shared_seeds_let_a_rival_win_by_less_than_the_noise():
    counts, winner = stages(0.1, 1, levels(0, -0.5))
    assert (counts[0], winner) == ([4, 4, 4], RIVAL)


@pytest.mark.parametrize(("unshared", "races"), [(1, False), (0.05, True)])
def test_shared_seeds_let_a_race_tell_closer_rivals_apart(unshared, races):
    assert bool(stages(0, 0.1, levels(0, 0), unshared=unshared)[0][0][1]) == races


@pytest.mark.parametrize(("cost", "expected"), [(0, RIVAL), (0.2, RIVAL), (2, LEADER)])
def test_a_rival_must_win_by_more_than_the_rare_cost_that_its_runs_have_missed(cost, expected):
    assert stages(0.1, 1, levels(0, -0.5), rare_cost=lambda point: cost * (point[0] == 2))[1] == expected


@pytest.mark.parametrize(("spikes", "expected"), [((), LEADER), ((0, 1), RIVAL)])
def test_spikes_that_strike_both_ways_do_not_shield_a_leader_that_keeps_losing(spikes, expected):
    assert stages(0.1, 1, levels(3, 0), noise=np.r_[300, -300, NOISE], spikes=spikes)[1] == expected


def test_a_rival_that_fails_in_the_race_does_not_win_it():
    values = levels(0, -0.5)
    counts, winner = stages(0.1, 1, lambda p, g: None if (p, g) == (RIVAL, 0) else values(p, g), failure_rate=0.05)
    assert (counts[0], winner) == ([4, 4, 4], LEADER)


def test_a_huge_residual_of_the_search_does_not_shield_a_leader_that_ran_far_worse_than_a_known_point():
    assert stages(0.5, 0.1, levels(8, 0.5, 20), left=4, noise=np.r_[300, NOISE[:30]])[1] == RIVAL


@pytest.mark.parametrize(("start", "expected"), [(1, RIVAL), (20, LEADER)])
def test_late_on_an_untried_rival_takes_over_only_from_a_leader_that_trails_the_start(start, expected):
    found = Recommendation(np.ones(1), 0.0, 0.1, (Rival(np.array([2.0]), True, 0.5, 0.1, 0.1),), NOISE)
    sides = (Role.CONFIRM, LEADER, 6), (Role.CONFIRM_START, START, start)
    trials = [TrialRow(0, 0, n, role, 1, value=v + NOISE[n], point=p) for n in range(7) for role, p, v in sides]
    assert RunOff(trials, found, START, 1.0).next_runs(8, 10)[0][0] == (Role.CONFIRM, expected)


def candidate(point, mean, rare_cost, runs=10):
    return Candidate(point, dict(enumerate(mean + 0.1 * np.resize(NOISE, runs))), rare_cost=rare_cost)


@pytest.mark.parametrize(("runs", "expected"), [(5, LEADER), (1000, RIVAL)])
def test_a_rare_cost_counts_only_while_runs_may_have_missed_it(runs, expected):
    leader, rival = candidate(LEADER, 3, 0, runs), candidate(RIVAL, 1, 3, runs)
    assert fallback(leader, [rival], 0.1 * NOISE, START).point == expected


def test_of_two_that_beat_the_leader_the_safe_one_is_fallen_back_on():
    others = [candidate(RIVAL, 1, 6), candidate(START, 2, 0)]
    assert fallback(candidate(LEADER, 10, 0), others, 0.1 * NOISE, START).point == START


@pytest.mark.parametrize(("ours", "lone", "expected"), [(0, -100, LEADER), (50, 2, START), (50, -2, START)])
def test_one_run_may_show_the_leader_to_be_worse_than_expected_but_may_not_win_by_a_spike(ours, lone, expected):
    leader = Candidate(LEADER, dict(enumerate(ours + NOISE[:3])), estimate=(0.0, 0.1))
    assert fallback(leader, [Candidate(START, {0: lone})], NOISE, START).point == expected


def test_runs_that_were_kept_to_show_the_gain_do_not_race():
    assert stages(0.1, 1, levels(0, -0.5), left=200, usual=30)[0][0] == [4, 4, 4]


@pytest.mark.parametrize(("left", "start_runs"), [(4, 1), (6, 3), (7, 3), (13, 4)])
def test_the_start_gets_three_runs_where_they_fit(left, start_runs):
    assert np.sum(stages(5, 1, levels(0, 5), left)[0], 0)[2] == start_runs


@pytest.mark.parametrize(("later", "winner"), [(10, LEADER), (-9, START)])
def test_with_ample_runs_the_start_wins_only_by_more_than_a_few_lucky_ones(later, winner):
    def values(point, group):
        return levels(0, 5, -9 if group < 3 else later)(point, group)

    counts, _ = stages(50, 1, values, left=90, usual=13)
    assert counts[1] == [28, 0, 28]
    assert (counts[2][0] > 0) == (winner == LEADER)


def test_the_model_decides_where_the_runs_hardly_differ():
    assert stages(0.5, 0.6, levels(0, -0.1))[1] == LEADER


def test_a_rival_that_did_not_race_takes_over_from_a_leader_that_the_model_misjudged():
    counts, winner = stages(1, 0.3, levels(8, 1))
    assert (counts[0][1], winner) == (0, RIVAL)


@pytest.mark.parametrize(("failure_rate", "winner"), [(0, RIVAL), (0.4, LEADER)])
def test_failures_rule_the_leader_out_unless_runs_fail_by_chance(failure_rate, winner):
    def values(point, group):
        return None if point == LEADER and group % 2 else levels(0, 1)(point, group)

    assert stages(1, 0.3, values, failure_rate=failure_rate)[1] == winner


@pytest.mark.parametrize("left", range(3, 9))
def test_a_leader_that_has_only_failed_is_not_the_answer_although_runs_fail_by_chance(left):
    def values(point, group):
        return None if point == LEADER else levels(0, 1)(point, group)

    assert stages(1, 0.3, values, left, failure_rate=0.3)[1] == RIVAL


@pytest.mark.parametrize("left", range(1, 14))
def test_any_budget_is_spent_exactly_and_the_leader_runs(left):
    assert stages(0, 1, levels(0, 1), left)[0][0][0] >= 1


@pytest.mark.parametrize(("rate", "winner"), [(0.2, LEADER), (0, RIVAL)])
def test_a_leader_whose_first_run_fails_has_another_if_chance_explains_that(rate, winner):
    def values(point, group):
        return None if (point, group) == (LEADER, 0) else levels(0, 5)(point, group)

    assert stages(5, 1, values, 7, rate)[1] == winner


def after_one_run(excess, *rivals):
    """Who goes on, after the leader, which gains 10 over the start, has run once with this excess."""
    found = Recommendation(np.ones(1), 0.0, 0.1, rivals, NOISE, excesses=estimate(-0.2, 0.1))
    runs = (Role.CONFIRM, LEADER, 0.0, excess), (Role.CONFIRM_START, START, 10.0, -5.0)
    trials = [
        TrialRow(0, 0, 0, role, 1, value=value, point=point, excesses=pack(np.array([[each]]))[0])
        for role, point, value, each in runs
    ]
    return RunOff(trials, found, START, 1.0).next_runs(4, 4)[0][0][1]


def estimate(excess, error):
    return Excesses(np.array([excess]), np.array([error]), np.array([0.2]))


@pytest.mark.parametrize(("excess", "gap", "expected"), [(0.5, 2, RIVAL), (0.5, 8, LEADER), (1.5, 8, RIVAL)])
def test_a_leader_in_doubt_of_its_limit_yields_most_of_its_gain_only_if_it_likely_breaks_it(excess, gap, expected):
    assert after_one_run(excess, Rival(np.array([2.0]), True, gap, 0.1, 0.1, estimate(-3, 0.1))) == expected


@pytest.mark.parametrize(("error", "expected"), [(0.1, START), (np.inf, RIVAL)], ids=["the model", "runs"])
def test_a_misjudged_limit_discredits_a_spare_only_if_it_rests_on_the_same_model(error, expected):
    assert after_one_run(5, Rival(np.array([2.0]), True, 2, 0.1, 0.1, estimate(-1, error))) == expected


def test_a_setting_that_always_fails_in_one_scenario_is_not_excused_by_the_others():
    values = dict.fromkeys(range(20), 0.0)
    assert Candidate(LEADER, values, 3, outcomes={0: [False] * 20, 1: [True] * 3}).fails(0.1)
    assert not Candidate(LEADER, values, 3, outcomes={0: [False] * 10 + [True], 1: [False] * 10 + [True] * 2}).fails(
        0.1
    )


@pytest.mark.parametrize(("failure_rate", "expected"), [(0, START), (0.1, LEADER)])
def test_an_answer_that_fails_in_the_last_scenario_that_it_meets_falls_back_unless_by_chance(failure_rate, expected):
    runs = [(Role.CONFIRM, LEADER, at, 0.0 if at < 4 else None) for at in range(5)]
    trials = [
        TrialRow(0, 0, at, role, 1, value=value, failure="error" if value is None else None, point=point, scenario=at)
        for role, point, at, value in [*runs, (Role.CONFIRM_START, START, 4, 10.0)]
    ]
    found = Recommendation(np.ones(1), 0.0, 0.1, (), NOISE, failure_rate)
    assert standing(trials, [], found, NOISE, START, 1.0).point == expected
