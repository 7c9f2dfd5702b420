"""The queries, on a connection that is inside a transaction."""

import dataclasses
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from operator import attrgetter
from typing import Any

from zonat_client import limits
from zonat_server.store.rows import DUE_PROPOSED, QUEUED, LogEntry, Standing, StudyRow, TrialRow
from zonat_server.store.schema import FORMAT

_STUDY = [field.name for field in dataclasses.fields(StudyRow)]
_TRIAL = [field.name for field in dataclasses.fields(TrialRow)]
_COUNTERS = _STUDY[_STUDY.index("uid") :]
_PROGRESS = _TRIAL[_TRIAL.index("state") : _TRIAL.index("params")]
# sqlite3 takes five times as long to bind None as a number.
_KNOWN_AT_THE_END = ("finished_at", "value", "failure", "outputs", "excesses")
_KNOWN_WHILE_OPEN = [column for column in _TRIAL if column not in _KNOWN_AT_THE_END]
_study_values, _counter_values = attrgetter(*_STUDY[1:]), attrgetter(*_COUNTERS, "id")
_trial_values, _progress_values = attrgetter(*_TRIAL), attrgetter(*_PROGRESS, "study", "id")
_open_values = attrgetter(*_KNOWN_WHILE_OPEN)

_INSERT_STUDY = f"INSERT INTO studies VALUES (NULL{', ?' * len(_STUDY[1:])})"
_UPDATE_STUDY = f"UPDATE studies SET {' = ?, '.join(_COUNTERS)} = ? WHERE id = ?"
_INSERT_TRIAL = f"INSERT INTO trials VALUES (?{', ?' * len(_TRIAL[1:])})"
_INSERT_OPEN = f"INSERT INTO trials ({', '.join(_KNOWN_WHILE_OPEN)}) VALUES (?{', ?' * len(_KNOWN_WHILE_OPEN[1:])})"
_UPDATE_TRIAL = f"UPDATE trials SET {' = ?, '.join(_PROGRESS)} = ? WHERE study = ? AND id = ?"
_BEFORE_OUTPUTS = ", ".join(_TRIAL[: _TRIAL.index("outputs")])
_OPEN = "INDEXED BY open_trials WHERE study = ? AND due IS NOT NULL"
_FIRST_CHARGED = "WHERE study = ? AND attempt > 0 AND state != 'refunded' ORDER BY id LIMIT ?"
_AMONG = "WHERE study = ? AND id IN (SELECT value FROM json_each(?))"


class Tables:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run, self._run_many = connection.execute, connection.executemany
        self.format = FORMAT  # an older one can only be read

    @property
    def _outputs(self) -> str:
        return "outputs, excesses, scenario" if self.format > 1 else "NULL, x'', 0"

    def study(self, name: str) -> StudyRow | None:
        row = self._run("SELECT * FROM studies WHERE name = ?", (name,)).fetchone()
        return StudyRow(*row) if row else None

    def studies(self, after: str, count: int) -> list[StudyRow]:
        rows = self._run("SELECT * FROM studies WHERE name > ? ORDER BY name LIMIT ?", (after, count))
        return [StudyRow(*row) for row in rows]

    def insert_study(self, study: StudyRow, problem: str, objective: dict[str, str]) -> None:
        study.id = self._run(_INSERT_STUDY, _study_values(study)).lastrowid or 0
        self._run("INSERT INTO definitions VALUES (?, ?, ?)", (study.id, problem, json.dumps(objective)))

    def update_study(self, study: StudyRow) -> None:
        self._run(_UPDATE_STUDY, _counter_values(study))

    def delete_study(self, study: int) -> None:
        self._run("DELETE FROM studies WHERE id = ?", (study,))

    def problem(self, study: int) -> str:
        return self._run("SELECT problem FROM definitions WHERE study = ?", (study,)).fetchone()[0]

    def objective(self, study: int) -> dict[str, str]:
        return json.loads(self._run("SELECT objective FROM definitions WHERE study = ?", (study,)).fetchone()[0])

    def set_objective(self, study: int, objective: dict[str, str]) -> None:
        self._run("UPDATE definitions SET objective = ? WHERE study = ?", (json.dumps(objective), study))

    def _trials(self, clause: str, *arguments: Any) -> list[TrialRow]:
        return list(self._each_trial(clause, *arguments))

    def _each_trial(self, clause: str, *arguments: Any) -> Iterator[TrialRow]:
        return starmap(
            TrialRow, self._run(f"SELECT {_BEFORE_OUTPUTS}, {self._outputs} FROM trials {clause}", arguments)
        )

    def insert_trials(self, trials: Iterable[TrialRow]) -> None:
        self._run_many(_INSERT_TRIAL, map(_trial_values, trials))

    def insert_open_trials(self, trials: Iterable[TrialRow]) -> None:
        self._run_many(_INSERT_OPEN, map(_open_values, trials))

    def update_trials(self, trials: Iterable[TrialRow]) -> None:
        self._run_many(_UPDATE_TRIAL, map(_progress_values, trials))

    def lease_trials(self, study: int, ids: Sequence[int], now: float, lease: float, worker: str) -> None:
        self._run(
            f"""UPDATE trials SET state = 'running', attempt = attempt + 1, worker = ?, lease = ?, due = ?,
            issued_at = ? {_AMONG}""",
            (worker, lease, now + lease, now, study, json.dumps(ids)),
        )

    def standings(self, study: int, ids: Sequence[int]) -> dict[int, Standing]:
        query = f"SELECT id, round, attempt, due, told_attempt, value, outputs FROM trials {_AMONG}"
        return {row[0]: Standing(*row) for row in self._run(query, (study, json.dumps(ids)))}

    def close_trials(self, study: int, closed: Iterable[Standing], now: float) -> None:
        self._run_many(
            """UPDATE trials SET due = NULL, finished_at = ?1, told_attempt = ?2, value = ?3, failure = nullif(?4, ''),
            message = ?5, state = CASE ?4 WHEN '' THEN 'succeeded' ELSE 'failed' END, outputs = nullif(?6, ''),
            excesses = CAST(?7 AS BLOB) WHERE study = ?8 AND id = ?9""",
            (
                (
                    now,
                    t.told_attempt,
                    t.value,
                    t.failure or "",
                    t.message,
                    t.outputs or "",
                    t.excesses or "",
                    study,
                    t.id,
                )
                for t in closed
            ),
        )

    def delete_trials(self, trials: Iterable[TrialRow]) -> None:
        self._run_many("DELETE FROM trials WHERE study = ? AND id = ?", ((t.study, t.id) for t in trials))

    def trials_by_id(self, study: int, ids: Sequence[int]) -> dict[int, TrialRow]:
        return {trial.id: trial for trial in self._trials(_AMONG, study, json.dumps(ids))}

    def trial_page(self, study: int, after: int, count: int) -> list[TrialRow]:
        """It ends early once its outputs fill a reply."""
        page, size = [], 0
        clause = "WHERE study = ? AND id > ? AND state != ? ORDER BY id LIMIT ?"
        for trial in self._each_trial(clause, study, after, QUEUED, count):
            page.append(trial)
            if (size := size + len(trial.outputs or "")) > limits.REPLY_BYTES:
                break
        return page

    def all_trials(self, study: int) -> list[TrialRow]:
        return self._trials("WHERE study = ? ORDER BY id", study)

    def set_told_attempts(self, study: int, attempt: int) -> None:
        """Of every trial that was issued."""
        self._run("UPDATE trials SET told_attempt = ? WHERE study = ? AND attempt > 0", (attempt, study))

    def charged_trials(self, study: int, count: int = -1) -> list[TrialRow]:
        """The first `count` that were issued and not refunded."""
        return self._trials(_FIRST_CHARGED, study, count)

    def any_open_among_first(self, study: int, count: int) -> bool:
        query = f"SELECT 1 FROM (SELECT due FROM trials {_FIRST_CHARGED}) WHERE due IS NOT NULL LIMIT 1"
        return bool(self._run(query, (study, count)).fetchone())

    def confirmation_trials(self, study: int, number: int) -> list[TrialRow]:
        return self._trials("WHERE study = ? AND round = ? ORDER BY id", study, number)

    def count_confirmation(self, study: int, number: int) -> tuple[int, int]:
        """A round's trials after its search, and those of them that have no result yet."""
        query = "SELECT count(*), count(due) FROM trials WHERE study = ? AND round = ?"
        return self._run(query, (study, number)).fetchone()

    def ready_trials(self, study: int, count: int = -1) -> list[TrialRow]:
        """Those that may be handed out, in the order in which they go."""
        return self._trials(f"{_OPEN} AND due <= ? ORDER BY due, id LIMIT ?", study, DUE_PROPOSED, count)

    def leased_trials(self, study: int, ending_by: float = float("inf")) -> list[TrialRow]:
        return self._trials(f"{_OPEN} AND due > ? AND due <= ? ORDER BY id", study, DUE_PROPOSED, ending_by)

    def count_leases(self, study: int, now: float) -> int:
        return self._run(f"SELECT count(*) FROM trials {_OPEN} AND due > ?", (study, now)).fetchone()[0]

    def open_points(self, study: int) -> list[bytes]:
        return [row[0] for row in self._run(f"SELECT point FROM trials {_OPEN} ORDER BY id", (study,))]

    def restart_leases(self, now: float, longest: float) -> None:
        self._run("UPDATE trials SET due = max(due, ? + min(lease, ?)) WHERE due > ?", (now, longest, DUE_PROPOSED))

    def append_log(self, study: StudyRow, ids: Sequence[int]) -> None:
        self._run(
            "INSERT INTO log (study, position, trial, budget) SELECT ?, ? + key, value, ? FROM json_each(?)",
            (study.id, study.logged + 1, study.budget, json.dumps(ids)),
        )
        study.logged += len(ids)

    def force_update(self, study: int, position: int) -> None:
        self._run("UPDATE log SET forces_update = 1 WHERE study = ? AND position = ?", (study, position))

    def log(self, study: int, after: int, last: int) -> list[LogEntry]:
        rows = self._run(
            f"""SELECT position, budget, forces_update, grp, role, seed, value, point, memo, {self._outputs}
            FROM log CROSS JOIN trials ON trials.study = log.study AND trials.id = log.trial
            WHERE log.study = ? AND position > ? AND position <= ? ORDER BY position""",
            (study, after, last),
        )
        return list(map(LogEntry._make, rows))

    def reply(self, study: int, request: str) -> Any:
        row = self._run("SELECT reply FROM replies WHERE study = ? AND request = ?", (study, request)).fetchone()
        return json.loads(row[0]) if row else None

    def save_reply(self, study: int, request: str, reply: Any) -> None:
        self._run("INSERT INTO replies VALUES (?, ?, ?)", (study, request, json.dumps(reply)))

    def checkpoint(self, study: int) -> tuple[int, bytes] | None:
        return self._run("SELECT position, state FROM checkpoints WHERE study = ?", (study,)).fetchone()

    def save_checkpoint(self, study: int, position: int, state: bytes) -> None:
        self._run("INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?)", (study, position, state))
