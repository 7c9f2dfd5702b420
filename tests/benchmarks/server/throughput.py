"""Ask-tell rates of one client, with 10 parameters and durable commits: zonat, Optuna's gRPC proxy and a bare echo."""

import random
import statistics
import time
from contextlib import ExitStack
from itertools import count

import grpc
from google.protobuf import descriptor_pb2, message_factory

from tests.benchmarks.server import serving
from zonat_client import Float, connect

NAMES = [f"x{i}" for i in range(10)]
BATCH = 64
ROUNDS, SECONDS = 5, 2.0


def _points_message():
    def repeated(name, **kind):
        return [{"name": name, "number": 1, "label": "LABEL_REPEATED", **kind}]

    messages = [
        {"name": "Point", "field": repeated("x", type="TYPE_DOUBLE")},
        {"name": "Points", "field": repeated("points", type="TYPE_MESSAGE", type_name=".Point")},
    ]
    file = descriptor_pb2.FileDescriptorProto(name="echo.proto", syntax="proto3", message_type=messages)
    return message_factory.GetMessages([file])["Points"]


Points = _points_message()
_studies = count()


def objective(x):
    return sum((value - 1) ** 2 for value in x) + random.gauss(0, 1)


def zonat_step(address, method, batch):
    space = {name: Float(-5, 5) for name in NAMES}
    study = connect(address).create_study(str(next(_studies)), space, budget=10**7, method=method, seed=1)
    return lambda: len(study.tell_many([(trial, objective(trial.params.values())) for trial in study.ask(batch)]))


def optuna_step(address):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    host, port = address.split(":")
    storage = optuna.storages.GrpcStorageProxy(host=host, port=int(port))
    study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler())
    space = {name: optuna.distributions.FloatDistribution(-5, 5) for name in NAMES}

    def step():
        trial = study.ask(space)
        study.tell(trial, objective(trial.params.values()))
        return 1

    return step


def echo_step(address):
    channel = grpc.insecure_channel(address, serving.DIRECT)
    store = channel.unary_unary("/Echo/Store", Points.SerializeToString, Points.FromString)

    def step():
        asked = store(Points(points=[{"x": [random.random() for _ in NAMES]} for _ in range(BATCH)]))
        return len(store(Points(points=[{"x": [objective(point.x)]} for point in asked.points])).points)

    return step


def rate(step):
    began, points = time.perf_counter(), 0
    while time.perf_counter() - began < SECONDS:
        points += step()
    return points / (time.perf_counter() - began)


def main():
    with ExitStack() as stack:
        servers = serving.zonat, serving.optuna, serving.echo
        zonat, optuna, echo = (stack.enter_context(serving.serving(server))[0] for server in servers)
        steps = {
            "Optuna's proxy, singly": optuna_step(optuna),
            "zonat random, singly": zonat_step(zonat, "random", 1),
            "zonat default, singly": zonat_step(zonat, "auto", 1),
            "bare echo, in batches": echo_step(echo),
            "zonat random, in batches": zonat_step(zonat, "random", BATCH),
            "zonat default, in batches": zonat_step(zonat, "auto", BATCH),
        }
        # In turns, so that a busy spell of the machine falls on all alike.
        rounds = [[rate(step) for step in steps.values()] for _ in range(ROUNDS)]
    for name, rates in zip(steps, zip(*rounds, strict=True), strict=True):
        print(f"| {name} | {statistics.median(rates):,.0f} points a second |")


if __name__ == "__main__":
    main()
