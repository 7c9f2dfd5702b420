"""Limits on input, all set above real use. docs/limits.md lists them."""

COORDINATES = 10_000  # numbers and choices in a study, each element of a vector counted
CHOICES = 1_000
CONDITIONS = 100  # parameters that one depends on by `when`, directly or not
GRID_STEPS = 10**14  # a bound or a start, as a multiple of `every`
NAME_LENGTH = 200  # of studies, parameters, workers and request ids
CHOICE_LENGTH = 1_000
MESSAGE_LENGTH = 10_000  # of a failure's text; the middle of a longer one is cut out
SPEC_BYTES = 2**21
GOALS, FRONT = 4, 20  # and answers along their front
SCENARIOS = 100
RISKS = 16  # uses of quantile(), cvar() and worst() in a study: each has a model of its own
CONSTRAINTS = 1_000
OUTPUT_LIMITS = 32  # of those, the ones that name an output: each has a model of its own
TERM_LENGTH, TERM_OPERATORS, TERM_NESTING = 50_000, 2_500, 20  # of a goal or a constraint
OUTPUTS = 1_000  # of one run
COMPARED = 20  # settings
KEPT_FILES, KEPT_TRIAL_BYTES, KEPT_STUDY_BYTES = 100, 2**24, 2**30  # files of a trial; their size; that of a study's
BUDGET = 10**9
BATCH = 10_000  # trials in one ask, tell, renew, release or enqueue
IMPORT_ROWS = 1_000_000
REQUEST_BYTES = 2**26
REPLY_BYTES = 3 * 2**20  # below the 4 MiB that gRPC clients accept by default
LEASE_SECONDS = 90 * 86_400.0
SEED = 2**31 - 1
WHOLE_NUMBER = 2**53  # what a double holds exactly


def shorten(message: str) -> str:
    """Refusing a long message would lose the failure, so keep its start and its end."""
    if len(message) > MESSAGE_LENGTH:
        half = MESSAGE_LENGTH // 2 - 5
        message = f"{message[:half]}\n[...]\n{message[-half:]}"
    return message.encode(errors="replace").decode()
