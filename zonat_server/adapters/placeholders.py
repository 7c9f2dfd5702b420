"""Before a searcher sees a config, Tune swaps each object and `sample_from` in it for a pair (token, hash)."""

from collections.abc import Iterator, Mapping
from typing import Any

from zonat_server.adapters.frames import hosts_variable

OBJECT, FUNCTION = "__ref_ph", "__fn_ph"


def is_placeholder(value: Any, token: str) -> bool:
    return type(value) is tuple and len(value) == 2 and isinstance(value[0], str) and value[0] == token


def walk(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The value and all that its dicts, lists and tuples hold, each with its path."""
    yield path, value
    if isinstance(value, dict | list | tuple):
        for key, entry in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(entry, (*path, key))


def swapped_objects() -> dict[str, Any]:
    """Those of the Tuner that is calling, by their hashes."""
    by_path = hosts_variable("ray.tune.tune", "placeholder_resolvers") or {}
    return {each.hash: each.resolve() for some in by_path.values() for each in some if each.TOKEN == OBJECT}


def restored(value: Any, objects: Mapping[str, Any]) -> Any:
    if is_placeholder(value, OBJECT):
        return objects[value[1]]
    if type(value) is dict:
        return {key: restored(entry, objects) for key, entry in value.items()}
    if type(value) in (list, tuple):
        return type(value)(restored(entry, objects) for entry in value)
    return value
