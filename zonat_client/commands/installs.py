"""The light install has only this package. What a command needs of the server's is looked up by name, here."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from zonat_client.errors import InvalidInputError

FULL = "the full install"


def is_full() -> bool:
    return find_spec("zonat_server") is not None


def of_the_server(module: str, purpose: str, instead: str = "") -> ModuleType:
    if not is_full():
        raise InvalidInputError(
            f"{purpose} needs {FULL} (`pip install .` in zonat's source); this is the light one, which only talks to "
            f"a server. {instead}".rstrip()
        )
    return import_module(module)
