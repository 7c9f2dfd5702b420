"""The queries, on a connection that is inside a transaction."""

import dataclasses
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, starmap
from operator import attrgetter, ne
from typing import Any

from zonat_client import limits
from zonat_server.store.rows import DUE_PROPOSED, QUEUED, LogEntry, Placement, Standing, StudyRow, TrialRow
from zonat_server.store.schema import FORMAT

REPLIES_KEPT = 1000  # of each kind of call

_STUDY = [field.name for field in dataclasses.fields(StudyRow)]
_TRIAL = [field.name for field in dataclasses.fields(TrialRow)]
_PROGRESS = _TRIAL[_TRIAL.index("state") : _TRIAL.index("params")]
# sqlite3 takes five times as long to bind None as a number.
_KNOWN_AT_THE_END = ("finished_at", "value", "failure", "outputs", "excesses")
_KNOWN_WHILE_OPEN = [column for column in _TRIAL if column not in _KNOWN_AT_THE_END]
_study_values = attrgetter(*_STUDY[1:])
_trial_values, _progress_values = attrgetter(*_TRIAL), attrgetter(*_PROGRESS, "study", "id")
_open_values = attrgetter(*_KNOWN_WHILE_OPEN)

_INSERT_STUDY = f"INSERT INTO studies VALUES (NULL{', ?' * len(_STUDY[1:])})"
_INSERT_TRIAL = f"INSERT INTO trials VALUES (?{', ?' * len(_TRIAL[1:])})"
_INSERT_OPEN = f"INSERT INTO trials ({', '.join(_KNOWN_WHILE_OPEN)}) VALUES (?{', ?' * len(_KNOWN_WHILE_OPEN[1:])})"
_UPDATE_TRIAL = f"UPDATE trials SET {' = ?, '.join(_PROGRESS)} = ? WHERE study = ? AND id = ?"
_BEFORE_OUTPUTS = ", ".join(_TRIAL[: _TRIAL.index("outputs")])
_OPEN = "INDEXED BY open_trials WHERE study = ? AND due IS NOT NULL"
_FIRST_CHARGED = "WHERE study = ? AND attempt > 0 AND state != 'refunded' ORDER BY id LIMIT ?"
_AMONG = "WHERE study = ? AND id IN (SELECT value FROM json_each(?))"
_CONFIRMS = "role != 'compare' AND state != 'refunded'"


class Tables:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run, self._run_many = connection.execute, connection.executemany
        self.format = FORMAT  # an older one can only be read

    @property
    def _outputs(self) -> str:
        return "outputs, excesses, scenario" if self.format > 1 else "NULL, x'', 0"

    @property
    def _studies(self) -> str:
        return "SELECT * FROM studies" if self.format > 1 else "SELECT *, budget FROM studies"

    def study(self, name: str) -> StudyRow | None:
        row = self._run(f"{self._studies} WHERE name = ?", (name,)).fetchone()
        return StudyRow(*row) if row else None

    def studies(self, after: str, count: int) -> list[StudyRow]:
        rows = self._run(f"{self._studies} WHERE name > ? ORDER BY name LIMIT ?", (after, count))
        return [StudyRow(*row) for row in rows]

    def insert_study(self, study: StudyRow, problem: str, objective: dict[str, str]) -> None:
        study.id = self._run(_INSERT_STUDY, _study_values(study)).lastrowid or 0
        self._run(
            "INSERT INTO definitions (study, problem, objective) VALUES (?, ?, ?)",
            (study.id, problem, json.dumps(objective)),
        )

    def renumber_study(self, study: StudyRow, logged_after: int) -> None:
        """Under a new id, so that no process goes on with its model. The log keeps only the trials after that one."""
        old = study.id
        self._run("UPDATE studies SET name = char(10) || name WHERE id = ?", (old,))  # no user's name
        copy = f"INSERT INTO studies SELECT NULL, ?, {', '.join(_STUDY[2:])} FROM studies WHERE id = ?"
        study.id = self._run(copy, (study.name, old)).lastrowid or 0
        for table in ("definitions", "trials", "replies", "comparisons", "files"):
            self._run(f"UPDATE {table} SET study = ? WHERE study = ?", (study.id, old))
        study.logged = self._run(
            """INSERT INTO log SELECT ?, row_number() OVER (ORDER BY position), trial, budget, 0 FROM log
            WHERE study = ? AND trial > ?""",
            (study.id, old, logged_after),
        ).rowcount
        self.delete_study(old)

    def update_study(self, study: StudyRow, before: StudyRow) -> None:
        """Only the columns that differ: binding them all takes longer than the write."""
        values = _study_values(study)
        if any(changed := list(map(ne, values, _study_values(before)))):
            query = f"UPDATE studies SET {' = ?, '.join(compress(_STUDY[1:], changed))} = ? WHERE id = ?"
            self._run(query, (*compress(values, changed), study.id))

    def delete_study(self, study: int) -> None:
        self._run("DELETE FROM studies WHERE id = ?", (study,))

    def problem(self, study: int) -> str:
        return self._run("SELECT problem FROM definitions WHERE study = ?", (study,)).fetchone()[0]

    def set_problem(self, study: int, problem: str) -> None:
        self._run("UPDATE definitions SET problem = ? WHERE study = ?", (problem, study))

    def offer_budget(self, study: int, budget: int) -> bool:
        """Whether no definition of the study has come with this budget before."""
        return bool(
            self._run(
                """UPDATE definitions SET budgets = json_insert(budgets, '$[#]', ?1)
                WHERE study = ?2 AND ?1 NOT IN (SELECT value FROM json_each(budgets))""",
                (budget, study),
            ).rowcount
        )

    def inheritance(self, study: int) -> dict[str, Any]:
        return json.loads(self._run("SELECT inheritance FROM definitions WHERE study = ?", (study,)).fetchone()[0])

    def set_inheritance(self, study: int, inheritance: dict[str, Any]) -> None:
        self._run("UPDATE definitions SET inheritance = ? WHERE study = ?", (json.dumps(inheritance), study))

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

    def delete_trials(self, study: int) -> None:
        self._run("DELETE FROM trials WHERE study = ?", (study,))

    def delete_queued(self, study: int, due: float, count: int) -> list[str]:
        """The last `count` of those proposed, or of those enqueued; all if it is -1. Returns their roles."""
        query = f"SELECT rowid, role FROM trials {_OPEN} AND due = ? ORDER BY id DESC LIMIT ?"
        rows = self._run(query, (study, due, count)).fetchall()
        self._run_many("DELETE FROM trials WHERE rowid = ?", (row[:1] for row in rows))
        return [role for _, role in rows]

    def refund_first(self, study: int, last: int, told_attempt: int) -> None:
        query = "UPDATE trials SET state = 'refunded', told_attempt = ? WHERE study = ? AND id <= ?"
        self._run(query, (told_attempt, study, last))

    def enqueued_as(self, study: int, params: bytes) -> int | None:
        row = self._run(
            """SELECT id FROM trials INDEXED BY enqueued_trials
            WHERE study = ? AND params = ? AND role = 'enqueued' AND state != 'refunded' LIMIT 1""",
            (study, params),
        ).fetchone()
        return row[0] if row else None

    def latest_results(self, study: int, count: int) -> list[TrialRow]:
        clause = "WHERE study = ? AND state IN ('succeeded', 'failed') ORDER BY id DESC LIMIT ?"
        return self._trials(clause, study, count)[::-1]

    def timings(self, study: int, after: int) -> list[tuple[float, float | None]]:
        """When each later trial that runs or has a result was issued, and when it ended."""
        return self._run(
            """SELECT issued_at, finished_at FROM trials WHERE study = ? AND id > ? AND attempt > 0
            AND (state = 'running' OR finished_at IS NOT NULL)""",
            (study, after),
        ).fetchall()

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

    def confirmations_before(self, study: int, number: int) -> list[TrialRow]:
        """Those of the earlier rounds, with their comparisons."""
        return self._trials("WHERE study = ? AND round < ? ORDER BY round, id", study, number)

    def count_confirmation(self, study: int, number: int) -> tuple[int, int]:
        """A round's trials after its search, and those of them that have no result yet."""
        query = f"SELECT count(*), count(due) FROM trials WHERE study = ? AND round = ? AND {_CONFIRMS}"
        return self._run(query, (study, number)).fetchone()

    def count_all_confirmations(self, study: int) -> int:
        query = f"SELECT count(*) FROM trials WHERE study = ? AND round IS NOT NULL AND {_CONFIRMS}"
        return self._run(query, (study,)).fetchone()[0]

    def count_searched_since(self, study: int, number: int) -> int:
        """The search's trials after a round's confirmation began."""
        return self._run(
            """SELECT count(*) FROM trials WHERE study = ?1 AND round IS NULL AND role != 'imported'
            AND id > (SELECT min(id) FROM trials WHERE study = ?1 AND round = ?2)""",
            (study, number),
        ).fetchone()[0]

    def add_comparison(self, study: int, runs: int, settings: str) -> None:
        query = "INSERT INTO comparisons SELECT ?1, count(*) + 1, ?2, ?3 FROM comparisons WHERE study = ?1"
        self._run(query, (study, runs, settings))

    def comparisons(self, study: int) -> list[tuple[int, int, str]]:
        query = "SELECT number, runs, settings FROM comparisons WHERE study = ? ORDER BY number"
        return self._run(query, (study,)).fetchall() if self.format > 1 else []

    def compared_counts(self, study: int) -> dict[bytes, int]:
        query = (
            "SELECT memo, count(*) FROM trials WHERE study = ? AND round IS NOT NULL AND role = 'compare' GROUP BY 1"
        )
        return dict(self._run(query, (study,)))

    def ready_trials(self, study: int, count: int = -1) -> list[TrialRow]:
        """Those that may be handed out, in the order in which they go."""
        return self._trials(f"{_OPEN} AND due <= ? ORDER BY due, id LIMIT ?", study, DUE_PROPOSED, count)

    def leased_trials(self, study: int, ending_by: float = float("inf")) -> list[TrialRow]:
        return self._trials(f"{_OPEN} AND due > ? AND due <= ? ORDER BY id", study, DUE_PROPOSED, ending_by)

    def open_points(self, study: int) -> list[Placement]:
        return list(
            map(Placement._make, self._run(f"SELECT point, scenario FROM trials {_OPEN} ORDER BY id", (study,)))
        )

    def count_ready(self, study: int) -> int:
        return self._run(f"SELECT count(*) FROM trials {_OPEN} AND due <= ?", (study, DUE_PROPOSED)).fetchone()[0]

    def count_leases(self, study: int, now: float) -> int:
        return self._run(f"SELECT count(*) FROM trials {_OPEN} AND due > ?", (study, now)).fetchone()[0]

    def restart_leases(self, now: float, longest: float, lost: float) -> None:
        query = "UPDATE trials SET due = max(due, min(due + ?, ? + min(lease, ?))) WHERE due > ?"
        self._run(query, (lost, now, longest, DUE_PROPOSED))

    def append_log(self, study: StudyRow, ids: Sequence[int]) -> None:
        self._run(
            "INSERT INTO log (study, position, trial, budget) SELECT ?, ? + key, value, ? FROM json_each(?)",
            (study.id, study.logged + 1, study.budget, json.dumps(ids)),
        )
        study.logged += len(ids)

    def set_logged_budget(self, study: StudyRow, after: int) -> None:
        """Only in the transaction that appended those entries."""
        self._run("UPDATE log SET budget = ? WHERE study = ? AND position > ?", (study.budget, study.id, after))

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

    def save_reply(self, study: StudyRow, request: str, reply: Any) -> None:
        """`request` begins with the call's name. An ask's reply lists trials and attempts."""
        study.replies += 1
        self._run("INSERT INTO replies VALUES (?, ?, ?, ?)", (study.id, request, json.dumps(reply), study.replies))
        if study.replies % REPLIES_KEPT == 0:
            # A client that never heard its ask's reply has not run the trials, so that reply stays while one is open.
            self._run(
                """DELETE FROM replies WHERE study = ?1 AND request IN (
                    SELECT request FROM (
                        SELECT *, row_number() OVER (PARTITION BY substr(request, 1, 3) ORDER BY number DESC) AS age
                        FROM replies WHERE study = ?1
                    ) WHERE age > ?2 AND NOT EXISTS (
                        SELECT 1 FROM trials WHERE study = ?1 AND id = json_extract(reply, '$[0][0]') AND due NOT NULL
                    )
                )""",
                (study.id, REPLIES_KEPT),
            )

    def file_sizes(self, study: int, trial: int) -> dict[str, int]:
        query = "SELECT name, length(data) FROM files WHERE study = ? AND trial = ? ORDER BY name"
        return dict(self._run(query, (study, trial))) if self.format > 1 else {}

    def file_page(self, study: int, trial: int, name: str, offset: int, size: int) -> bytes:
        query = "SELECT substr(data, ?, ?) FROM files WHERE study = ? AND trial = ? AND name = ?"
        return self._run(query, (offset + 1, size, study, trial, name)).fetchone()[0] or b""

    def save_file(self, study: int, trial: int, name: str, data: bytes) -> None:
        self._run("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", (study, trial, name, data))

    def kept_sizes(self, study: int) -> list[tuple[int, int]]:
        """Each trial's id and its files' bytes: the search's successes, its other trials, then those after it."""
        return self._run(
            """SELECT trial, sum(length(data)) FROM files
            CROSS JOIN trials ON trials.study = files.study AND id = trial WHERE files.study = ?
            GROUP BY trial ORDER BY round IS NOT NULL, state NOT IN ('succeeded', 'refunded'), trial""",
            (study,),
        ).fetchall()

    def delete_files(self, study: int, trials: Sequence[int]) -> None:
        query = "DELETE FROM files WHERE study = ? AND trial IN (SELECT value FROM json_each(?))"
        self._run(query, (study, json.dumps(trials)))

    def checkpoint(self, study: int) -> tuple[int, bytes] | None:
        return self._run("SELECT position, state FROM checkpoints WHERE study = ?", (study,)).fetchone()

    def save_checkpoint(self, study: int, position: int, state: bytes) -> None:
        self._run("INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?)", (study, position, state))
