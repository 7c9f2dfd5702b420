"""Starting a private Ray that stays on loopback, or joining a cluster."""

import logging
import os
import secrets
import socket
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib import import_module
from importlib.metadata import version
from typing import Any

from zonat_client.addresses import split_address
from zonat_client.errors import InvalidInputError, UnavailableError, ZonatError
from zonat_client.farm.releases import numbers_of, why_not_joined
from zonat_client.farm.signals import signals_postponed
from zonat_client.objectives.processes import Supervisor

# Ray reads its settings from the environment as a process imports it, so no import of Ray may come before them.
# Its native handler takes SIGTERM for a crash, and aborts the program three seconds later.
DRIVER_SETTINGS = {"RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}
LOCAL_SETTINGS = {
    # Else Ray finds its address by way of a public DNS server, and listens on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # else, under `uv run`, it uploads the folder and installs in each worker
    "RAY_worker_niceness": "0",  # else any other program on the machine starves the simulator
}
NEWEST_TESTED = "2.61"
TOKEN_BY_DEFAULT = (2, 61)
TEMP_LENGTH = 13  # Ray's sockets lie deep inside its folder, and a socket's path stops at 107 bytes

logger = logging.getLogger(__name__)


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


def _import_ray() -> Any:
    with _environment(DRIVER_SETTINGS):
        return import_module("ray")


@contextmanager
def _replaced(owner: Any, name: str, replacement: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def on_loopback() -> Iterator[None]:
    """A Ray node that is started in the block binds and connects only to loopback."""
    with _environment(LOCAL_SETTINGS), ExitStack() as stack:
        ray = _import_ray()
        # The program may have imported Ray earlier, without those settings.
        stack.enter_context(_replaced(ray.util, "get_node_ip_address", lambda *_: "127.0.0.1"))
        try:
            # The one private hook. No setting keeps this process from probing cloud metadata services.
            stack.enter_context(_replaced(ray._private.node.Node, "start_api_server", lambda *_, **__: None))
        except AttributeError:
            raise ZonatError(
                f"zonat cannot keep Ray {ray.__version__} from contacting outside addresses, as it has no "
                f'Node.start_api_server. Run `pip install "ray=={NEWEST_TESTED}.*"`, or join a cluster of your own '
                "with --ray, or use `zonat work`, which needs no Ray"
            ) from None
        yield


@contextmanager
def _session(address: str, **options: Any) -> Iterator[None]:
    ray = _import_ray()
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        # Broken off, this leaves threads that crash as Python exits. It also replaces the handler of SIGTERM, which
        # is what hands trials back.
        with signals_postponed(), redirect_stdout(sys.stderr), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # tips for those who call Ray themselves
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
        yield


@contextmanager
def local_ray(**options: Any) -> Iterator[None]:
    """A Ray for the block alone, on this machine's cores. The options are `ray.init`'s."""
    import joblib  # type: ignore[import-untyped]

    options.setdefault("num_cpus", joblib.cpu_count())  # Ray would overlook the limit of a Slurm job
    options["resources"] = {"TPU": 0} | options.get("resources", {})  # counting TPUs asks a metadata service
    if "ray" not in sys.modules:
        # Older releases have no token by default, and newer ones write theirs to the home folder. These stay set, as
        # Ray holds on to them for the life of the process.
        os.environ.setdefault("RAY_AUTH_MODE", "token")
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())
    elif "RAY_AUTH_MODE" not in os.environ and numbers_of(version("ray")) < TOKEN_BY_DEFAULT:
        news = "Ray %s was imported without RAY_AUTH_MODE=token, so other users of this machine may be able to use it."
        logger.warning(news, version("ray"))
    with Supervisor() as supervisor, ExitStack() as stack:
        temp = tempfile.gettempdir()
        private = supervisor.scratch("zonat-", temp if len(os.fsencode(temp)) <= TEMP_LENGTH else "/tmp")
        folder = private / "ray"  # Ray lets every user write in the one that it is given
        # Without the mark, Ray's agents would outlive a killed driver by a minute.
        with on_loopback(), _environment(supervisor.mark()):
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
    ray = _import_ray()
    with ExitStack() as stack:
        try:
            stack.enter_context(_session(address))
        except (OSError, RuntimeError, ValueError, ImportError, ray.exceptions.RayError) as error:
            raise UnavailableError(
                f"cannot join the Ray cluster at {address}: {why_not_joined(error, address)}"
            ) from None
        yield
