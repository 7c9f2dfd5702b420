"""Runs a probe on edited source."""

import importlib.machinery
import sys
import warnings
from pathlib import Path

from tests.benchmarks.ablation.parts import SOURCE


def run(edits, probe):
    """In a new process, in which the edited modules are loaded in place of the real ones."""
    plain = importlib.machinery.SourceFileLoader.get_code

    def get_code(loader, name):
        mine = [(old, new) for file, old, new in edits if (SOURCE / file).resolve() == Path(loader.path).resolve()]
        if not mine:
            return plain(loader, name)
        text = Path(loader.path).read_text().replace("cache=True", "cache=False")
        for old, new in mine:
            text = text.replace(old, new)
        return compile(text, loader.path, "exec")

    if any(name.startswith("zonat_server") for name in sys.modules):
        raise RuntimeError("zonat was loaded before it could be edited")
    importlib.machinery.SourceFileLoader.get_code = get_code
    from tests.benchmarks.ablation.probes import PROBES

    with warnings.catch_warnings(action="ignore"):
        return PROBES[probe]()
