"""Runs a probe on edited source."""

import importlib.machinery
import sys
import warnings
from functools import partial
from pathlib import Path

from tests.benchmarks.ablation.parts import SOURCE


def load_edited(edits):
    """From now on, each of these files is loaded as what its function makes of its text."""
    plain, edits = importlib.machinery.SourceFileLoader.get_code, {path.resolve(): f for path, f in edits.items()}

    def get_code(loader, name):
        if (path := Path(loader.path).resolve()) not in edits:
            return plain(loader, name)
        return compile(edits[path](path.read_text().replace("cache=True", "cache=False")), loader.path, "exec")

    if any(name.startswith("zonat_server") for name in sys.modules):
        raise RuntimeError("zonat was loaded before it could be edited")
    importlib.machinery.SourceFileLoader.get_code = get_code


def run(edits, probe):
    """In a new process."""

    def replaced(file, text):
        for its_file, old, new in edits:
            text = text.replace(old, new) if its_file == file else text
        return text

    load_edited({SOURCE / file: partial(replaced, file) for file, _, _ in edits})
    from tests.benchmarks.ablation.probes import PROBES

    with warnings.catch_warnings(action="ignore"):
        return PROBES[probe]()
