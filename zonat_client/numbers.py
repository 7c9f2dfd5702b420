"""Numbers as programs print them."""

import re

from zonat_client.errors import brief

# Stricter than float(), which takes "1_000" and other scripts' digits. Fortran writes D for E.
NUMBER = re.compile(r"[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:[ed][+-]?\d++)?|nan|inf|infinity)", re.ASCII | re.IGNORECASE)


def parse_number(text: str) -> float:
    """Raises `ValueError` unless the whole text, blanks around it aside, is one number. NaN and infinities count."""
    if not NUMBER.fullmatch(text := text.strip()):
        raise ValueError(f"{brief(text)} is not a number")
    return float(text.lower().replace("d", "e"))
