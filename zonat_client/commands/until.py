"""A deadline as people type it: `07:00`, `8h` or `2027-03-01 07:00`, in local time."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any

import click

from zonat_client.records import Status

FORMS = "a time of day (07:00, 7am), a duration (8h, 1h30m, 45s) or a date and time (2027-03-01 07:00)"
UNITS = {"d": 86_400, "h": 3600, "min": 60, "m": 60, "s": 1}
AMOUNT = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(UNITS)}) ?")
CLOCKS = ("%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p")
LONGEST = 3650 * 86_400
START_SECONDS = 30.0  # between a command's start and that of its study, and between two machines' clocks


@dataclass(frozen=True)
class Until:
    said: time | timedelta | datetime
    at: float  # what that means now, in seconds since 1970

    def is_repeat(self, status: Status) -> bool:
        """The study's deadline may come from these same words, which would now put it off."""
        if status.until is None or status.until >= self.at:
            return False
        if isinstance(self.said, timedelta):
            return status.until - self.said.total_seconds() >= status.created_at - START_SECONDS
        return datetime.fromtimestamp(round(status.until)).time() == self.said


def read_until(text: str, now: datetime) -> Until:
    """`now` is local and naive, so that 07:00 is 07:00 also in the night when the clocks change."""
    words = text.strip().lower()
    if re.fullmatch(f"(?:{AMOUNT.pattern})+", words):
        if not 0 < (seconds := sum(float(n) * UNITS[unit] for n, unit in AMOUNT.findall(words))) <= LONGEST:
            raise ValueError("a duration must be above 0, and at most 10 years")
        return Until(timedelta(seconds=seconds), now.timestamp() + seconds)
    for form in CLOCKS:
        with suppress(ValueError):
            clock = datetime.strptime(words.replace(" ", ""), form).time()
            today = datetime.combine(now, clock)
            return Until(clock, (today if today > now else today + timedelta(days=1)).timestamp())
    with suppress(ValueError, OverflowError):
        if ":" in words:  # a date alone could mean its start or its end
            moment = datetime.fromisoformat(words.upper())
            return Until(moment, moment.timestamp())
    raise ValueError(f"it must be {FORMS}")


class UntilType(click.ParamType):
    name = "when"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Until:
        try:
            return read_until(value, datetime.now())
        except ValueError as error:
            self.fail(f"{error}, not {value!r}", param, ctx)


until_option = click.option("--until", type=UntilType(), help=f"Have the answer confirmed by then: {FORMS}.")
