"""Which column of a file, or key of a JSON object, holds what."""

import difflib
import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain

from zonat_client import limits
from zonat_client.errors import InvalidInputError, brief
from zonat_client.exchange.cells import loose, unguarded
from zonat_client.parameters import Choice, element_names
from zonat_client.spec import TRIAL_FIELDS, StudySpec
from zonat_client.terms import VALUE

SCENARIO = "scenario"
OPTIONAL = ("seed", "state", "failure", "message")
OUTPUT = "outputs."  # before the key of each output, and in an export before a name that could mean something else
INPUT_PREFIXES, OUTPUT_PREFIXES = ("params ", "config "), ("user_attrs ",)  # Optuna's, and Ray Tune's


def _loose_name(name: str) -> str:
    """`Arrival rate` is `arrival_rate`, `w_0` is `w[0]`, and `# x` is `x` in a header that NumPy wrote."""
    return re.sub(r"(?<=\w)[ _./\-\[]+(?=\w)", " ", loose(name).lstrip("#\ufeff ").rstrip("]"))


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(brief, names[:20])) + (f" and {len(names) - 20} more" if len(names) > 20 else "")


class Columns:
    """Gives each column a key: an input (a parameter or the scenario), a trial's field, or an output.

    `named` has the columns that the user has named, which no other column then competes with.
    """

    def __init__(self, spec: StudySpec, named: Mapping[str, str]) -> None:
        self.inputs = spec.parameters | ({SCENARIO: Choice(spec.scenarios)} if spec.scenarios else {})
        self.elements = {name: element_names(name, parameter) for name, parameter in self.inputs.items()}
        self._own = {name: name for name in chain(self.inputs, *self.elements.values())}
        self.needed, self.has_scenarios = spec.problem.outputs, bool(spec.scenarios)
        self._outputs = {name: OUTPUT + name for name in self.needed if name != VALUE}
        self._exact = {name: name for name in (VALUE, *OPTIONAL)} | self._outputs | self._own
        self.sought = {VALUE, *OPTIONAL, *self._own, *(OUTPUT + name for name in self.needed)}
        kinds = ((("",), self._exact), (INPUT_PREFIXES, self._own), (OUTPUT_PREFIXES, self._outputs))
        self._loose: dict[str, str] = {}
        for prefixes, keys in kinds:
            spellings = [(_loose_name(prefix + name), key) for prefix in prefixes for name, key in keys.items()]
            uses = Counter(spelling for spelling, _ in spellings)
            self._loose = {spelling: key for spelling, key in spellings if uses[spelling] == 1} | self._loose
        if unknown := [name for name in named if name not in self._exact]:
            raise InvalidInputError(f"--column: {listed(unknown)} is none of {listed(list(self._exact))}")
        self._given = named
        self._named = {column: OUTPUT + name if name == VALUE else self._exact[name] for name, column in named.items()}

    def _key(self, name: str, fields: Collection[str] = ()) -> str | None:
        if name in self._named:
            return self._named[name]
        is_key = name in fields or name.startswith(OUTPUT)
        key = name if is_key else self._exact.get(name) or self._loose.get(_loose_name(name))
        return "" if key in self._named.values() else key

    def keys(self, header: Sequence[str]) -> list[str]:
        """A column that the study does not ask for keeps its name, or is taken for a further output."""
        names = [unguarded(cell).strip() for cell in header]
        # In an export `lost` and `failure` are the trial's, and outputs come last. Elsewhere they can be anywhere.
        is_export = "issued_at" in names and "finished_at" in names
        first = names.index("finished_at") if is_export else 0 if self._outputs else len(names)
        keys, uses = [], Counter(chain(names, TRIAL_FIELDS))
        for at, name in enumerate(names):
            if (key := self._key(name, TRIAL_FIELDS if is_export else ())) is None:
                is_name = 0 < len(name) <= limits.NAME_LENGTH and name.isprintable()
                key = OUTPUT + name if is_name and at >= first and uses[name] + uses[OUTPUT + name] == 1 else name
            keys.append(key)
        return keys

    def distinct_keys(self, place: str, header: Sequence[str]) -> list[str]:
        for key, uses in Counter(keys := self.keys(header)).items():
            if uses > 1 and key in self.sought:
                first, second, *_ = (brief(name) for name, its in zip(header, keys, strict=True) if its == key)
                cause = f"{first} and {second} both stand for {key.removeprefix(OUTPUT)!r}"
                raise InvalidInputError(f"{place}: {cause}. Rename one, or choose with --column NAME=COLUMN")
        return keys

    def output(self, key: str, keys: Collection[str]) -> str:
        """The name of the output under this key, if any. In an export `value` is the goal's term."""
        if key == VALUE:
            return VALUE if VALUE in self.needed and VALUE not in self._given and OUTPUT + VALUE not in keys else ""
        return key.removeprefix(OUTPUT) if key.startswith(OUTPUT) and key not in self._own else ""

    def missing(self, keys: Collection[str]) -> list[str]:
        always = (self.elements[name] for name, p in self.inputs.items() if name not in keys and not p.when)
        outputs = (OUTPUT + name for name in self.needed if name != VALUE or VALUE not in keys)
        wanted = (key for key in chain(*always, outputs, self._named.values()) if key not in keys)
        return list(dict.fromkeys(key.removeprefix(OUTPUT) for key in wanted))

    def spare(self, keys: Collection[str]) -> list[str]:
        return [key.removeprefix(OUTPUT) for key in keys if key and key not in self.sought and key not in TRIAL_FIELDS]

    def remedy(self, name: str, keys: Collection[str]) -> str:
        """The option that names a column, filled in if only one is likely."""
        if name in self._given:
            return f"--column {name}={self._given[name]} names none of the columns"
        likely = difflib.get_close_matches(name, self.spare(keys)) or self.spare(keys)
        option = shlex.quote(f"{name}={likely[0] if len(likely) == 1 else 'COLUMN'}")
        counting = "A vector's elements count from 0. " if name.endswith("[0]") else ""
        return f"{counting}Say which column holds it, as in --column {option}"

    def of_outputs(self, names: Collection[str]) -> list[str]:
        """The columns under which an export holds these outputs."""
        uses = Counter(map(_loose_name, (*TRIAL_FIELDS, *names)))
        bare = {name for name in names if uses[_loose_name(name)] == 1 and self._key(name) in (None, OUTPUT + name)}
        return [name if name in bare else OUTPUT + name for name in names]
