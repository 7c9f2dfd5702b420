"""The files that an objective's values depend on: finding, hashing, watching and moving them."""

import ast
import dataclasses
import glob
import hashlib
import os
import shutil
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path, PurePath

from zonat_client.errors import ConflictError, InvalidInputError, brief

MOST_FILES = 10_000
HELD_BYTES = 2**26  # of a template or a Python source
SHIPPED_BYTES = 2**31  # in all, to a node that lacks the files
COPIED_BYTES = 2**20  # into a trial's folder; a larger file is linked
SKIPPED_FOLDERS = {"__pycache__", ".git"}
TRIAL_FOLDER = "zonat-trial-"  # how their names begin

Contents = dict[str, tuple[bytes, int]]  # by name: the bytes and the permissions


class ChangedError(ConflictError):
    def __init__(self, name: str) -> None:
        super().__init__(name)

    def __str__(self) -> str:
        return (
            f"{self.args[0]} is not as it was when this run began, and values of two objectives are never pooled. "
            "Undo the edit and run again, or pass --same-objective if the values are unchanged. "
            "If the objective writes this file, or it differs between machines, list it in objective.ignore."
        )


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises on a name that is too long)


def read_whole(folder: Path, name: str) -> bytes:
    if not is_file(folder / name):
        raise InvalidInputError(f"there is no file {brief(name)} in {folder}")
    if (folder / name).stat().st_size > HELD_BYTES:
        raise InvalidInputError(f"{name} is larger than the limit of {HELD_BYTES >> 20} MiB")
    return (folder / name).read_bytes()


def matches(name: str, patterns: Sequence[str]) -> bool:
    """The file's name, or that of a folder that it is in. A `*` also matches a slash."""
    path = PurePath(name)
    return any(fnmatch(str(part), str(PurePath(each))) for each in patterns for part in (path, *path.parents[:-1]))


def _walk(folder: Path, name: str) -> Iterator[str]:
    if is_file(folder / name):
        yield str(PurePath(name))
    for parent, folders, files in os.walk(folder / name):
        folders[:] = sorted(set(folders) - SKIPPED_FOLDERS)
        inside = PurePath(name, os.path.relpath(parent, folder / name))
        yield from (str(inside / file) for file in sorted(files) if is_file(Path(parent, file)))


def listed_files(folder: Path, patterns: Iterable[str], ignore: Sequence[str]) -> list[str]:
    """The files that these names, folders and wildcards stand for."""
    names: list[str] = []
    ignore = [*ignore, f"{TRIAL_FOLDER}*", f"*/{TRIAL_FOLDER}*"]  # a `workdir` may lie among them
    for pattern in patterns:
        literal = os.path.lexists(folder / pattern)
        found = [pattern] if literal else sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
        if not any(os.path.exists(folder / match) for match in found):  # noqa: PTH110
            raise InvalidInputError(f"nothing in {folder} matches {brief(pattern)}")
        for name in (name for match in found for name in _walk(folder, match) if not matches(name, ignore)):
            names.append(name)
            if len(names) > MOST_FILES:
                raise InvalidInputError(f"there are more than the limit of {MOST_FILES} files")
    return names


def _imported(source: bytes) -> Iterator[tuple[int, list[str]]]:
    """The level (0 if absolute) and the dotted name of all that may be a module in each import statement."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):  # loading it will say so
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = node.module.split(".") if node.module else []
            yield from ((node.level, [*module, alias.name]) for alias in node.names)


def python_sources(folder: Path, name: str) -> dict[str, bytes]:
    """A Python file, and those that it imports, at any depth, from its own folder or the study's."""
    main = PurePath(name)
    sources: dict[str, bytes] = {}
    pending = [main, *(parent / "__init__.py" for parent in main.parents[:-1] if not main.is_absolute())]
    while pending:
        path = pending.pop()
        if str(path) in sources or not (path == main or is_file(folder / path)):
            continue
        sources[str(path)] = read_whole(folder, str(path))
        for level, parts in _imported(sources[str(path)]):
            for root in path.parents[level - 1 : level] if level else (main.parent, PurePath()):
                for module in (root.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1)):
                    pending += [module.with_suffix(".py"), module / "__init__.py"]
    return sources


@dataclass(frozen=True)
class Files:
    """By name, which is relative to `folder` unless it was written as an absolute path."""

    folder: Path
    held: dict[str, bytes] = field(default_factory=dict)  # read once and used from memory, so an edit does no harm
    watched: dict[str, str] = field(default_factory=dict)  # hashes of those that are used from the disk

    @classmethod
    def hashed(cls, folder: Path, held: dict[str, bytes], watched: Iterable[str]) -> "Files":
        return cls(folder, held, {name: _digest_of(folder / name) for name in watched if name not in held})

    def fingerprint(self) -> dict[str, str]:
        digests = {name: digest(data) for name, data in self.held.items()} | self.watched
        return {f"file {name}": value for name, value in sorted(digests.items())}

    def _movable(self) -> list[str]:
        return [name for name in self.watched if not PurePath(name).is_absolute()]

    def are_here(self) -> bool:
        return self.folder.is_dir() and all(is_file(self.folder / name) for name in (*self.held, *self._movable()))

    def pack(self) -> Contents:
        """For a machine that does not see the folder."""
        try:
            stats = {name: (self.folder / name).stat() for name in self._movable()}
            if sum(stat.st_size for stat in stats.values()) > SHIPPED_BYTES:
                raise InvalidInputError(
                    f"the objective's files are past the limit of {SHIPPED_BYTES >> 30} GiB that can be sent to a "
                    f"node; put them on every node, in {self.folder}"
                )
            contents = {name: ((self.folder / name).read_bytes(), stat.st_mode) for name, stat in stats.items()}
        except FileNotFoundError as error:
            raise ChangedError(error.filename) from None
        for name, (data, _) in contents.items():
            if digest(data) != self.watched[name]:
                raise ChangedError(name)
        return contents

    def unpack(self, contents: Contents, root: Path) -> "Files":
        """The same files under `root`, as far below it as they need for names that begin with `..`."""
        contents = contents | {name: (data, 0o644) for name, data in self.held.items() if name[0] != "/"}
        folder = root.joinpath(*["study"] * (1 + max((PurePath(n).parts.count("..") for n in contents), default=0)))
        folder.mkdir(parents=True)
        for name, (data, mode) in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
            (folder / name).chmod(mode & 0o777 | 0o600)
        return dataclasses.replace(self, folder=folder)

    def place_in(self, target: Path) -> None:
        """Copies where that is cheap, so that a program which rewrites its input spoils no other trial."""
        for name in self._movable():
            if ".." not in PurePath(name).parts:
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                if (self.folder / name).stat().st_size <= COPIED_BYTES:
                    shutil.copy(self.folder / name, target / name)
                elif not (target / name).is_symlink():  # a replay that is run twice has one folder
                    (target / name).symlink_to(self.folder / name)


class Watch:
    """Hashes a file again only when the file system says that it was written."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._stamps: dict[str, tuple[int, ...]] = {}
        self.check()

    def check(self) -> str:
        """Raises `ChangedError` if a file differs. Names one that was written since the last check, yet is the same."""
        written = ""
        for name, expected in self._files.watched.items():
            path = self._files.folder / name
            try:
                stat = path.stat()
                if (stamp := (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)) != self._stamps.get(name):
                    if _digest_of(path) != expected:
                        raise ChangedError(name)
                    self._stamps[name], written = stamp, name
            except OSError:
                raise ChangedError(name) from None
        return written
