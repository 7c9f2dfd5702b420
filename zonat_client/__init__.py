"""The client of a zonat server. Importing it loads neither Ray, SciPy nor scikit-learn."""

from zonat_client.client import Client, Study
from zonat_client.connection import connect
from zonat_client.errors import (
    ConflictError,
    DamagedStoreError,
    InvalidInputError,
    NoAnswerError,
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
    Distribution,
    EarlierResult,
    Estimate,
    Failure,
    LimitEstimate,
    Outputs,
    Receipt,
    Status,
    Trial,
    TrialState,
)

__all__ = [
    "Alternative",
    "Best",
    "Bool",
    "Choice",
    "Client",
    "ConflictError",
    "DamagedStoreError",
    "Distribution",
    "EarlierResult",
    "Estimate",
    "Failure",
    "Float",
    "Int",
    "InvalidInputError",
    "LimitEstimate",
    "NoAnswerError",
    "NotFoundError",
    "Outputs",
    "Receipt",
    "Status",
    "StorageError",
    "Study",
    "Trial",
    "TrialState",
    "UnauthenticatedError",
    "UnavailableError",
    "ZonatError",
    "connect",
]
