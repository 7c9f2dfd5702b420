"""What a host knows and does not pass to its plug-ins."""

import traceback
from typing import Any


def hosts_variable(module: str, name: str) -> Any:
    """A local variable of the nearest caller in `module`, or None. It is private, so each use has a test."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") == module and name in frame.f_locals:
            return frame.f_locals[name]
    return None
