"""A method's state as bytes and back, bit for bit and without pickle."""

import dataclasses
import io
import json
import sys
from typing import Any

import numpy as np

PACKAGES = ("zonat_server.optimizers.", "zonat_server.estimators.", "zonat_server.families.")


class StaleCheckpointError(ValueError):
    """The state was written by a release whose method kept other fields."""


def dump_state(state: Any) -> bytes:
    arrays: dict[str, Any] = {}

    def encode(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            arrays[key := f"a{len(arrays)}"] = item
            return {"array": key}
        if dataclasses.is_dataclass(item):
            fields = {field.name: encode(getattr(item, field.name)) for field in dataclasses.fields(item)}
            return {"module": type(item).__module__, "class": type(item).__name__, "fields": fields}
        if isinstance(item, tuple):
            return [encode(part) for part in item]
        if isinstance(item, np.generic):
            return item.item()
        if item is None or isinstance(item, int | float | str):
            return item
        raise TypeError(f"a state cannot hold a {type(item).__name__}")

    tree = json.dumps(encode(state))
    buffer = io.BytesIO()
    np.savez(buffer, tree=np.frombuffer(tree.encode(), np.uint8), **arrays)
    return buffer.getvalue()


def load_state(data: bytes) -> Any:
    """Only dataclasses of the mathematical packages are built, and only from modules that are loaded already."""
    archive = np.load(io.BytesIO(data), allow_pickle=False)

    def decode(node: Any) -> Any:
        if isinstance(node, list):
            return tuple(decode(part) for part in node)
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return archive[node["array"]]
        module = sys.modules.get(node["module"]) if node["module"].startswith(PACKAGES) else None
        kind: Any = getattr(module, node["class"], None)
        if not dataclasses.is_dataclass(kind) or {f.name for f in dataclasses.fields(kind)} != set(node["fields"]):
            raise StaleCheckpointError(f"{node['class']} has changed")
        return kind(**{name: decode(part) for name, part in node["fields"].items()})  # type: ignore[operator]

    return decode(json.loads(archive["tree"].tobytes()))
