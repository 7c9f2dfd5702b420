"""The stored format. docs/architecture.md explains it."""

APPLICATION_ID = 0x7A6F6E61  # "zona"

# MIGRATIONS[n] takes a database from format n to format n + 1. A released entry is never edited.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE studies (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL UNIQUE,
            uid TEXT NOT NULL,
            created_at REAL NOT NULL,
            budget INTEGER NOT NULL,
            last_trial INTEGER NOT NULL,
            next_group INTEGER NOT NULL,
            batches INTEGER NOT NULL,
            planned INTEGER NOT NULL,
            succeeded INTEGER NOT NULL,
            failed INTEGER NOT NULL,
            reissued INTEGER NOT NULL,
            imported INTEGER NOT NULL,
            logged INTEGER NOT NULL,
            imports_pending INTEGER NOT NULL,
            round INTEGER NOT NULL,
            round_start INTEGER NOT NULL,
            frozen INTEGER NOT NULL,
            stopped TEXT NOT NULL
        )""",
        # Kept apart from the counters, which every call rewrites.
        """CREATE TABLE definitions (
            study INTEGER PRIMARY KEY REFERENCES studies ON DELETE CASCADE,
            problem TEXT NOT NULL,
            objective TEXT NOT NULL
        )""",
        """CREATE TABLE trials (
            study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
            id INTEGER NOT NULL,
            grp INTEGER NOT NULL,
            role TEXT NOT NULL,
            seed INTEGER NOT NULL,
            round INTEGER,
            state TEXT NOT NULL,
            due REAL,
            attempt INTEGER NOT NULL,
            lost INTEGER NOT NULL,
            lease REAL NOT NULL,
            worker TEXT NOT NULL,
            issued_at REAL,
            finished_at REAL,
            told_attempt INTEGER NOT NULL,
            value REAL,
            failure TEXT,
            message TEXT NOT NULL,
            params BLOB NOT NULL,
            point BLOB NOT NULL,
            memo BLOB NOT NULL,
            UNIQUE (study, id)
        )""",
        "CREATE INDEX open_trials ON trials (study, due, id) WHERE due IS NOT NULL",
        "CREATE INDEX confirmation_trials ON trials (study, round, id) WHERE round IS NOT NULL",
        """CREATE TABLE log (
            study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
            position INTEGER NOT NULL,
            trial INTEGER NOT NULL,
            budget INTEGER NOT NULL,
            forces_update INTEGER NOT NULL DEFAULT 0,
            PRIMARY KEY (study, position)
        ) WITHOUT ROWID""",
        """CREATE TABLE replies (
            study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
            request TEXT NOT NULL,
            reply TEXT NOT NULL,
            PRIMARY KEY (study, request)
        ) WITHOUT ROWID""",
        """CREATE TABLE checkpoints (
            study INTEGER PRIMARY KEY REFERENCES studies ON DELETE CASCADE,
            position INTEGER NOT NULL,
            state BLOB NOT NULL
        )""",
    ),
    (
        "ALTER TABLE trials ADD COLUMN outputs TEXT",
        "ALTER TABLE trials ADD COLUMN excesses BLOB NOT NULL DEFAULT x''",
        "ALTER TABLE trials ADD COLUMN scenario INTEGER NOT NULL DEFAULT 0",
        "CREATE INDEX enqueued_trials ON trials (study, params) WHERE role = 'enqueued'",
        "ALTER TABLE studies ADD COLUMN granted INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE studies ADD COLUMN search_end INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE studies ADD COLUMN reserve INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE studies ADD COLUMN sized_with INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE studies ADD COLUMN compare_runs INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE studies ADD COLUMN compare_planned INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE studies ADD COLUMN paused INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE studies ADD COLUMN until REAL",
        "ALTER TABLE studies ADD COLUMN until_set_at REAL NOT NULL DEFAULT 0",
        "ALTER TABLE studies ADD COLUMN pace_due REAL NOT NULL DEFAULT 0",
        "ALTER TABLE studies ADD COLUMN active_at REAL",
        "ALTER TABLE studies ADD COLUMN replies INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE studies ADD COLUMN kept_bytes INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE studies ADD COLUMN checking INTEGER NOT NULL DEFAULT 0",
        """UPDATE studies SET granted = budget, active_at = (
            SELECT max(coalesce(finished_at, issued_at)) FROM trials WHERE study = studies.id AND attempt > 0
        )""",
        "ALTER TABLE definitions ADD COLUMN budgets TEXT NOT NULL DEFAULT '[]'",
        "ALTER TABLE definitions ADD COLUMN inheritance TEXT NOT NULL DEFAULT '{}'",
        "UPDATE definitions SET budgets = (SELECT json_array(budget) FROM studies WHERE id = study)",
        "ALTER TABLE replies ADD COLUMN number INTEGER NOT NULL DEFAULT 0",
        """CREATE TABLE comparisons (
            study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
            number INTEGER NOT NULL,
            runs INTEGER NOT NULL,
            settings TEXT NOT NULL,
            UNIQUE (study, number)
        )""",
        """CREATE TABLE files (
            study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
            trial INTEGER NOT NULL,
            name TEXT NOT NULL,
            data BLOB NOT NULL,
            UNIQUE (study, trial, name)
        )""",
    ),
)
FORMAT = len(MIGRATIONS)
