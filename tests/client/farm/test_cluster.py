import signal
import sys
from types import SimpleNamespace

import pytest

from zonat_client import ZonatError
from zonat_client.farm.cluster import on_loopback
from zonat_client.farm.releases import why_not_joined
from zonat_client.farm.signals import Interrupted, interruptible, signals_postponed

MISMATCH = """Version mismatch: The cluster was started with:
    Ray: 2.54.0
    Python: 3.11.99
This process on node 127.0.0.1 was started with:
    Ray: 2.61.0
    Python: 3.11.7
"""


def test_a_ray_without_the_hook_is_refused_before_it_starts(monkeypatch):
    private = SimpleNamespace(node=SimpleNamespace(Node=type("Node", (), {})))
    ray = SimpleNamespace(__version__="2.99.0", util=SimpleNamespace(get_node_ip_address=None), _private=private)
    monkeypatch.setitem(sys.modules, "ray", ray)
    with pytest.raises(ZonatError, match=r'Ray 2\.99\.0 .* `pip install "ray=='), on_loopback():
        pytest.fail("it would have started")


def test_another_python_is_named_only_where_ray_minds_it(monkeypatch):
    monkeypatch.setattr("platform.python_version", lambda: "3.11.7")
    monkeypatch.setattr("zonat_client.farm.releases.version", lambda _: "2.61.0")
    error = ConnectionError("Failed to connect")
    error.__cause__ = RuntimeError(MISMATCH)
    assert "--python 3.11.99" in why_not_joined(error, "127.0.0.1:1")
    assert why_not_joined(error, "ray://127.0.0.1:1").endswith('To match it, run: pip install "ray[client]==2.54.0"')


@pytest.mark.parametrize("error", [ConnectionError(), RuntimeError("Token authentication is enabled on this client.")])
def test_a_refusal_that_comes_before_the_versions_are_compared_points_to_them(error):
    assert all(words in why_not_joined(error, "auto").lower() for words in ("token", 'pip install "ray=='))


def test_a_signal_waits_for_rays_start_and_its_handler_is_taken_away():
    steps = []
    with pytest.raises(Interrupted) as caught, interruptible(), signals_postponed():  # noqa: PT012
        signal.raise_signal(signal.SIGTERM)
        signal.signal(signal.SIGTERM, lambda *_: steps.append("Ray's handler"))
        steps.append("started")
    assert (steps, caught.value.number) == (["started"], signal.SIGTERM)
