"""CPU for a trial asked and told in a batch, client and server together: with columns, and with a message a trial."""

import time
from unittest import mock

from zonat_client import Float, connect
from zonat_client.wire import columns
from zonat_server.service.server import Server

BATCH, BATCHES, ROUNDS = 100, 5, 3


def microseconds(client, size):
    space = {f"x{at}": Float(0, 1) for at in range(size)}
    study = client.create_study("bench", space, budget=10**6, method="random", seed=1)
    study.tell_many((trial, 1.0) for trial in study.ask(BATCH))
    began = time.process_time()
    for _ in range(BATCHES):
        study.tell_many((trial, 1.0) for trial in study.ask(BATCH))
    spent = time.process_time() - began
    client.delete_study("bench")
    return spent / (BATCH * BATCHES) * 1e6


def main():
    with Server(None) as server, connect(server.address) as client:
        for size in (10, 100):
            packed, plain = [], []
            for _ in range(ROUNDS):
                packed.append(microseconds(client, size))
                with mock.patch.object(columns, "fit_columns", return_value=False):
                    plain.append(microseconds(client, size))
            print(f"{size} parameters: {min(packed):.0f} µs as columns, {min(plain):.0f} µs as messages")


if __name__ == "__main__":
    main()
