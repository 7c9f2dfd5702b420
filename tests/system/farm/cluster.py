"""A Ray cluster of several nodes on loopback. It lives in a process of its own, so that pytest never loads Ray."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ON_LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "for-the-tests",
}


class Cluster:
    def __init__(self, environment=(), python=sys.executable, **head):
        self._folder = tempfile.mkdtemp(prefix="ray", dir="/tmp")
        self.environment = ON_LOOPBACK | {"RAY_TMPDIR": self._folder} | dict(environment)
        self._process = subprocess.Popen(
            [python, "-P", __file__],
            env=os.environ | self.environment,
            cwd=self._folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.head = self.add(**head)

    def _order(self, order):
        print(json.dumps(order), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def add(self, **options):
        """A node, with the options of `ray.init`. Returns the id of its raylet's process."""
        self.address, raylet = self._order(options)
        return raylet

    def kill(self, raylet):
        self._order(raylet)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()
        shutil.rmtree(Path(self._folder), ignore_errors=True)


def serve_orders():
    from ray.cluster_utils import Cluster

    from zonat_client.farm.cluster import on_loopback

    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    nodes = {}
    with on_loopback():
        cluster = Cluster()
        for order in map(json.loads, sys.stdin):
            if isinstance(order, dict):
                node = cluster.add_node(**order | {"resources": {"TPU": 0} | order.get("resources", {})})
                order = node.all_processes["raylet"][0].process.pid
                nodes[order] = node
            else:
                cluster.remove_node(nodes.pop(order), allow_graceful=False)
            print(json.dumps([cluster.address, order]), file=answers, flush=True)
        cluster.shutdown()


if __name__ == "__main__":
    serve_orders()
