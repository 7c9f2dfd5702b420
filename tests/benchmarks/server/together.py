"""Ask-tell pairs a second from 32 clients at once, beside another checkout's server in the same run.

git worktree add ../released c2f0c61 && python -m tests.benchmarks.server.together ../released
"""

import argparse
import asyncio
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import AsyncExitStack, ExitStack, contextmanager
from pathlib import Path

import grpc
import psutil

from tests.benchmarks.server.serving import DIRECT
from tests.benchmarks.server.throughput import NAMES, objective
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb
from zonat_client.wire.zonat.v1.zonat_pb2_grpc import ZonatServiceStub

TOKEN = secrets.token_urlsafe()
METADATA = (("authorization", f"Bearer {TOKEN}"),)
OWN_CONNECTION = [*DIRECT, ("grpc.use_local_subchannel_pool", 1)]


@contextmanager
def serving(checkout, sync_ms=0):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "zonat_server.cli", "serve", "--listen", "127.0.0.1:0", "--db", f"{folder}/a"]
        if sync_ms:
            slowed = (
                f"-D -f --seccomp-bpf -o {os.devnull} -e trace=fdatasync -e inject=fdatasync:delay_exit={sync_ms}ms"
            )
            command = ["strace", *slowed.split(), *command]
        environment, quiet = os.environ | {"ZONAT_TOKEN": TOKEN}, subprocess.DEVNULL
        with subprocess.Popen(command, cwd=checkout, env=environment, stdout=subprocess.PIPE, stderr=quiet) as process:
            try:
                yield process.stdout.readline().decode().strip(), psutil.Process(process.pid)
            finally:
                process.kill()


async def work(stub, study, ends):
    pairs = 0
    while time.perf_counter() < ends:
        request = pb.AskRequest(study=study, lease_seconds=60, request_id=uuid.uuid4().hex, revision=2)
        for trial in (await stub.Ask(request, metadata=METADATA)).trials:
            value = objective(field.number_value for field in trial.params.fields.values())
            await stub.Tell(pb.TellRequest(study=study, results=[{"id": trial.id, "value": value}]), metadata=METADATA)
            pairs += 1
    return pairs


async def rates(address, server, method, arguments):
    """Pairs in a second, and in a second of the server's CPU."""
    async with AsyncExitStack() as stack:
        channels = (grpc.aio.insecure_channel(address, OWN_CONNECTION) for _ in range(arguments.clients))
        stubs = [ZonatServiceStub(await stack.enter_async_context(channel)) for channel in channels]
        real = {"low": {"number_value": -5}, "high": {"number_value": 5}}
        parameters = [{"name": name, "real": real} for name in NAMES]
        spec = {"name": method, "budget": 10**6, "method": method, "seed": 1, "parameters": parameters}
        await stubs[0].CreateStudy(pb.CreateStudyRequest(spec=spec), metadata=METADATA)
        began, cpu = time.perf_counter(), sum(server.cpu_times()[:2])
        pairs = sum(await asyncio.gather(*(work(stub, method, began + arguments.seconds) for stub in stubs)))
        return pairs / (time.perf_counter() - began), pairs / (sum(server.cpu_times()[:2]) - cpu)


async def compare(servers, arguments):
    print("| method | checkout | pairs a second | a second of server CPU |")
    for method in arguments.methods:
        # In turns, so that a busy spell of the machine falls on both alike. The first round warms up.
        rounds = [
            [await rates(*server, method, arguments) for server in servers.values()]
            for _ in range(arguments.rounds + 1)
        ]
        for name, measured in zip(servers, zip(*rounds[1:], strict=True), strict=True):
            wall, cpu = map(statistics.median, zip(*measured, strict=True))
            print(f"| {method} | {name} | {wall:,.0f} | {cpu:,.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("others", nargs="*", type=Path, metavar="CHECKOUT")
    parser.add_argument("--methods", nargs="+", default=["random", "auto"])
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--sync-ms", type=int, default=0, help="stand in for a slower disk; needs strace")
    arguments = parser.parse_args()
    checkouts = {**{str(other): other for other in arguments.others}, "this": Path(__file__).parents[3]}
    with ExitStack() as stack:
        servers = {name: stack.enter_context(serving(path, arguments.sync_ms)) for name, path in checkouts.items()}
        asyncio.run(compare(servers, arguments))


if __name__ == "__main__":
    main()
