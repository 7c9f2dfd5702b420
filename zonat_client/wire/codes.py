"""Which status code carries which error."""

from grpc import StatusCode

from zonat_client import errors

CODES: dict[type[errors.ZonatError], StatusCode] = {
    errors.InvalidInputError: StatusCode.INVALID_ARGUMENT,
    errors.NotFoundError: StatusCode.NOT_FOUND,
    errors.ConflictError: StatusCode.ALREADY_EXISTS,
    errors.NoAnswerError: StatusCode.FAILED_PRECONDITION,
    errors.UnauthenticatedError: StatusCode.UNAUTHENTICATED,
    errors.UnavailableError: StatusCode.UNAVAILABLE,
    errors.StorageError: StatusCode.ABORTED,
    errors.DamagedStoreError: StatusCode.DATA_LOSS,
}
ERRORS = {code: error for error, code in CODES.items()}
