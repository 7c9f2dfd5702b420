"""Starting a private Ray that stays on loopback, or joining a cluster."""

import logging
import os
import secrets
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any
from unittest import mock

import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray._private.utils import get_num_cpus
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from zonat_client.addresses import split_address
from zonat_client.errors import InvalidInputError, UnavailableError
from zonat_client.farm.signals import signals_postponed
from zonat_client.objectives.processes import Supervisor

LOCAL_SETTINGS = {
    # Else Ray finds its address by way of a public DNS server, and listens on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # else, under `uv run`, it uploads the folder and installs in each worker
    "RAY_worker_niceness": "0",  # else any other program on the machine starves the simulator
}
# The first probes cloud metadata services, whatever the settings. The others are not needed, and slow the start.
UNWANTED_PROCESSES = ("start_api_server", "start_monitor", "start_log_monitor")
TEMP_LENGTH = 17  # Ray's sockets lie deep inside its folder, and a socket's path stops at 107 bytes


@contextmanager
def _environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def on_loopback() -> Iterator[None]:
    """A Ray node that is started in the block binds and connects only to loopback."""
    with ExitStack() as stack:
        stack.enter_context(_environment(LOCAL_SETTINGS))
        # Ray read these from the environment when it was imported.
        for constant in ("ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"):
            stack.enter_context(mock.patch.object(ray_constants, constant, False))
        for method in UNWANTED_PROCESSES:
            stack.enter_context(mock.patch.object(Node, method))
        yield


@contextmanager
def _session(address: str, **options: Any) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        # Ray would replace the program's handler of SIGTERM, which is what hands trials back. Its native one takes
        # the signal for a crash, and aborts the program three seconds later.
        with (
            mock.patch("ray._private.utils.set_sigterm_handler"),
            mock.patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
            # Broken off, this leaves threads that nothing stops, and that crash as Python exits.
            mock.patch("ray._private.worker.connect", signals_postponed()(ray._private.worker.connect)),
            redirect_stdout(sys.stderr),
        ):
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
        yield


@contextmanager
def local_ray(**options: Any) -> Iterator[None]:
    """A Ray for the block alone, on this machine's cores. The options are `ray.init`'s."""
    if hasattr(os, "sched_getaffinity") and (allowed := len(os.sched_getaffinity(0))) != os.cpu_count():
        # As in a Slurm job. Ray itself heeds only a container's limit.
        options.setdefault("num_cpus", max(1, min(allowed, int(get_num_cpus(override_docker_cpu_warning=True)))))
    options["resources"] = {"TPU": 0} | options.get("resources", {})  # counting TPUs asks a metadata service
    with Supervisor() as supervisor, ExitStack() as stack:
        temp = tempfile.gettempdir()
        folder = supervisor.scratch("zonat-", temp if len(os.fsencode(temp)) <= TEMP_LENGTH else "/tmp")
        # A token of its own, as Ray would write one to the home folder. Ray remembers the first that it sees.
        forget_token = AuthenticationTokenLoader.instance().reset_cache
        forget_token()
        stack.callback(forget_token)
        # Without the mark, Ray's agents would outlive a killed driver by a minute.
        with on_loopback(), _environment({"RAY_AUTH_TOKEN": secrets.token_hex(), **supervisor.mark()}):
            stack.enter_context(_session("local", include_dashboard=False, _temp_dir=str(folder), **options))
        yield


def _await_head(address: str, wait: float) -> None:
    """Ray's own attempts go on for many minutes, and cannot be interrupted."""
    try:
        host, port = split_address(address)
    except InvalidInputError:
        raise InvalidInputError(f"--ray takes auto, HOST:PORT or ray://HOST:PORT, not {address!r}") from None
    give_up = time.monotonic() + wait
    while True:
        try:
            return socket.create_connection((host.strip("[]"), port), timeout=5).close()
        except OSError as error:
            if time.monotonic() >= give_up:
                raise UnavailableError(f"no Ray cluster answered at {address} in {wait:g} s: {error}") from None
            time.sleep(0.5)


@contextmanager
def joined_ray(address: str, wait: float) -> Iterator[None]:
    """A cluster of the user's, with the settings that they gave it."""
    if address != "auto":
        _await_head(address.removeprefix("ray://"), wait)
    with ExitStack() as stack:
        try:
            stack.enter_context(_session(address))
        except (OSError, RuntimeError, ValueError, ImportError, ray.exceptions.RayError) as error:
            raise UnavailableError(f"cannot join the Ray cluster at {address}: {error}") from None
        yield
