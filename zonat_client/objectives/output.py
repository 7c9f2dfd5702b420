"""What a program writes: the end of it, and the value or the outputs in it."""

import json
import re
from collections import deque
from collections.abc import Mapping, Sequence

from zonat_client.errors import brief
from zonat_client.numbers import NUMBER, parse_number
from zonat_client.objectives.base import Given
from zonat_client.objectives.host import flattened

KEPT_BYTES = 2**20  # of each stream; at most twice this is held
QUOTED_BYTES = 3000
LINE_BYTES = 10_000  # only a longer line is ever cut through
CUT = b"[...]"  # marks a line that has lost its start, and so can never be read as a number
# All that a reader would take for one number, Fortran's 1.0-100 included.
NUMERAL = re.compile(r"(?:(?<![\w-])[+\-\u2212])?(?:\d++|\.\d++)(?:\.\d*+)?+(?:[eEdD][+-]?\d++|[+-]\d{3}\b)?")
# What a pattern written for plain digits passes over.
UNFORESEEN = re.compile(rf"(?<![\w.+-])(?:[+-]?(?i:nan|inf|infinity)(?![\w-])|(?=-){NUMERAL.pattern})")
IN_JSON = re.compile(rf'("(?:[^"\\]|\\.)*+"?)|(?<![\w.]){NUMBER.pattern}(?![\w.])', NUMBER.flags)  # a text or a number
# Colours and cursor moves; titles and links; a change of character set, as in `tput sgr0`.
TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[ -/]*+[0-~])\x0f?")

Patterns = re.Pattern[str] | dict[str, re.Pattern[str]]  # one, or one for each output


def _text(data: bytes | bytearray) -> str:
    text = TERMINAL_CODE.sub("", data.decode("utf-8-sig", errors="replace"))
    return text.replace("\r\n", "\n").replace("\r", "\n")


class Tail:
    """A sink that keeps the end of a stream."""

    def __init__(self) -> None:
        self.data = bytearray()

    def __call__(self, data: bytes) -> None:
        self.data += data
        if len(self.data) > 2 * KEPT_BYTES:
            self._cut()

    def _cut(self) -> None:
        line_end = self.data.rfind(b"\n", -KEPT_BYTES - LINE_BYTES, -KEPT_BYTES)
        if line_end < 0:
            self.data[:-KEPT_BYTES] = CUT
        else:
            del self.data[: line_end + 1]

    def quoted(self, title: str) -> str:
        """For the end of a failure's message. Part of a line would make like failures look unlike."""
        text = _text(self.data[-QUOTED_BYTES:]).rstrip()
        if len(self.data) > QUOTED_BYTES:
            text = text.partition("\n")[2] or text
        text = text.lstrip("\n")
        return f"\n{title} ends:\n{text}" if text else ""


def _capture(match: re.Match[str]) -> tuple[str, str]:
    """The captured text and, if that is only part of a number, the whole of it."""
    text, captured = match.string, (match[match.re.groups] or "")
    start = match.start(match.re.groups) + len(captured) - len(captured.lstrip())
    end = start + len(captured := captured.strip())
    for numeral in NUMERAL.finditer(text, max(0, start - 100), end + 100):
        first, last = numeral.span()
        if first < end and last > start and (text[first:start].strip("+") or text[end:last].strip(".")):
            return captured, numeral[0]
    # A comma between digits may be a decimal comma, unless the pattern itself takes it for a separator.
    if end == match.end() and "." not in captured and (rest := re.match(r",\d[\d,.]*", text[end : end + 100])):
        return captured, captured + rest[0]
    if start == match.start() and (rest := re.search(r"(?<![\d.])\d+,\Z", text[max(0, start - 100) : start])):
        return captured, rest[0] + captured
    return captured, ""


def _passed_over(pattern: re.Pattern[str], text: str, start: int, last: int, readable: str) -> str:
    """A line after `start` that would match if it had the `readable` value in place of a NaN or a negative number."""
    mended = text[:start] + UNFORESEEN.sub(lambda _: readable, text[start:])
    match = pattern.search(mended, start)
    if not match or len(mended) - match.end() < len(text) - last:
        return ""
    line = text.split("\n")[mended.count("\n", 0, match.start(pattern.groups))].strip()
    # A pattern with no words of its own says nothing about which other numbers are meant.
    return line if match[0].strip() != readable or UNFORESEEN.fullmatch(line) else ""


def parse_printed(text: str, where: str) -> Given:
    """One number, or a JSON object. Its numbers may be as C, Fortran and bc print them: `-nan`, `1.0D-03`, `.5`."""
    try:
        if not text.lstrip().startswith("{"):
            return parse_number(text)
    except ValueError as error:
        raise ValueError(f"{error} ({where})") from None
    try:
        return flattened(json.loads(IN_JSON.sub(lambda m: m[1] or json.dumps(parse_number(m[0])), text), strict=False))
    except (json.JSONDecodeError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else "it is nested too deeply"
        raise ValueError(f"{brief(text.strip())} is not a number ({where}), nor valid JSON: {cause}") from None


class _Search:
    """For a pattern's last match, or else the last non-empty line, in a text that is seen a part at a time."""

    def __init__(self, pattern: re.Pattern[str] | None) -> None:
        self._pattern = pattern
        self._found: tuple[str, str] | None = None
        self._later = ""  # a line that shows that what was found is not the program's last word

    def look(self, text: str, first: int, last: int) -> None:
        """For a match between these places."""
        if self._pattern:
            group = self._pattern.groups
            whole = (m for m in self._pattern.finditer(text) if m.start(group) >= first and m.end() <= last)
            for match in deque(whole, maxlen=1):
                self._found, self._later, first = _capture(match), "", match.end()
            if self._found:
                self._later = _passed_over(self._pattern, text, max(first, 0), last, self._found[0]) or self._later
        elif line := (text := text.rstrip()).rpartition("\n")[2]:
            if line.endswith("}") and not line.lstrip().startswith("{"):  # an object may be spread over lines
                spread = text[text.rfind("\n{") + 1 :]
                line = spread if spread.lstrip().startswith("{") else line
            self._found = line, ""

    def value(self, source: str) -> Given:
        if not self._found:
            cause = f"has no match for {brief(self._pattern.pattern)}" if self._pattern else "is empty"
            raise ValueError(f"{source} {cause}")
        text, whole = self._found
        if whole:
            raise ValueError(f"the pattern matched {brief(text)}, which is only part of {brief(whole)}, in {source}")
        if self._later:
            raise ValueError(f"the pattern cannot read the last value, in {brief(self._later)}, in {source}")
        where = "the pattern's match in" if self._pattern else "the last line of"
        return parse_printed(text, f"{where} {source}")


class ValueReader(Tail):
    """Finds the value, or the outputs, in a stream of any length."""

    def __init__(self, pattern: Patterns | None) -> None:
        super().__init__()
        patterns: Mapping[str, re.Pattern[str] | None] = pattern if isinstance(pattern, dict) else {"": pattern}
        self._searches = {name: _Search(each) for name, each in patterns.items()}

    def _search(self, unfinished: int = 0) -> None:
        """A match that ends in the last `unfinished` characters is left for later, as it may yet grow."""
        text = _text(self.data)
        for search in self._searches.values():
            search.look(text, len(CUT) + 100 if self.data.startswith(CUT) else -1, len(text) - unfinished)

    def _cut(self) -> None:
        self._search(unfinished=LINE_BYTES)
        super()._cut()

    def value(self, source: str, needed: Sequence[str] = ()) -> Given:
        """Raises `ValueError`, which quotes the text, if it cannot be read. In a table, only `needed` must be."""
        self._search()
        if "" in self._searches:
            return self._searches[""].value(source)
        found, faults = {}, {}
        for name, search in self._searches.items():
            try:
                found[name] = search.value(source)
            except ValueError as error:
                faults[name] = error
        for name, fault in faults.items():
            if name in needed or not (needed or found):
                others = f"; the run gave {brief(list(found)).strip('[]')}" if found else ""
                raise ValueError(f"{fault}, for the output {brief(name)}{others}")
        return flattened(found)
