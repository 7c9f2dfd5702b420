"""The CPU time of a shell loop's commands, beside that of importing gRPC.

python -m tests.benchmarks.commands.startup [FOLDER]    # the folder of `zonat`, as VENV/bin; by default this Python's
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.server.cli.running import serving
from zonat_client import Choice, Float, Int, connect

ROUNDS = 9


def cpu_seconds(*command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    printed = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, printed


def main(programs):
    space = {"x": Float(0, 1), "k": Int(0, 9), "solver": Choice(["cg", "gmres"])}
    rounds = []
    with tempfile.TemporaryDirectory() as folder, serving("--db", f"{folder}/a.db") as (_, address):
        with connect(address) as client:
            client.create_study("demo", space, budget=1000, method="random")
        for _ in range(ROUNDS):
            floor, _ = cpu_seconds(programs / "python", "-c", "import grpc")
            ask, line = cpu_seconds(programs / "zonat", "ask", "demo", "--server", address)
            tell, _ = cpu_seconds(programs / "zonat", "tell", "demo", json.loads(line)["id"], 1, "--server", address)
            rounds.append((floor, ask, tell))
    floor, ask, tell = map(statistics.median, zip(*rounds, strict=True))
    print(f"median of {ROUNDS}, in seconds of CPU: import grpc {floor:.3f}, ask {ask:.3f}, tell {tell:.3f}")
    print(f"ask may take 1.5 times the import and 0.1 more: {1.5 * floor + 0.1:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(sys.executable).parent)
