import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zonat_client.numbers import parse_number
from zonat_client.objectives.output import KEPT_BYTES, ValueReader


def read(*chunks, pattern=None):
    reader = ValueReader(pattern and re.compile(pattern, re.MULTILINE))
    for chunk in chunks:
        reader(chunk.encode() if isinstance(chunk, str) else chunk)
        assert len(reader.data) <= 2 * KEPT_BYTES
    return reader.value("the output")


@pytest.mark.parametrize(
    ("text", "value"),
    [("-2.5e-07", -2.5e-07), ("431.25", 431.25), ("1E+3", 1000), ("1.0D-03", 0.001), ("+.5", 0.5), (" 7. \r", 7)],
)
def test_a_number_is_read_exactly(text, value):
    assert read(f"starting\n{text}\n\n") == value
    assert read(f"loss = {text.strip()}\ndone\n", pattern=r"loss = (\S+)") == value


@pytest.mark.parametrize(
    "text", ["3,5", "1,000.5", "1_000", "2.5k", "1 2", "0x10", "1e", "1.0-100", "\u0663", "loss 3"]
)
def test_other_text_is_quoted_and_never_read_in_part(text):
    with pytest.raises(ValueError, match=re.escape(repr(text))):
        read(text)


def test_no_output_and_no_match_are_named():
    with pytest.raises(ValueError, match="is empty"):
        read(" \n\n")
    with pytest.raises(ValueError, match="no match for 'loss"):
        read("3", pattern=r"loss = (\S+)")


def test_nan_and_infinity_are_numbers():
    assert math.isnan(parse_number("-nan"))
    assert parse_number("-Infinity") == -math.inf


@settings(derandomize=True, database=None, deadline=None)
@given(st.floats(allow_nan=False))
def test_every_float_reads_back(value):
    assert parse_number(repr(value)) == parse_number(f"{value:.17E}".replace("E", "D")) == value


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("2.5e-07", r"= ([\d.]+)"),
        ("2.5e-07", r"= ([\d.e]+)"),
        ("1.0D-03", r"= ([-+\d.eE]+)"),
        ("1.0-100", r"= ([\d.]+)"),
        ("431.25", r"= (\d+)"),
        ("431.25", r"=.*(\d+\.\d+)"),
        ("-3.5", r"([\d.]+)"),
        ("\u22123.5", r"([\d.]+)"),
        ("1e-07", r"(\d+)$"),
        ("3,5", r"= ([\d.]+)"),
        ("3,5", r"([\d.]+)$"),
    ],
)
def test_a_pattern_that_takes_part_of_a_number_is_a_failure(text, pattern):
    with pytest.raises(ValueError, match=f"only part of '{re.escape(text)}'"):
        read(f"loss = {text}\n", pattern=pattern)


@pytest.mark.parametrize(
    ("text", "pattern", "value"),
    [
        ("3,5,7", r"^(\d+),", 3),
        ("3,5,7", r",(\d+),", 5),
        ("1.5,2.5", r"^([\d.]+)", 1.5),
        ("it took 12.", r"took (\d+)", 12),
        ("delay=2.5ms", r"delay=([\d.]+)", 2.5),
        ("run-3.5", r"run-(\S+)", 3.5),
        ("a = 1\ra = 2\r\n", r"^a =(.*)$", 2),
        ("x -4e2 y", r"-?\de\d", -400),
    ],
)
def test_a_pattern_may_end_at_a_separator_or_a_unit(text, pattern, value):
    assert read(text, pattern=pattern) == value


@pytest.mark.parametrize("last", ["nan", "-nan", "+Infinity", "-0.5", "-2e-3"])
@pytest.mark.parametrize("form", ["loss = {}", "step 20: {} dB", "{}"])
def test_an_earlier_value_never_stands_in_for_a_last_one_that_the_pattern_cannot_read(form, last):
    pattern, line = "^" + form.replace("20", r"\d+").format(r"([\d.]+)") + "$", form.format(last) + "\n"
    chatter = [b"chatter\n" * 2**16] * 5 * (last == "nan")
    with pytest.raises(ValueError, match=re.escape(repr(line.strip()))):
        read(form.format(3.5), "\n", *chatter, line, *chatter, pattern=pattern)
    assert read(line, form.format(3.5), pattern=pattern) == 3.5


@pytest.mark.parametrize("pattern", [r"^loss = ([\d.]+)", r"(\d\.\d)"])
def test_other_numbers_after_the_value_do_no_harm(pattern):
    assert read("loss = 3.5\nval_loss = nan\nloss = info\nexit -1, limit inf\n", pattern=pattern) == 3.5


def test_the_last_match_is_found_in_output_of_any_length():
    chatter = [b"chatter\n" * 2**16] * 10
    assert read("loss = 1\n", *chatter, "loss = 43", "1.25\n", *chatter, pattern=r"loss = (\S+)") == 431.25
    dots = [b"." * 2**19] * 10
    assert read("loss = 1\n", *dots, "loss = 2 ", *dots, pattern=r"loss = (\S+)") == 2


def test_a_number_at_the_place_where_output_is_cut_is_not_read_in_part():
    assert read(b"\n" * 2 * KEPT_BYTES + b"loss = 43", b"1.25\n", pattern=r"loss = (\S+)") == 431.25
    assert read(b"\n" * KEPT_BYTES + b"431.25" + b"\n" * (KEPT_BYTES - 3), pattern=r"([\d.]+)") == 431.25
    assert read(b"\n" * KEPT_BYTES + b"431.25" + b"\n" * (KEPT_BYTES - 3)) == 431.25
    with pytest.raises(ValueError, match="not a number"):
        read(b"1" + b"0" * 3 * KEPT_BYTES)
