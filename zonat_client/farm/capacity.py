"""How many workers a Ray cluster has room for."""

import math
from collections.abc import Mapping

import ray

from zonat_client.errors import InvalidInputError
from zonat_client.farm.workers import Workers

Resources = Mapping[str, float]


def live_nodes() -> dict[str, Resources]:
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def room(node: Resources, needs: Resources) -> int:
    """A share of a resource comes from one whole unit of it."""

    def fitting(have: float, need: float) -> int:
        return math.floor(have / need) if need >= 1 else math.floor(have) * math.floor(1 / need + 1e-9)

    return min(fitting(node.get(name, 0), need) for name, need in needs.items())


def no_fit(nodes: Mapping[str, Resources], needs: Resources) -> str:
    wanted = ", ".join(f"{need:g} {name}" for name, need in needs.items())
    most = ", ".join(f"{max((node.get(name, 0) for node in nodes.values()), default=0):g} {name}" for name in needs)
    return f"no node fits a worker, which needs {wanted}; the most on any node is {most}"


def fitted_to_this_machine(workers: Workers) -> Workers:
    """On a Ray of our own no node will ever be added, and more workers than cores simply share the cores."""
    nodes = live_nodes()
    [node] = nodes.values()
    if not room(node, workers.needs()):
        raise InvalidInputError(f"workers: {no_fit(nodes, workers.needs())}")
    if not workers.count or workers.count * workers.cpus <= node["CPU"]:
        return workers
    share = node["CPU"] // workers.count or math.floor(1e4 / math.ceil(workers.count / node["CPU"])) / 1e4
    return workers.model_copy(update={"cpus": share})
