"""Deadlines as people type them, and a command that is run again."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.server.cli.running import printed, refusal, zonat
from zonat_client.commands.until import read_until
from zonat_server import open_local


@pytest.fixture
def berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("berlin")
@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("07:00", "28 05:00"),
        ("7am", "28 05:00"),
        ("11:30 PM", "27 22:30"),
        ("22:00", "28 20:00"),
        ("8h", "28 05:00"),
        ("1h 30m", "27 22:30"),
        ("0.5d", "28 09:00"),
        ("2027-03-29 07:00", "29 05:00"),
        ("2027-03-29T07:00Z", "29 07:00"),
    ],
)
def test_a_deadline_in_the_night_when_the_clocks_change(text, utc):
    until = read_until(text, now=datetime(2027, 3, 27, 22, 0))
    assert f"{datetime.fromtimestamp(until.at, UTC):%d %H:%M}" == utc


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("text", ["", "7", "0700", "25:00", "0s", "-1h", "9" * 400 + "h", "2027-03-29", "soon"])
def test_what_could_mean_two_things_or_nothing_is_refused(text):
    assert "--until" in refusal("create", "study.toml", "--until", text)


def stored(*options):
    assert zonat("create", "study.toml", *options).exit_code == 0
    with open_local("zonat.db") as client:
        return client.study("demo").status().until


@pytest.mark.usefixtures("folder")
def test_the_same_duration_again_does_not_put_the_deadline_off():
    first = stored("--until", "8h")
    assert stored("--until", "8h") == stored() == first
    assert "keeps its deadline" in zonat("create", "study.toml", "--until", "8h").stderr
    assert stored("--until", "10h") > first > stored("--until", "1h")
    assert printed("deadline", "demo", "none", "--json")[0]["until"] is None


def test_a_time_of_day_that_has_passed_does_not_become_tomorrow(demo, folder):
    passed = (datetime.now() - timedelta(minutes=10)).replace(second=0, microsecond=0)
    assert zonat("deadline", "demo", passed).exit_code == 0
    assert stored("--until", f"{passed:%H:%M}") == passed.timestamp()
    study = folder / "study.toml"
    study.write_text(study.read_text().replace("budget = 40", "budget = 80"))
    assert stored("--until", f"{passed:%H:%M}") == (passed + timedelta(days=1)).timestamp()
