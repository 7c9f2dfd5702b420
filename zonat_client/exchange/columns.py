"""Which column of a file, or key of a JSON object, holds what."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence

from zonat_client.errors import brief
from zonat_client.exchange.cells import unguarded
from zonat_client.parameters import Choice, Parameter, element_names

OPTIONAL = ("seed", "state", "failure", "message")


def loose(text: str) -> str:
    """Without what people vary in typing: letter case, spacing and how accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _loose_name(name: str) -> str:
    """`Arrival rate` is `arrival_rate`, `w_0` is `w[0]`, and `# x` is `x` in a header that NumPy wrote."""
    return re.sub(r"(?<=\w)[ _.\-\[]+(?=\w)", " ", loose(name).lstrip("#\ufeff ").rstrip("]"))


class Columns:
    """The columns that an import looks for. A vector is a column for each element, or one column of lists."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self.elements = {name: element_names(name, parameter) for name, parameter in parameters.items()}
        self.choices = {n: {loose(str(c)) for c in p.choices} for n, p in parameters.items() if isinstance(p, Choice)}
        self._past_end = {f"{name}[{p.size}]": p.size for name, p in parameters.items() if p.size}
        own = [*parameters, *(column for columns in self.elements.values() for column in columns), *self._past_end]
        self._exact = {"value", *OPTIONAL, *own}
        self._loose: dict[str, set[str]] = defaultdict(set)
        for name in self._exact:
            self._loose[_loose_name(name)].add(name)
        for name in own:  # as pandas flattens an export, and as Optuna writes its own
            self._loose.setdefault(_loose_name(f"params {name}"), {name})

    def candidates(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each name that is sought, the places in the header that could mean it."""
        names = [unguarded(cell) for cell in header]
        exact, places = self._exact.intersection(names), defaultdict(list)
        for place, name in enumerate(names):
            meanings = {name} if name in exact else self._loose.get(_loose_name(name), set())
            for meaning in meanings - exact or meanings:
                places[meaning].append(place)
        return places

    def missing(self, found: Mapping[str, object]) -> list[str]:
        sought = (column for name, columns in self.elements.items() if name not in found for column in columns)
        return [column for column in (*sought, "value") if column not in found]

    def find(self, header: Sequence[str]) -> dict[str, int]:
        """The place of each name. Raises `ValueError` if one is in doubt."""
        found: dict[int, str] = {}
        for name, (place, *others) in self.candidates(header).items():
            if others:
                raise ValueError(f"{brief(header[place])} and {brief(header[others[0]])} both stand for {name!r}")
            if place in found:
                raise ValueError(f"{brief(header[place])} could stand for {found[place]!r} or {name!r}")
            if name in self._past_end and name not in self.elements:
                size = self._past_end[name]
                raise ValueError(f"{brief(header[place])} is past the vector's end: its {size} elements count from 0")
            found[place] = name
        return {name: place for place, name in found.items()}
