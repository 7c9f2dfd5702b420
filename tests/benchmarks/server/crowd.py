"""1,000 simulated workers, each with its own connection and lease to renew, take one study past trial 100,000."""

import argparse
import asyncio
import random
import resource
import time
import uuid

import grpc
import numpy as np
import psutil

from tests.benchmarks.server import serving
from tests.benchmarks.server.throughput import NAMES, objective
from zonat_client import Float, connect
from zonat_client.farm.leases import LEASE_SECONDS
from zonat_client.tokens import find_token
from zonat_client.wire.channel import CHANNEL_OPTIONS
from zonat_client.wire.values import get_struct
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb
from zonat_client.wire.zonat.v1.zonat_pb2_grpc import ZonatServiceStub

WINDOW = 2000  # trials over which a latency is taken
RENEW_EVERY = LEASE_SECONDS / 3  # as `zonat work` does


async def work(address, seconds, trials, timings):
    """No call is retried, so any error ends the benchmark."""
    await asyncio.sleep(random.uniform(0, seconds))
    token = [("authorization", f"Bearer {find_token(address)}")]
    async with grpc.aio.insecure_channel(address, CHANNEL_OPTIONS) as channel:
        stub, renewal = ZonatServiceStub(channel), time.monotonic() + random.uniform(0, RENEW_EVERY)
        while len(timings) < trials:
            began = time.perf_counter()
            reply = await stub.Ask(
                pb.AskRequest(study="crowd", lease_seconds=LEASE_SECONDS, request_id=uuid.uuid4().hex, revision=2),
                metadata=token,
            )
            asked = time.perf_counter() - began
            ends = time.monotonic() + seconds * random.lognormvariate(-0.125, 0.5)
            while renewal < ends:
                await asyncio.sleep(renewal - time.monotonic())
                await stub.RenewLeases(
                    pb.RenewLeasesRequest(study="crowd", leases=[{"id": t.id} for t in reply.trials]), metadata=token
                )
                renewal += RENEW_EVERY
            await asyncio.sleep(ends - time.monotonic())
            for trial in reply.trials:
                value, began = objective(get_struct(trial.params).values()), time.perf_counter()
                await stub.Tell(
                    pb.TellRequest(study="crowd", results=[{"id": trial.id, "value": value}]), metadata=token
                )
                timings[trial.id] = asked + time.perf_counter() - began


async def crowd(address, pid, arguments):
    timings, server = {}, psutil.Process(pid)
    last = arguments.trials + WINDOW
    workers = asyncio.gather(*(work(address, arguments.seconds, last, timings) for _ in range(arguments.workers)))
    for first in (1000, 10_000, arguments.trials // 2, arguments.trials):
        while not (workers.done() or len(timings) >= first + WINDOW):
            await asyncio.sleep(0.2)
        median, slow = 1000 * np.quantile(list(timings.values())[first : first + WINDOW], [0.5, 0.95])
        print(f"| {first:,} | {median:.1f} ms | {slow:.1f} ms | {server.memory_info().rss / 1e6:.0f} MB |", flush=True)
    await workers
    print(f"server CPU: {1000 * sum(server.cpu_times()[:2]) / len(timings):.2f} ms a trial")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--workers", type=int, default=1000)
    parser.add_argument("--trials", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=3.0, help="the mean of a trial's log-normal run time")
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with serving.serving(serving.zonat) as (address, pid), connect(address) as client:
        space = {name: Float(-5, 5) for name in NAMES}
        # Confirmation runs need no fit, so the budget keeps them out of the last window.
        budget = round(1.1 * (arguments.trials + WINDOW + arguments.workers))
        study = client.create_study("crowd", space, budget=budget, method=arguments.method, seed=1)
        print("| from trial | median ask + tell | 95th percentile | server memory |")
        asyncio.run(crowd(address, pid, arguments))
        print(f"{sum(trial.value is not None for trial in study.trials()):,} results read back; {study.best().params}")


if __name__ == "__main__":
    main()
