"""Close seconds in other basins reach every surface."""

import dataclasses
import html
import json

import numpy as np
import pytest

from tests.server.cli.running import printed, zonat
from zonat_client import Alternative, Best, Float, Int
from zonat_client.wire import answers
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb
from zonat_server import minimize

ODD = "<i>y</i>"


def wells(x, y, seed):
    return min((x - 2.5) ** 2, (x + 2.5) ** 2 + 0.01) + (y - 1) ** 2 + 0.1 * np.random.default_rng(seed).normal()


def shown(server, tmp_path):
    """By `zonat best`, and by the report."""
    assert zonat("report", "demo", "--server", server.address, "-o", tmp_path / "report.html").exit_code == 0
    return zonat("best", "demo", "--server", server.address).stdout, (tmp_path / "report.html").read_text("utf-8")


def test_the_other_well_reaches_a_client_the_terminal_and_the_page(server, client, tmp_path):
    space = {"x": Float(-5, 5), "k": Int(3, 3), ODD: Float(-5, 5)}
    study = client.create_study("demo", space, budget=600, seed=2)
    while trials := study.ask(1):
        study.tell(trials[0], wells(trials[0].params["x"], trials[0].params[ODD], trials[0].seed))

    best = study.best()
    (other,) = best.alternatives
    assert sorted([best.params["x"], other.params["x"]]) == pytest.approx([-2.5, 2.5], abs=0.5)
    assert [(name, type(value)) for name, value in other.params.items()] == [("x", float), ("k", int), (ODD, float)]
    assert other == server.client.study("demo").best().alternatives[0]

    (data,) = printed("best", "demo", "--server", server.address, "--json")
    assert data["alternatives"] == [dataclasses.asdict(other) | {"interval": list(other.interval)}]
    text, page = shown(server, tmp_path)
    assert repr(other.params["x"]) in text.partition("in another basin")[2]
    assert json.dumps(other.params) in html.unescape(page.partition('id="alternatives"')[2])
    assert ODD not in page


def test_with_none_nothing_is_said(server, client, tmp_path):
    study = client.create_study("demo", {"x": Float(-5, 5)}, budget=5, method="random")
    study.tell(study.ask(1)[0], 1.0)
    assert study.best().alternatives == ()
    assert "basin" not in "".join(shown(server, tmp_path))


def test_they_cross_in_order_and_without_an_interval():
    others = Alternative({"x": [2.0]}, 0.0, None), Alternative({"x": [3.0]}, 1.0, (0.0, 2.0))
    best = Best({"x": [1.0]}, 0.0, None, 3, alternatives=others)
    assert answers.from_best(pb.GetBestResponse.FromString(answers.to_best(best).SerializeToString())) == best


def test_minimize_gives_them_in_scipys_terms():
    result = minimize(lambda x, seed: wells(*x, seed), [0, 0], [(-5, 5)], budget=600, seed=2)
    (other,) = result.alternatives
    assert other.x == pytest.approx(result.x * [-1, 1], abs=0.5)
    assert other.interval[0] < other.fun < other.interval[1]
    assert "alternatives" in repr(result)
