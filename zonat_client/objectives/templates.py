"""`{{name}}` in a command's arguments and input file. All other text, single braces included, is left as it is."""

import difflib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import Parameter, element_names
from zonat_client.records import Trial

PLACEHOLDER = re.compile(r'\{\{( *"\{\{" *|[^{}\n]{1,300}+)\}\}')
ESCAPE = '"{{"'


def check_placeholders(text: str, parameters: Mapping[str, Parameter], has_input: bool) -> set[str]:
    """Refuses a name that nothing fills. Returns the parameters that the text uses."""
    if "{{" not in text:
        return set()
    owners = {element: name for name, p in parameters.items() for element in (name, *element_names(name, p))}
    used: set[str] = set()
    for match in PLACEHOLDER.finditer(text):
        name = match[1].strip()
        if name in owners:
            used.add(owners[name])
        elif name == "params":
            used.update(parameters)
        elif name == "input" and not has_input:
            raise InvalidInputError("{{input}} is the path of the filled-in template, and there is no template")
        elif name not in ("seed", "trial", "input") and name[:1].isidentifier():
            close = difflib.get_close_matches(name.lower(), [*parameters, "seed", "trial", "input", "params"], 1)
            hint = f"did you mean {{{{{close[0]}}}}}?" if close else 'for the text {{, write {{"{{"}}'
            raise InvalidInputError(f"{brief(match[0])} is not a parameter, seed, trial, input or params; {hint}")
    return used


def _written(value: Any) -> str:
    """A float is the shortest text that reads back as the same number."""
    return str(value).lower() if isinstance(value, bool) else str(value)


class Filling:
    def __init__(self, trial: Trial, input_path: Path | None) -> None:
        self._words = {"seed": [str(trial.seed)], "trial": [str(trial.id)], "input": [str(input_path)], ESCAPE: ["{{"]}
        self._words["params"] = [json.dumps(trial.params)]
        for name, value in trial.params.items():
            self._words[name] = list(map(_written, value if isinstance(value, list) else [value]))
            if isinstance(value, list):
                self._words |= {f"{name}[{at}]": [word] for at, word in enumerate(self._words[name])}

    def _lookup(self, match: re.Match[str]) -> list[str]:
        return self._words.get(match[1].strip(), [match[0]])

    def text(self, template: str) -> str:
        """A vector's elements are separated by spaces."""
        return PLACEHOLDER.sub(lambda match: " ".join(self._lookup(match)), template)

    def arguments(self, argument: str) -> list[str]:
        """A vector that stands alone gives an argument for each element. Nothing else is ever split."""
        alone = PLACEHOLDER.fullmatch(argument)
        return self._lookup(alone) if alone else [self.text(argument)]
