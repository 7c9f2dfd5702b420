"""`{{name}}` in a command's arguments and input file. All other text, single braces included, is left as it is."""

import difflib
import json
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import Choice, Parameter, element_names
from zonat_client.records import Trial

PLACEHOLDER = re.compile(r'\{\{( *"\{\{" *|[^{}\n]{1,300}+)\}\}')
ESCAPE = '"{{"'
ABSENCE = re.compile(r"([^|]+?)(\?|\|.*)")  # {{relax?}} and {{relax|1.0}}
MARKED_LINE = re.compile(r"(?<![^\r\n])[^\r\n]*\{\{[^\r\n]*(?:\r\n?|\n)?")
OPTION = re.compile(r"--?[^\W\d][\w.-]*")
SCENARIO = "scenario"


def optional_names(parameters: Mapping[str, Parameter]) -> frozenset[str]:
    """The placeholders that some trials have no value for."""
    return frozenset(each for name, p in parameters.items() if p.when for each in (name, *element_names(name, p)))


def flag_names(parameters: Mapping[str, Parameter]) -> frozenset[str]:
    """The parameters that choose among options, as `["", "--fast"]` does, and so are no option's value."""
    return frozenset(
        name
        for name, p in parameters.items()
        if isinstance(p, Choice) and any(re.match(r"--?[^\W\d]", str(choice)) for choice in p.choices)
    )


def _parts(match: re.Match[str], optional: Collection[str]) -> tuple[str, str]:
    """The name, and what is to happen where it is absent: nothing said, "?", or "|" and a text."""
    inside = match[1].strip()
    if inside not in optional and (split := ABSENCE.fullmatch(inside)) and split[1].strip() in optional:
        return split[1].strip(), split[2]
    return inside, ""


def _optional_in(text: str, optional: Collection[str]) -> list[tuple[str, str]]:
    return [parts for match in PLACEHOLDER.finditer(text) if (parts := _parts(match, optional))[0] in optional]


def check_placeholders(
    text: str, parameters: Mapping[str, Parameter], has_input: bool, has_scenarios: bool
) -> set[str]:
    """Refuses a name that nothing fills. Returns the parameters that the text uses, and "scenario" if it uses that."""
    if "{{" not in text:
        return set()
    owners = {element: name for name, p in parameters.items() for element in (name, *element_names(name, p))}
    used: set[str] = set()
    optional = optional_names(parameters)
    for match in PLACEHOLDER.finditer(text):
        name = _parts(match, optional)[0]
        if name in owners:
            used.add(owners[name])
        elif name == "params":
            used.update(parameters)
        elif name == SCENARIO:
            if not has_scenarios:
                raise InvalidInputError("{{scenario}} is the trial's scenario, and the study has no `scenarios`")
            used.add(SCENARIO)
        elif name == "input" and not has_input:
            raise InvalidInputError("{{input}} is the path of the filled-in template, and there is no template")
        elif name not in ("seed", "trial", "input") and name[:1].isidentifier():
            known = [*parameters, "seed", "trial", "input", "params", *[SCENARIO] * has_scenarios]
            close = difflib.get_close_matches(name.lower(), known, 1)
            hint = f"did you mean {{{{{close[0]}}}}}?" if close else 'for the text {{, write {{"{{"}}'
            raise InvalidInputError(f"{brief(match[0])} is not a parameter, seed, trial, input or params; {hint}")
    return used


def check_uses_scenario(used: Collection[str]) -> None:
    """In a study with scenarios, which would otherwise all be the same."""
    if SCENARIO not in used:
        raise InvalidInputError("the study has scenarios, so the command or its template must hold {{scenario}}")


def check_absences(text: str, optional: Collection[str], holder: str) -> None:
    """Refuses a text that does not say what it becomes without a parameter."""
    for name, absence in _optional_in(text, optional):
        if not absence:
            raise InvalidInputError(
                f"{brief(name)} has a `when`, so some trials have no value for it. Write {{{{{name}|TEXT}}}} to put "
                f"TEXT in its place, or {{{{{name}?}}}} to leave out the {holder}"
            )


def _value_of_option(arguments: Sequence[str], at: int, flags: Collection[str]) -> bool:
    alone = PLACEHOLDER.fullmatch(arguments[at])
    is_flag = arguments[at].startswith("-") or (alone and _parts(alone, flags)[0] in flags)
    return at > 1 and bool(OPTION.fullmatch(arguments[at - 1])) and not is_flag


def check_arguments(
    arguments: Sequence[str], optional: Collection[str], flags: Collection[str]
) -> Iterator[Sequence[str]]:
    """Yields each option and its value that are left out together, as the first could also be a flag."""
    for at, argument in enumerate(arguments):
        unsaid = [name for name, absence in _optional_in(argument, optional) if not absence.startswith("|")]
        if unsaid and not at:
            raise InvalidInputError(f"the program cannot be left out; write {{{{{unsaid[0]}|PROGRAM}}}}")
        if re.search(r"\s|\{\{", PLACEHOLDER.sub("", argument, 1)):  # more would go than the parameter
            check_absences(argument, optional, "whole argument")
        if unsaid and _value_of_option(arguments, at, flags):
            yield arguments[at - 1 : at + 1]


def _written(value: Any) -> str:
    """A float has the fewest digits that read back as the same number, and no exponent.

    argparse takes -5.3e-06 for an option, YAML takes 1e-06 for a text, and bc reads neither.
    """
    if isinstance(value, float) and math.isfinite(value):
        digits = format(Decimal(str(value)), "f")
        return digits if "." in digits else f"{digits}.0"
    return str(value).lower() if isinstance(value, bool) else str(value)


class Filling:
    def __init__(self, trial: Trial, input_path: Path | None, optional: frozenset[str], flags: frozenset[str]) -> None:
        self._words = {"seed": [str(trial.seed)], "trial": [str(trial.id)], "input": [str(input_path)], ESCAPE: ["{{"]}
        self._words["params"] = [json.dumps(trial.params)]
        if trial.scenario is not None:
            self._words[SCENARIO] = [_written(trial.scenario)]
        for name, value in trial.params.items():
            self._words[name] = list(map(_written, value if isinstance(value, list) else [value]))
            if isinstance(value, list):
                self._words |= {f"{name}[{at}]": [word] for at, word in enumerate(self._words[name])}
        self._optional, self._absent, self._flags = optional, optional.difference(self._words), flags

    def _lookup(self, match: re.Match[str]) -> list[str]:
        name, absence = _parts(match, self._optional)
        return [absence[1:].strip()] if name in self._absent else self._words.get(name, [match[0]])

    def _is_left_out(self, text: str) -> bool:
        found = _optional_in(text, self._optional)
        return any(name in self._absent and not absence.startswith("|") for name, absence in found)

    def _filled(self, text: str) -> str:
        """A vector's elements are separated by spaces."""
        return PLACEHOLDER.sub(lambda match: " ".join(self._lookup(match)), text)

    def text(self, template: str) -> str:
        if self._absent:
            template = MARKED_LINE.sub(lambda line: "" if self._is_left_out(line[0]) else line[0], template)
        return self._filled(template)

    def arguments(self, arguments: Sequence[str]) -> list[str]:
        """A vector that stands alone gives an argument for each element. Nothing else is ever split.

        One that comes out empty is left out, unless an option would then take the next argument for its value.
        """
        words: list[str] = []
        for at, argument in enumerate(arguments):
            if self._is_left_out(argument):
                if _value_of_option(arguments, at, self._flags):
                    words.pop()
                continue
            alone = PLACEHOLDER.fullmatch(argument)
            filled = self._lookup(alone) if alone else [self._filled(argument)]
            if filled != [""] or not argument or not at or _value_of_option(arguments, at, self._flags):
                words += filled
        return words
