"""When a study that has found nothing should wait, and when it should stop.

A failure is judged by its text, which is all that a client in any language gives.
"""

import re

from zonat_client.records import Failure, TrialState
from zonat_server.store.rows import StudyRow, TrialRow
from zonat_server.store.tables import Tables
from zonat_server.study.budget import search_room
from zonat_server.study.measuring import lacks_an_output

FEWEST, FAIR_LOOK, MOST = 8, 32, 300  # trials; the second seldom all miss a tenth of the space
HASTY_SHARE = 0.2  # of the search, which may go on blind runs without a wait
LONGEST_WAIT = 3600.0  # seconds, since a slow run may have hung

# Sought in a message's first and last lines: a traceback, or a command's error output, ends with the cause.
BUG = re.compile(
    r"""^(Name|Import|ModuleNotFound|Syntax|Indentation|Tab|Attribute|Key|Type|Reference|NotImplemented
          |FileNotFound|NotADirectory|IsADirectory|Permission)Error\b
    | ^IndexError:\ index\ \S+\ is\ out\ of\ bounds\ .*\ size\ [1-9]  # an empty result may be the setting's doing
    | (exited\ with\ code|exit\ status)\ 12[67]\b | ^the\ command\ did\ not\ start
    | No\ such\ file\ or\ directory | command\ not\ found
    | error:\ (unrecognized\ arguments|the\ following\ arguments\ are\ required)""",
    re.VERBOSE,
)
# What zonat's objectives and adapters say, in the first line, of a run that ended well but gave no number.
NO_NUMBER = re.compile(
    r"""must\ (return\ one|be\ a)\ number,\ not | is\ not\ a\ number\ \(the\  | has\ no\ match\ for
    | ^(the\ standard\ output|\S+)\ is\ empty$ | ^the\ pattern\ matched | ^the\ command\ wrote\ no\ file
    | ^Tune's\ trial\ \S+\ reported\ no | ^the\ result\ had\ no""",
    re.VERBOSE,
)
# Many simulators say so in place of their number, and exit with 0.
GAVE_UP = re.compile(r"diverged|diverging|(not|no|failed to) converge|unstable|infeasible", re.IGNORECASE)


def is_a_bug(trial: TrialRow) -> bool:
    """Whether the trial failed in a way that no setting can mend."""
    if trial.failure not in (Failure.ERROR, Failure.CRASH):
        return False
    if lacks_an_output(trial):
        return True
    message = trial.message.strip()
    first, last = message.partition("\n")[0][:500], message.rpartition("\n")[2][:500]
    return not GAVE_UP.search(message) if NO_NUMBER.search(first) else bool(BUG.search(first) or BUG.search(last))


def awaits_slow_runs(tables: Tables, study: StudyRow, now: float) -> bool:
    """Runs that fail or return a penalty often do so at once. A farm would spend the whole budget on those before the
    first real run had ended, so it waits for one that as many later runs have overtaken as there are running.
    """
    running = tables.leased_trials(study.id) if study.planned > HASTY_SHARE * study.search_end else []
    recent = [trial.id for trial in running if now - (trial.issued_at or 0) < LONGEST_WAIT]
    return bool(recent) and study.last_trial - recent[0] - study.unfinished >= max(len(running), FEWEST)


def reason_to_stop(tables: Tables, study: StudyRow) -> str:
    """Empty while the study should go on. It waits for the first trials issued, as successes may be the slow ones."""
    more_to_come = study.unfinished > 0 or search_room(study) > 0
    first = tables.charged_trials(study.id, FEWEST)
    if (len(first) < FEWEST and more_to_come) or any(trial.state != TrialState.FAILED for trial in first):
        return ""
    looked = ""
    if not all(map(is_a_bug, first)):
        patience = min(max(study.search_end // 2, min(study.search_end, FAIR_LOOK), FEWEST), MOST)
        if (study.failed < patience and more_to_come) or tables.any_open_among_first(study.id, patience):
            return ""
        first = tables.charged_trials(study.id, patience)
        looked = " It looked across the space for a setting that runs." * (len(first) > 1)
    trials = f"{len(first)} trials all" if len(first) > 1 else "trial"
    shown = next(filter(is_a_bug, first), first[0])
    return f"its first {trials} failed, and used no budget.{looked} Trial {shown.id} ({shown.failure}): {shown.message}"
