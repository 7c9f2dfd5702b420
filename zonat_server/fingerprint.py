"""What a Python function computes, as a hash for each named part, so that a resumed study is of the same problem."""

import copyreg
import ctypes
import dis
import hashlib
import inspect
import io
import logging
import pickle
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

UNREADABLE = "unreadable"  # in place of a hash
# These say nothing of the problem, and differ from one process to the next.
INCIDENTAL = (
    *(np.random.Generator, np.random.RandomState, random.Random, io.IOBase, logging.Logger),
    *(type(threading.Lock()), type(threading.RLock())),
)


def _source(named: Any) -> str | None:
    try:
        return inspect.getsource(named)
    except (OSError, TypeError):
        return None


def _globals_read(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_read(constant)


def _attributes(owner: Any) -> dict[str, Any]:
    """Empty unless they are all that the object holds."""
    with suppress(TypeError):  # it holds more, in compiled code
        if not isinstance(owner, type | list | dict) and isinstance(state := object.__getstate__(owner), dict):
            return state
    return {}


def _held(fun: Any) -> Iterator[tuple[str, Any]]:
    """All but its source that decides what a callable returns."""
    fun = getattr(fun, "py_func", fun)  # of one that Numba compiled
    if isinstance(fun, partial):
        yield from ((f"argument {name}", value) for name, value in (*enumerate(fun.args, 1), *fun.keywords.items()))
        yield from _held(fun.func)
    elif isinstance(fun, FunctionType):
        code = fun.__code__
        if fun.__name__ == "<lambda>" or _source(fun) is None:  # a lambda's source is its whole line
            yield "code", code
        defaults = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(fun.__defaults__ or ()), strict=False)
        yield from ((f"default {name}", value) for name, value in (*defaults, *(fun.__kwdefaults__ or {}).items()))
        for name, cell in zip(code.co_freevars, fun.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                yield f"variable {name}", cell.cell_contents
        for name in dict.fromkeys(_globals_read(code)):
            if name in fun.__globals__:
                yield f"global {name}", fun.__globals__[name]
    else:
        owner, method = (fun.__self__, fun.__func__) if isinstance(fun, MethodType) else (fun, type(fun).__call__)
        if isinstance(method, FunctionType) and (state := _attributes(owner)):
            yield "class", type(owner)
            yield from ((f"attribute {name}", value) for name, value in state.items())
        else:
            yield "object", owner
        if isinstance(method, FunctionType):
            yield from _held(method)


class _Hasher:
    """By content, as a pickle's bytes also depend on which objects are shared and on the order of sets.

    Functions and classes of other modules than `module` count by their names.
    """

    def __init__(self, module: str | None) -> None:
        self._module = module
        self._seen: dict[int, tuple[Any, bytes]] = {}  # holds each object, so that its id is not used again

    def digest(self, value: Any) -> bytes:
        if value is None or value is ... or type(value) in (bool, int, float, complex, str):
            return hashlib.sha256(ascii(value).encode()).digest()
        if isinstance(value, bytes | bytearray | pickle.PickleBuffer):
            return hashlib.sha256(pickle.PickleBuffer(value).raw()).digest()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, b"cycle"
            content = b"".join(map(self.digest, self._content(value)))
            self._seen[id(value)] = value, hashlib.sha256(type(value).__name__.encode() + content).digest()
        return self._seen[id(value)][1]

    def part(self, name: str, value: Any) -> str:
        try:
            return self.digest(value).hex()
        except Exception:  # of the object's own pickling
            # A global that cannot be pickled is a handle, as on a library or a simulator's engine.
            return type(value).__name__ if name.startswith("global ") else UNREADABLE

    def _content(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return value
        if type(value) is dict:
            return value.items()
        if isinstance(value, set | frozenset):
            return sorted(map(self.digest, value))
        if isinstance(value, INCIDENTAL):
            return ()
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, ctypes.CDLL):
            return [value._name]
        if isinstance(value, np.memmap):  # it may be larger than memory
            return str(value.filename), value.offset, value.shape
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, FunctionType | type):
            return self._definition(value)
        if isinstance(compiled := inspect.getattr_static(value, "py_func", None), FunctionType):
            return [compiled]
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(5)
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def _definition(self, named: Any) -> list[Any]:
        if named.__module__ != self._module and "<" not in named.__qualname__:
            return [named.__module__, named.__qualname__]
        if isinstance(named, FunctionType):
            return [named.__code__, *(self.part(name, value) for name, value in _held(named))]
        members = ((name, getattr(each, "fget", getattr(each, "__func__", each))) for name, each in vars(named).items())
        own = [(name, self.part(f"global {name}", member)) for name, member in members if _is_defined(name, member)]
        return [named.__qualname__, named.__bases__, own]


def _is_defined(name: str, member: Any) -> bool:
    """By the class's author, and not by Python or a base class for its own use."""
    return isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))


def fingerprint(fun: Callable[..., Any], name: str = "fun") -> dict[str, str]:
    """Its source, and the arguments, defaults, variables, globals and attributes that it holds or reads."""
    inner: Any = fun
    while isinstance(inner, partial):
        inner = inner.func
    named = inner if hasattr(inner, "__qualname__") else type(inner)
    # A constraint's lambda often shares its line with the budget, which may change. Its code is among what it holds.
    source = None if name != "fun" and named.__qualname__.endswith("<lambda>") else _source(named)
    parts = {name: hashlib.sha256((source or named.__qualname__).encode()).hexdigest()}
    for held, value in _held(fun):
        parts.setdefault(f"{name}'s {held}", _Hasher(getattr(named, "__module__", None)).part(held, value))
    return parts
