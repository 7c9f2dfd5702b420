"""Answering asks from the trials that are waiting, inside one transaction."""

from dataclasses import dataclass

from zonat_client.records import Trials
from zonat_server.store.rows import TrialRow
from zonat_server.study import deadline, views
from zonat_server.study.budget import can_confirm, search_room
from zonat_server.study.learner import Learner
from zonat_server.study.ledger import Ledger
from zonat_server.study.planning import Plan
from zonat_server.study.probation import awaits_slow_runs

PLAIN_LEASE = 86_400.0  # for a caller that does not say, and so may not renew


@dataclass(slots=True)
class Ask:
    count: int
    lease: float | None
    worker: str
    request_id: str


class Issuer:
    """For asks that want `most` trials in all."""

    def __init__(self, ledger: Ledger, learner: Learner, most: int) -> None:
        self._ledger, self._learner, self._most = ledger, learner, most
        self._waiting: list[TrialRow] | None = None
        self.lacking = 0  # the trials that must be planned for the ask that had no answer

    def answer(self, ask: Ask, plan: Plan | None = None) -> Trials | None:
        ledger, learner, row, tables = self._ledger, self._learner, self._ledger.study, self._ledger.tables
        if ask.request_id and (attempts := tables.reply(row.id, f"ask {ask.request_id}")):
            return views.repeated(tables, row, learner, attempts)
        if self._waiting is None:
            ledger.expire_leases()
            if not plan:  # a new budget would make the plan stale
                deadline.keep(ledger, learner)
            self._waiting = tables.ready_trials(row.id, self._most)
        if row.stopped or row.paused:
            return Trials((), views.finished(row))
        held = bool(plan and plan.blind and ask.lease and awaits_slow_runs(tables, row, ledger.now))
        proposed = plan.adopt(ledger) if plan and not held else []
        count = min(ask.count, learner.space.largest_reply)
        waiting = self._waiting[:count]
        ready = [*waiting, *proposed][:count]
        searching = len(ready) < count and search_room(row) > 0 and not held
        # While trials of the search are being handed out, the recommendation waits for the next ask.
        if answered := not (searching or (not ready and can_confirm(tables, row))):
            ledger.issue(waiting, ready[len(waiting) :], ask.lease or PLAIN_LEASE, ask.worker)
            del self._waiting[:count]
        if proposed:
            tables.insert_open_trials(proposed)  # only now, so that those issued at once are written once
        if answered:
            if ask.request_id and ready:
                tables.save_reply(row, f"ask {ask.request_id}", [(t.id, t.attempt) for t in ready])
            return Trials((views.trial(t, learner) for t in ready), views.finished(row))
        if row.imports_pending:
            tables.force_update(row.id, row.logged)
            row.imports_pending = False
        self.lacking = count - len(ready)
        return None
