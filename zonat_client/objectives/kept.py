"""The files that `keep` names, read from a trial's folder to be sent to the server."""

import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from zonat_client import limits
from zonat_client.errors import brief
from zonat_client.objectives.files import digest, matches


class Kept(NamedTuple):
    files: dict[str, bytes]  # by their paths in the trial's folder
    left_out: list[str]  # past a cap


def check_keep(patterns: list[str]) -> list[str]:
    for pattern in patterns:
        if pattern.startswith("/") or ".." in PurePath(pattern).parts:
            raise ValueError(f"{brief(pattern)} is outside the trial's folder")
    return patterns


def _read(name: str, parent: int, most: int) -> bytes:
    """Even if a process that the objective left running has just put a link or a pipe in the file's place."""
    with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent), "rb") as file:
        return file.read(most) or b""


def collect(folder: Path, patterns: Sequence[str], inputs: Mapping[str, str]) -> Kept:
    """Regular files only, and none that still has its hash in `inputs`. No link is followed."""
    kept, room = Kept({}, []), limits.KEPT_TRIAL_BYTES
    patterns = [*patterns, *(pattern.replace("**/", "") for pattern in patterns)]  # it may stand for no folder
    with suppress(OSError):  # the objective has removed its folder
        for parent, folders, files, descriptor in os.fwalk(folder):
            folders.sort()
            for file in sorted(files):
                if not matches(name := os.path.relpath(Path(parent, file), folder), patterns):
                    continue
                with suppress(OSError):
                    found = os.stat(file, dir_fd=descriptor, follow_symlinks=False)
                    if not stat.S_ISREG(found.st_mode):
                        continue
                    if found.st_size > room or len(kept.files) == limits.KEPT_FILES:
                        kept.left_out.append(name)
                        continue
                    data = _read(file, descriptor, found.st_size)
                    if name not in inputs or digest(data) != inputs[name]:
                        kept.files[name], room = data, room - len(data)
    return kept
