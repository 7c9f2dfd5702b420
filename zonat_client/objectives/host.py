"""A script that loads a Python objective once and calls it for each trial. Its standard input is the connection.

It imports only the standard library, so that it starts quickly after a crash and leaves the function a clean process.
"""

import faulthandler
import importlib.util
import inspect
import linecache
import math
import os
import pickle
import reprlib
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import reduce
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from multiprocessing.connection import Connection
from typing import Any

SOURCES: dict[str, bytes] = {}  # by real path, as they were when the run began
PROCESS = os.getpid()


class HeldLoader(SourceFileLoader):
    """Reads neither the file, which may have been edited, nor its cached bytecode, which may be stale."""

    def get_code(self, fullname: str) -> Any:
        source = SOURCES[os.path.realpath(self.path)]
        code = compile(source, self.path, "exec", dont_inherit=True)
        lines = importlib.util.decode_source(source).splitlines(keepends=True)
        linecache.cache[self.path] = (len(source), None, lines, self.path)  # for tracebacks
        return code


class HeldFinder(PathFinder):
    @classmethod
    def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = super().find_spec(fullname, path, target)
        if spec and spec.origin and os.path.realpath(spec.origin) in SOURCES:
            spec.loader = HeldLoader(fullname, spec.origin)
        return spec


def load_file(sources: dict[str, bytes], path: str, module_name: str, function: str) -> Any:
    SOURCES.update({os.path.realpath(name): source for name, source in sources.items()})
    sys.meta_path.insert(sys.meta_path.index(PathFinder), HeldFinder)
    sys.argv = [path]
    spec = importlib.util.spec_from_file_location(module_name, path, loader=(loader := HeldLoader(module_name, path)))
    assert spec
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(module_name, module)
    loader.exec_module(module)
    return reduce(getattr, function.split("."), module)


def explained(error: BaseException) -> str:
    """The error, and then the part of its traceback that is the user's."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [f for f in report.stack if f.filename != __file__ and not f.filename.startswith("<frozen")]
    summary = next((line for line in report.format_exception_only() if not line.startswith(" ")), "")
    whole = "".join(report.format())
    return (whole if whole == summary else summary + whole).strip()


def _is_masked(value: Any) -> bool:
    """The `item()` of such a value is 0."""
    return bool((masked := sys.modules.get("numpy.ma")) and masked.is_masked(value))


def _number(value: Any) -> float | None:
    number = value.item() if hasattr(value, "item") and getattr(value, "size", None) == 1 else value
    is_one = hasattr(number, "__float__") and not getattr(number, "ndim", 0) and not isinstance(number, str | complex)
    return float(number) if is_one else None


def flattened(table: Mapping[Any, Any], prefix: str = "") -> dict[str, float | str]:
    """The entries of nested tables too, as `queue.mean`. None is NaN, and what is no number is a text that shows it."""
    entries: dict[str, float | str] = {}
    for key, value in table.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            found = flattened(value, f"{name}.")
        elif (number := math.nan if value is None or _is_masked(value) else _number(value)) is None:
            found = {name: reprlib.repr(value)}
        else:
            found = {name: number}
        if twice := found.keys() & entries.keys():
            raise ValueError(f"two outputs have the name {min(twice)!r:.200}")
        entries |= found
    return entries


def scenario_argument(scenario: Any) -> dict[str, Any]:
    return {} if scenario is None else {"scenario": scenario}


def scenario_refusal(function: Callable[..., Any]) -> str:
    """Empty if the function can be given a scenario."""
    try:
        inspect.signature(function).bind("params", "seed", scenario="scenario")
    except (TypeError, ValueError):
        name = getattr(function, "__name__", "simulate")
        return f"the study has scenarios, and the function cannot take one; write it as {name}(params, seed, scenario)"
    return ""


def call(
    function: Callable[..., Any], params: dict[str, Any], seed: int, scenario: Any, folder: str | None
) -> tuple[Any, str | None, str]:
    try:
        if folder:
            os.chdir(folder)
            os.environ["PWD"] = folder
        if isinstance(value := function(params, seed, **scenario_argument(scenario)), Mapping):
            return flattened(value), None, ""
        if _is_masked(value):
            return None, "error", "the function returned a masked value"
        if (number := _number(value)) is None:
            return None, "error", f"the function must return one number, not {value!r:.200}; several go in a dict"
        return number, None, ""
    except BaseException as error:
        if os.getpid() != PROCESS:  # a child that the function forked ends as it would in a script
            raise
        if isinstance(error, SystemExit):
            return None, "crash", f"the function called exit({error.code!r})"
        return None, "error", explained(error)


def main() -> None:
    worker = Connection(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    faulthandler.enable()
    try:
        has_scenarios = worker.recv()
        search_path, file = worker.recv()
        sys.path[:0] = search_path
        pickled = b"" if file else worker.recv_bytes()
        try:
            function = load_file(*file) if file else pickle.loads(pickled)
        except BaseException as error:
            worker.send(explained(error))
            return
        del pickled
        if not callable(function):
            worker.send(f"{function!r:.200} is not a function")
        else:
            worker.send(scenario_refusal(function) if has_scenarios else "")
        # A forked child that answered too would put every later value on the wrong trial.
        while (reply := call(function, *worker.recv())) and os.getpid() == PROCESS:
            worker.send(reply)
    except (EOFError, ConnectionError):
        pass


if __name__ == "__main__":
    main()
