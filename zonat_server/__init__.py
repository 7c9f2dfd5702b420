"""The zonat server, and the ways to use it in process."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zonat_server.function import minimize
    from zonat_server.local import open_local

__all__ = ["minimize", "open_local"]
_HOMES = {"minimize": "function", "open_local": "local"}


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that the command line starts without NumPy and SciPy."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
