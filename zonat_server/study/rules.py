"""A problem's rules as arrays."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import Choice, Parameter, Params
from zonat_client.terms import Constraint, Element, Part, Product, Sum
from zonat_server.arrays import Array, Mask
from zonat_server.optimizers.region import Region
from zonat_server.optimizers.region.axes import Axes
from zonat_server.optimizers.region.formulas import Formulas
from zonat_server.optimizers.region.start import NoRoomError
from zonat_server.optimizers.units import Units

SHOWN = 6  # rules or values in a message


class Rulebook:
    """A row is as in `Space`. Values are those of the free elements that rules name, as a rule reads them."""

    def __init__(
        self, rules: Sequence[Constraint], parameters: Mapping[str, Parameter], row: Array, free: Mask
    ) -> None:
        self.rules, self._parameters = rules, parameters
        elements = [Element(n, at) for n, p in parameters.items() for at in (range(p.size) if p.size else [None])]
        named = {element for rule in rules for element in rule.excess.elements}
        is_named = np.array([element in named for element in elements])
        self.involved, self._places = is_named[free], np.flatnonzero(is_named & free)
        self._columns = {elements[at]: column for column, at in enumerate(self._places)}
        self._fixed = {elements[at]: self._numbers(elements[at], row[at]) for at in np.flatnonzero(is_named & ~free)}
        self._choices = {
            column: np.array(parameter.choices, float)
            for element, column in self._columns.items()
            if isinstance(parameter := parameters[element.name], Choice)
        }
        parts = dict.fromkeys(part for rule in rules for part, _ in rule.excess.parts)
        self._others = [part for part in parts if part not in self._columns]
        self._curved = [rule.excess for rule in rules if not rule.excess.linear]
        self._formulas = self._tabulated()

    def _numbers(self, element: Element, entry: float) -> np.float64:
        parameter = self._parameters[element.name]
        return np.float64(parameter.choices[int(entry)] if isinstance(parameter, Choice) else entry)

    def _tabulated(self) -> Formulas:
        sums = [rule.excess for rule in self.rules]
        columns: dict[Part, int] = {part: at for at, part in enumerate([*self._columns, *self._others])}
        weights = np.array([weight for term in sums for _, weight in term.parts], float)
        indices = [columns[part] for term in sums for part, _ in term.parts]
        ends = np.cumsum([0, *(len(term.parts) for term in sums)])
        reads = np.zeros((len(sums), len(self._columns)), bool)
        for read, term in zip(reads, sums, strict=True):
            read[[self._columns[element] for element in term.elements if element in self._columns]] = True
        relations = np.array([rule.relation for rule in self.rules])
        return Formulas(
            weights=csr_array((weights, indices, ends), (len(sums), len(columns))),
            constants=np.array([term.constant for term in sums]),
            equal=relations == "==",
            strict=relations == "<",
            curved=np.array([not term.linear for term in sums]),
            reads=reads,
            others=self._other_values,
            bends=self._bends,
        )

    def region(self, units: Units) -> Region:
        return Region(Axes(units, self.involved, self._choices), self._formulas)

    def broken(self, region: Region, params: Params) -> str:
        broken = region.broken(np.array([element.of(params, {}) for element in self._columns], float))
        return self.rules[int(broken.argmax())].text if broken.any() else ""

    def allowed_start(self, region: Region, row: Array) -> Array | None:
        """The row nearest the start, `row`, that keeps the rules; None if that does."""
        try:
            values = region.allowed_start()
        except NoRoomError as error:
            raise self.refusal(error.rules, error.certain) from None
        if values is None:
            return None
        moved = row.copy()
        for element, at, value in zip(self._columns, self._places, values.tolist(), strict=True):
            if isinstance(parameter := self._parameters[element.name], Choice):
                value = parameter.choices.index(value)
            moved[at] = 2 * value - 1 if parameter.type == "bool" else value
        return moved

    def refusal(self, blamed: Mask | None = None, certain: bool = False) -> InvalidInputError:
        named = [brief(rule.text) for at, rule in enumerate(self.rules) if blamed is None or blamed[at]]
        texts = listed(named) + (" together" if len(named) > 1 else "")
        if certain:
            return InvalidInputError(f"constraints: no values that the parameters can take keep {texts}")
        return InvalidInputError(f"constraints: found no values that keep {texts}; if some do, give them as the start")

    def _as_params(self, values: Array) -> dict[str, Any]:
        params: dict[str, Any] = defaultdict(dict)
        for element, value in (*self._fixed.items(), *zip(self._columns, values.T, strict=True)):
            if element.index is None:
                params[element.name] = value
            else:
                params[element.name][element.index] = value
        return params

    def _other_values(self, values: Array) -> Array:
        params, others = self._as_params(values), np.empty((len(values), len(self._others)))
        for column, part in enumerate(self._others):
            others[:, column] = part.of(params, {})
        return others

    def _bends(self, values: Array) -> Array:
        params, bends = self._as_params(values), np.zeros((len(self._curved), values.shape[1], len(values)))
        for term, slopes in zip(self._curved, bends, strict=True):
            self._add_slopes(Sum(tuple(item for item in term.parts if isinstance(item[0], Product))), 1, params, slopes)
        return bends.transpose(2, 0, 1)

    def _add_slopes(self, term: Sum, factor: Any, params: Mapping[str, Any], slopes: Array) -> None:
        """Of `factor` times the term, by the chain rule."""
        for part, weight in term.parts:
            if isinstance(part, Element) and part in self._columns:
                slopes[self._columns[part]] += factor * weight
            elif isinstance(part, Product):
                bases = [(inner.of(params, {}), exponent) for inner, exponent in part.factors]
                after: list[Any] = [1.0]  # the products of the last factors, since dividing one out fails at 0
                for base, exponent in bases[:0:-1]:
                    after.append(after[-1] * base**exponent)
                before = factor * weight
                for (inner, _), (base, exponent) in zip(part.factors, bases, strict=True):
                    self._add_slopes(inner, before * after.pop() * exponent * base ** (exponent - 1), params, slopes)
                    before = before * base**exponent


def listed(texts: Sequence[str]) -> str:
    shown = [*texts[:SHOWN], f"{len(texts) - SHOWN} more"] if len(texts) > SHOWN + 1 else list(texts)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
