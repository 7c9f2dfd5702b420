"""How values are spelled in the cells of a CSV file."""

import json
import re
import unicodedata

from zonat_client.parameters import Choice, Scalar

# A spreadsheet runs text that starts like this, spaces aside. Apostrophes count, so that `unguarded` can undo it.
_LIVE = re.compile(r"'*[\s=+\-@\uff1d\uff0b\uff0d\uff20]")


def guarded(text: str) -> str:
    """With an apostrophe in front where a spreadsheet would see a formula."""
    return f"'{text}" if _LIVE.match(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _LIVE.match(cell) else cell


def loose(cell: object) -> str:
    """Without what people vary in typing: letter case, spacing and how accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", str(cell)).casefold().split())


def choice_cells(parameter: Choice) -> dict[Scalar, str]:
    """A different cell for each choice: beside the number 1, the text "1" gets an apostrophe."""
    cells: dict[str, Scalar] = {}
    for choice in sorted(parameter.choices, key=lambda choice: isinstance(choice, str)):
        cell = guarded(choice) if isinstance(choice, str) else json.dumps(choice)
        while cell in cells:
            cell = f"'{cell}"
        cells[cell] = choice
    return {choice: cell for cell, choice in cells.items()}
