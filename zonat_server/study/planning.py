"""New trials: the method's proposals, then the run-off and the confirmation of its answer."""

from dataclasses import dataclass

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.base import Progress
from zonat_server.store.database import Database
from zonat_server.store.rows import StudyRow, TrialRow
from zonat_server.study.budget import search_room
from zonat_server.study.confirmation import next_stage
from zonat_server.study.front import checks
from zonat_server.study.learner import PROPOSALS, Learner
from zonat_server.study.ledger import Ledger
from zonat_server.study.space import pack


def _basis(study: StudyRow) -> tuple[object, ...]:
    return study.id, study.batches, study.budget, study.planned, study.imported, study.round


@dataclass(frozen=True)
class Plan:
    """Made outside any transaction, as a fit may be slow."""

    basis: tuple[object, ...]
    batches: list[list[TrialRow]]
    freezes: bool
    blind: bool = False

    def adopt(self, ledger: Ledger) -> list[TrialRow]:
        """The trials, for the caller to store, unless another call has planned or changed the budget meanwhile."""
        if _basis(ledger.study) != self.basis:
            return []
        for batch in self.batches:
            ledger.number(batch)
        ledger.study.batches += len(self.batches)
        ledger.study.frozen = self.freezes
        return [trial for batch in self.batches for trial in batch]


def plan(database: Database, learner: Learner, study: StudyRow, wanted: int) -> Plan:
    if search_room(study) > 0:
        return _proposals(database, learner, study, wanted)
    stage = checks if len(learner.spec.goals) > 1 else next_stage
    return Plan(_basis(study), [stage(database, learner, study)], freezes=True)


def _proposals(database: Database, learner: Learner, study: StudyRow, wanted: int) -> Plan:
    """Whole batches, until there are `wanted` trials or the search's budget is planned."""
    space, room = learner.space, search_room(study)
    batches: list[list[TrialRow]] = []
    count, blind = 0, False

    def unseen_points() -> Array:
        with database.read() as tables:
            running = tables.open_points(study.id)
        return learner.points([*running, *learner.unlearnt, *(trial for batch in batches for trial in batch)])

    with learner.caught_up(database, study) as state:
        while count < min(wanted, room):
            progress = Progress(study.planned + count, study.unfinished + count, unseen_points, learner.spec.seed or 0)
            rng = learner.random(PROPOSALS, study.batches + len(batches))
            batch = learner.method(study.budget).propose(state, rng, progress)
            if not (len(batch.points) and np.isfinite(batch.points).all()):
                raise ArithmeticError(f"method {learner.spec.method} proposed no finite point")
            points, scenarios = np.hsplit(batch.points, [space.domain.size])
            columns = batch.groups.tolist(), batch.roles, batch.seeds.tolist(), scenarios.sum(1).astype(int).tolist()
            blobs = pack(space.to_rows(points)), pack(points), pack(batch.memos)
            trials = [
                TrialRow(0, 0, group, role, seed, params=params, point=point, memo=memo, scenario=scenario)
                for group, role, seed, scenario, params, point, memo in zip(*columns, *blobs, strict=True)
            ]
            batches.append(trials[: room - count])
            count, blind = count + len(batches[-1]), batch.blind
    learner.save_checkpoint(database, study, now_if_behind=False)
    return Plan(_basis(study), batches, freezes=False, blind=blind)
