"""Every released format keeps opening. Each `formats/N.sql` is a dump of a database in that format, with what a
client read from it in `N.json`. `python -m tests.server.store.test_formats` writes the pair for a new format.
"""

import dataclasses
import json
import math
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.server.study.support import SPACE, bowl, open_client, spend
from zonat_client import Bool, Choice, Float, Int
from zonat_server.store.schema import APPLICATION_ID, FORMAT

FOLDER = Path(__file__).parent / "formats"
MIXED = SPACE | {"w": Float(1, 9, size=2, log=True), "k": Int(0, 5), "on": Bool(), "mode": Choice(["a", 2])}


def with_outputs(trial):
    return {"value": bowl(trial), "cost": bowl(trial), "late": trial.params["x"] / 10}


def contents(client):
    def study_contents(status):
        trials = [dataclasses.asdict(trial) for trial in client.study(status.name).trials()]
        answer = status.finished and [(best := client.study(status.name).best()).params, best.value]
        return {"spec": status.spec.model_dump(), "state": status.state, "trials": trials, "answer": answer}

    return json.loads(json.dumps([study_contents(status) for status in client.list_studies()]))


def holds(found, expected):
    """Later releases may add fields."""
    if isinstance(expected, dict):
        return all(key in found and holds(found[key], part) for key, part in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_study_opens_whole_and_goes_on(tmp_path, version):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.executescript((FOLDER / f"{version}.sql").read_text())
    with open_client(tmp_path / "a.db") as client:
        assert holds(contents(client), json.loads((FOLDER / f"{version}.json").read_text()))
        for status in client.list_studies():
            study = client.study(status.name)
            study.release(worker="gone")
            budget = study.set_budget(status.budget + 8).budget
            spend(study, with_outputs, batch=4)
            assert (study.best().evaluations, study.best().confirmed) == (budget, True)


def write_the_present_format(path):
    with open_client(path) as client:
        spend(client.create_study("finished", SPACE, budget=20, seed=1, goal="maximize"))
        for name, space, method in (("mixed", MIXED, "auto"), ("triples", SPACE, "stein-newton")):
            study = client.create_study(name, space, budget=20, seed=2, method=method)
            study.add(spend(study, most=7)[0].params, 1.5, seed=3)
            failed, _, told = study.ask(3, worker="gone", request_id="first")
            study.fail(failed, "too slow", kind="timeout")
            study.tell(told, bowl(told))
        space = SPACE | {"on": Bool(), "k": Int(0, 8, every=2, when={"on": True})}
        constraints = ["late <= 0.05", "x + y <= 1"]
        study = client.create_study("limited", space, budget=20, seed=3, goal="minimize cost", constraints=constraints)
        spend(study, with_outputs, most=3)
        study.tell(study.ask()[0], {"cost": 1.0, "spare": math.inf})
        spend(study, with_outputs)
        (FOLDER / f"{FORMAT}.json").write_text(json.dumps(contents(client)) + "\n")
    with closing(sqlite3.connect(path)) as connection:
        header = f"PRAGMA application_id = {APPLICATION_ID};", f"PRAGMA user_version = {FORMAT};"
        (FOLDER / f"{FORMAT}.sql").write_text("\n".join([*header, *connection.iterdump(), ""]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_the_present_format(Path(folder) / "a.db")
