"""Fits run on one BLAS thread: small ones are faster so, and their rounding does not depend on the core count."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits = ExitStack()
_fits = 0


@lru_cache(maxsize=1)
def _controller(scipy_loaded: bool) -> ThreadpoolController:
    """Finding the libraries is slow, so it is done again only when SciPy has brought its own BLAS."""
    return ThreadpoolController()


@contextmanager
def single_threaded() -> Iterator[None]:
    """The limit is the whole process's: it holds while any fit runs, and then the user's objective has its threads."""
    global _fits
    with _lock:
        if not _fits:
            _limits.enter_context(_controller("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"))
        _fits += 1
    try:
        yield
    finally:
        with _lock:
            _fits -= 1
            if not _fits:
                _limits.close()
