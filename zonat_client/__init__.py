"""The client of a zonat server. It needs none of NumPy, Ray, SciPy or scikit-learn."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zonat_client.client import Client, Study
    from zonat_client.connection import connect
    from zonat_client.errors import (
        ConflictError,
        DamagedStoreError,
        InvalidInputError,
        NoAnswerError,
        NotFinishedError,
        NotFoundError,
        StorageError,
        UnauthenticatedError,
        UnavailableError,
        ZonatError,
    )
    from zonat_client.parameters import Bool, Choice, Float, Int
    from zonat_client.records import (
        Alternative,
        Best,
        Comparison,
        Distribution,
        EarlierResult,
        Effect,
        Estimate,
        Failure,
        Forecast,
        GoalEstimate,
        LimitEstimate,
        Outputs,
        Receipt,
        Slice,
        Status,
        Steering,
        StudyState,
        Trial,
        TrialState,
    )

__all__ = [
    "Alternative",
    "Best",
    "Bool",
    "Choice",
    "Client",
    "Comparison",
    "ConflictError",
    "DamagedStoreError",
    "Distribution",
    "EarlierResult",
    "Effect",
    "Estimate",
    "Failure",
    "Float",
    "Forecast",
    "GoalEstimate",
    "Int",
    "InvalidInputError",
    "LimitEstimate",
    "NoAnswerError",
    "NotFinishedError",
    "NotFoundError",
    "Outputs",
    "Receipt",
    "Slice",
    "Status",
    "Steering",
    "StorageError",
    "Study",
    "StudyState",
    "Trial",
    "TrialState",
    "UnauthenticatedError",
    "UnavailableError",
    "ZonatError",
    "connect",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Loaded when first used: `zonat ask` needs none of these, and they take longer than all that it does."""
        for module in ("errors", "parameters", "records", "client", "connection") if name in __all__ else ():
            if hasattr(found := import_module(f"{__name__}.{module}"), name):
                return globals().setdefault(name, getattr(found, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
