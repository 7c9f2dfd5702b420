"""Failed trials' folders: the latest are kept, so that a flaky simulator cannot fill a disk."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from zonat_client.objectives.supervisor import remove

MOST_FOLDERS = 200
MOST_BYTES = 10 * 2**30
DISK_SHARE = 0.1
SIZE_FILE = ".zonat-size"  # no trial is running in a folder that has it


def retain(folder: Path, siblings: str) -> None:
    """Count this folder as kept, and delete the oldest of those that match the wildcard and are past a limit.

    The folders themselves are the record, so that the limits hold across workers and runs. Raises `OSError` if this
    one alone is past them.
    """
    total = sum(Path(parent, name).lstat().st_size for parent, _, names in os.walk(folder) for name in names)
    room = min(MOST_BYTES, DISK_SHARE * shutil.disk_usage(folder).total or MOST_BYTES)
    if total > room:
        raise OSError(f"its {total / 2**30:.3g} GiB are past the cap of {room / 2**30:.3g} GiB")
    (folder / SIZE_FILE).write_text(str(total))
    earlier, owner = [], (folder / SIZE_FILE).stat().st_uid
    for path in folder.parent.glob(f"{siblings}/{SIZE_FILE}"):
        with suppress(OSError, ValueError):  # another worker is writing or deleting it
            if path.parent != folder and (stat := path.lstat()).st_uid == owner:
                earlier.append((stat.st_mtime_ns, int(path.read_text()), path.parent))
    for count, (_, size, other) in enumerate(sorted(earlier, reverse=True), 2):
        total += size
        if count > MOST_FOLDERS or total > room:
            remove(other)
