"""Which column of a file, or key of a JSON object, holds what."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from zonat_client import limits
from zonat_client.errors import brief
from zonat_client.exchange.cells import unguarded
from zonat_client.parameters import Choice, Parameter, element_names
from zonat_client.spec import TRIAL_FIELDS
from zonat_client.terms import VALUE

OPTIONAL = ("seed", "state", "failure", "message")
OUTPUT = "outputs."  # before a name that could mean something else, and before each output in a row's cells


def loose(text: str) -> str:
    """Without what people vary in typing: letter case, spacing and how accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _loose_name(name: str) -> str:
    """`Arrival rate` is `arrival_rate`, `w_0` is `w[0]`, and `# x` is `x` in a header that NumPy wrote."""
    return re.sub(r"(?<=\w)[ _.\-\[]+(?=\w)", " ", loose(name).lstrip("#\ufeff ").rstrip("]"))


def _is_an_export(names: Collection[str]) -> bool:
    return "issued_at" in names and "finished_at" in names


def label(key: str) -> str:
    """As a message names a cell."""
    return key.removeprefix(OUTPUT)


class Columns:
    """The columns that an import looks for. A vector is a column for each element, or one column of lists."""

    def __init__(self, parameters: Mapping[str, Parameter], needed: Sequence[str] = (VALUE,)) -> None:
        self.needed, self._conditional = needed, {name for name, p in parameters.items() if p.when}
        self.elements = {name: element_names(name, parameter) for name, parameter in parameters.items()}
        self.choices = {n: {loose(str(c)) for c in p.choices} for n, p in parameters.items() if isinstance(p, Choice)}
        self._past_end = {f"{name}[{p.size}]": p.size for name, p in parameters.items() if p.size}
        own = [*parameters, *(column for columns in self.elements.values() for column in columns), *self._past_end]
        self._exact = {"value", *OPTIONAL, *own}
        self._own = set(own)
        self._loose: dict[str, set[str]] = defaultdict(set)
        for name in self._exact:
            self._loose[_loose_name(name)].add(name)
        for name in own:  # as pandas flattens an export, and as Optuna writes its own
            self._loose.setdefault(_loose_name(f"params {name}"), {name})
        self._outputs = {name for name in needed if name != VALUE}
        self._loose_outputs: dict[str, set[str]] = defaultdict(set)
        for name in self._outputs:
            for prefix in ("", "outputs ", "user_attrs "):  # the last is Optuna's
                self._loose_outputs[_loose_name(prefix + name)].add(name)

    def of_outputs(self, names: Collection[str]) -> list[str]:
        """The columns under which an export holds these outputs."""
        uses = Counter([*self._loose, *map(_loose_name, (*TRIAL_FIELDS, *names))])
        return [OUTPUT + name if uses[_loose_name(name)] > 1 or name.startswith(OUTPUT) else name for name in names]

    def _marked(self, names: Sequence[str]) -> dict[int, str]:
        return {at: label(name) for at, name in enumerate(names) if name.startswith(OUTPUT) and name not in self._own}

    def _needed_outputs(self, names: Sequence[str]) -> dict[int, set[str]]:
        """In another tool's file, `lost` or `failure` is the output of that name. In an export it is the trial's."""
        marked = self._marked(names)
        meanings = {at: {name}.intersection(self.needed) for at, name in marked.items()}
        sought, fields = self._outputs.difference(marked.values()), TRIAL_FIELDS if _is_an_export(names) else ()
        for at, name in enumerate(names if sought else ()):
            if at not in marked and name not in self._own and name not in fields and name != VALUE:
                found = {name} if name in self._outputs else self._loose_outputs.get(_loose_name(name), set())
                meanings[at] = found & sought
        return {at: found for at, found in meanings.items() if found}

    def candidates(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each name that is sought, the places in the header that could mean it."""
        names = [unguarded(cell) for cell in header]
        exact, places = self._exact.intersection(names), defaultdict(list)
        outputs = self._needed_outputs(names)
        for place, name in enumerate(names):
            if place in outputs:
                meanings = {OUTPUT + output for output in outputs[place]}
            else:
                meanings = {name} if name in exact else self._loose.get(_loose_name(name), set())
            for meaning in meanings - exact or meanings:
                places[meaning].append(place)
        return places

    def missing(self, found: Mapping[str, object]) -> list[str]:
        always = (name for name in self.elements if name not in found and name not in self._conditional)
        outputs = [name for name in self.needed if OUTPUT + name not in found and (name != VALUE or VALUE not in found)]
        return [column for name in always for column in self.elements[name] if column not in found] + outputs

    def find(self, header: Sequence[str]) -> dict[str, int]:
        """The place of each name. Raises `ValueError` if one is in doubt."""
        found: dict[int, str] = {}
        for name, (place, *others) in self.candidates(header).items():
            if others:
                raise ValueError(
                    f"{brief(header[place])} and {brief(header[others[0]])} both stand for {label(name)!r}"
                )
            if place in found:
                raise ValueError(f"{brief(header[place])} could stand for {label(found[place])!r} or {label(name)!r}")
            if name in self._past_end and name not in self.elements:
                size = self._past_end[name]
                raise ValueError(f"{brief(header[place])} is past the vector's end: its {size} elements count from 0")
            found[place] = name
        return {name: place for place, name in found.items()}

    def further_outputs(self, header: Sequence[str], found: Mapping[str, int]) -> dict[int, str]:
        """The places and names of what may be outputs that no term needs.

        An export has them after the trial's fields. In another file they are the other columns, if outputs have names.
        """
        names = [unguarded(cell).strip() for cell in header]
        first = names.index("finished_at") if _is_an_export(names) else 0 if self._outputs else len(names)
        bare = {at: name for at, name in enumerate(names) if at >= first and name not in (*TRIAL_FIELDS, *self.needed)}
        used = set(found.values())
        further = {at: name for at, name in (bare | self._marked(names)).items() if at not in used}
        counts = Counter(further.values())
        return {
            at: name
            for at, name in further.items()
            if counts[name] == 1 and 0 < len(name) <= limits.NAME_LENGTH and name.isprintable()
        }
