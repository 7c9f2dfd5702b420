"""Servers in processes of their own, on loopback, each with a fresh database."""

import multiprocessing
import socket
import sqlite3
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc

DIRECT = [("grpc.enable_http_proxy", 0)]


def zonat(path, address):
    from zonat_server.service.server import Server

    with Server(path, address):
        threading.Event().wait()


def optuna(path, address):
    from optuna import logging, storages

    logging.set_verbosity(logging.ERROR)
    host, port = address.split(":")
    storages.run_grpc_proxy_server(storages.get_storage(f"sqlite:///{path}"), host=host, port=int(port))


def echo(path, address):
    """The least that a durable ask-tell server can do: each call stores its points, a row each, and sends them back."""
    from tests.benchmarks.server.throughput import Points

    connection = sqlite3.connect(path, check_same_thread=False)
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE points (point BLOB)")

    def store(request, context):
        with connection:
            connection.executemany("INSERT INTO points VALUES (?)", ((p.SerializeToString(),) for p in request.points))
        return request

    handler = grpc.unary_unary_rpc_method_handler(store, Points.FromString, Points.SerializeToString)
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("Echo", {"Store": handler})])
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


@contextmanager
def serving(server):
    """Yields the address and the process id."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as folder:
        process = multiprocessing.get_context("spawn").Process(target=server, args=(Path(folder) / "a.db", address))
        process.start()
        try:
            with grpc.insecure_channel(address, DIRECT) as channel:
                grpc.channel_ready_future(channel).result(timeout=60)
            yield address, process.pid
        finally:
            process.kill()
            process.join()
