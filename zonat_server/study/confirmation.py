"""The trials after the search: the run-off, and the confirmation of its winner."""

from zonat_server.optimizers.base import draw_seeds
from zonat_server.store.database import Database
from zonat_server.store.rows import StudyRow, TrialRow
from zonat_server.study.budget import usual_runs
from zonat_server.study.comparing import owed_runs
from zonat_server.study.history import History
from zonat_server.study.learner import CONFIRMATION, Learner
from zonat_server.study.runoff import RunOff, confirming
from zonat_server.study.scoring import next_scenarios, scored
from zonat_server.study.sizing import LEAST_BUDGET, runs_to_show
from zonat_server.study.space import pack, unpack


def wanted_runs(database: Database, learner: Learner, study: StudyRow) -> int:
    """How many runs the noise calls for after the search, or 0 if the usual will do. The caller holds `turn`."""
    if study.budget < LEAST_BUDGET or not learner.parts.plain:  # the search's values are not a risk's
        return 0
    with learner.caught_up(database, study) as state:
        found = learner.method(study.budget).recommend(state)
    usual, left = usual_runs(learner, study.budget), study.budget - study.planned
    return runs_to_show(History(database, learner, study), found, usual, left, study.budget)


def next_stage(database: Database, learner: Learner, study: StudyRow) -> list[TrialRow]:
    """The next stage of the run-off. A trial's memo keeps the model's estimate of its point."""
    space, found = learner.space, learner.recommendation(database, study)
    learner.save_checkpoint(database, study, now_if_behind=True)
    if study.planned >= study.budget:
        return owed_runs(database, learner, study, found)
    with database.read() as tables:
        earlier = confirming(tables.confirmation_trials(study.id, study.round))

    runoff = RunOff(scored(learner, earlier, found), found, pack(space.domain.start[None])[0], learner.sign)
    groups = runoff.next_runs(study.budget - study.planned, usual_runs(learner, study.budget))
    points = list({point for group in groups for _, point in group})
    params = dict(zip(points, pack(space.to_rows(unpack(points, space.domain.size))), strict=True))
    memos = {point: runoff.candidates[point].memo for point in points}
    seeds = draw_seeds(learner.random(CONFIRMATION, study.batches), len(groups)).tolist()
    scenarios = next_scenarios(learner, found, earlier, groups[0][0][1], len(groups))
    return [
        TrialRow(
            *(0, 0, at, role, seeds[at], study.round),
            params=params[point],
            point=point,
            memo=memos[point],
            scenario=scenarios[at],
        )
        for at, group in enumerate(groups)
        for role, point in group
    ]
