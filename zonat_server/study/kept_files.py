"""Files that are stored with a trial, within the caps."""

import re

from zonat_client import limits
from zonat_client.errors import InvalidInputError, NotFoundError, brief
from zonat_server.store.rows import QUEUED, StudyRow
from zonat_server.store.tables import Tables

FREED = 0.05  # of the study's cap, beyond what a new file needs: finding what to drop reads every file's size


def _check_name(name: str) -> None:
    """Whoever writes the files into a folder, on any system, must stay inside it."""
    if not 0 < len(name) <= limits.NAME_LENGTH:
        raise InvalidInputError(f"a file's name must have 1 to {limits.NAME_LENGTH} characters, not {len(name)}")
    if not name.isprintable() or re.search(r"\\|(^|/)[A-Za-z]:", name) or {"", ".", ".."} & set(name.split("/")):
        raise InvalidInputError(f"a file's name must be a plain relative path, such as 'out/a.csv', not {brief(name)}")


def sizes(tables: Tables, study: StudyRow, trial: int) -> dict[str, int]:
    row = tables.trials_by_id(study.id, [trial]).get(trial)
    if not row or row.state == QUEUED:
        raise NotFoundError(f"study {study.name!r} has issued no trial {trial}")
    return tables.file_sizes(study.id, trial)


def page(tables: Tables, study: StudyRow, trial: int, name: str, offset: int) -> bytes:
    if name not in (kept := sizes(tables, study, trial)):
        raise NotFoundError(f"trial {trial} has no kept file {brief(name)}; it has {brief(list(kept))}")
    return tables.file_page(study.id, trial, name, offset, limits.REPLY_BYTES) if offset < kept[name] else b""


def keep(tables: Tables, study: StudyRow, trial: int, name: str, data: bytes) -> None:
    """In place of any of that name. At the study's cap, other trials' files make room."""
    _check_name(name)
    others = sizes(tables, study, trial)
    study.kept_bytes += len(data) - others.pop(name, 0)
    if len(others) >= limits.KEPT_FILES:
        raise InvalidInputError(f"trial {trial} has {limits.KEPT_FILES} kept files, which is the limit")
    if (size := len(data) + sum(others.values())) > limits.KEPT_TRIAL_BYTES:
        raise InvalidInputError(
            f"with {brief(name)}, the files of trial {trial} take {size} bytes, past the limit of "
            f"{limits.KEPT_TRIAL_BYTES}"
        )
    if study.kept_bytes > limits.KEPT_STUDY_BYTES:
        dropped = []
        for other, size in tables.kept_sizes(study.id):
            if other != trial and study.kept_bytes > (1 - FREED) * limits.KEPT_STUDY_BYTES:
                dropped.append(other)
                study.kept_bytes -= size
        tables.delete_files(study.id, dropped)
    tables.save_file(study.id, trial, name, data)
