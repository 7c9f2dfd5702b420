"""Why a cluster could not be joined, and the command that mends it.

Between releases Ray often fails, with an unrelated error or none, before it has compared their versions.
"""

import json
import os
import platform
import re
import traceback
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import grpc

CLIENT = "ray://"
IN_RAYS_ERROR = re.compile(r"The cluster was started with:\s+Ray: (\S+)\s+Python: (\S+)")
GET_KEY = "/ray.rpc.InternalKVGcsService/InternalKVGet"
METADATA_REQUEST = b"\x0a\x10CLUSTER_METADATA\x12\x07cluster"  # in protobuf: the key and its namespace
ASK_SECONDS = 10.0


def numbers_of(release: str, count: int = 2) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", release)[:count]))


def _token() -> str:
    """From where Ray looks for it."""
    with suppress(OSError):
        path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token").expanduser()
        return (os.environ.get("RAY_AUTH_TOKEN") or path.read_text()).strip()
    return ""


def _asked(address: str) -> tuple[str, str] | None:
    """The cluster's versions of Ray and Python, if it tells them. Only a head that is named by its port does."""
    if address != "auto" and not address.startswith(CLIENT):
        channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        with channel, suppress(grpc.RpcError, ValueError, KeyError):
            headers = (("authorization", f"Bearer {_token()}"),)
            get: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(GET_KEY)
            reply = get(METADATA_REQUEST, ASK_SECONDS, headers)
            metadata = json.loads(reply[reply.index(b'{"') :])
            return metadata["ray_version"], metadata["python_version"]
    return None


def why_not_joined(error: BaseException, address: str) -> str:
    ours, our_python = version("ray"), platform.python_version()
    said = IN_RAYS_ERROR.search("".join(traceback.format_exception(error)))
    cause = str(error).strip() or "it refused. If it has a token, set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN_PATH."
    is_client, found = address.startswith(CLIENT), said.groups() if said else _asked(address)
    theirs, python = found or ("THAT_VERSION", our_python)
    install = f'pip install "ray{"[client]" * is_client}=={theirs}"'
    if not found:
        return f"{cause}\nIf `ray --version` on the cluster is not {ours}, run: {install}"
    count = 2 if is_client else 3  # of the numbers in Python's version that must match
    if numbers_of(python, count) != numbers_of(our_python, count):
        return (
            f"it runs Python {python} and Ray {theirs}, and this machine has {our_python} and {ours}. To match it, run "
            f"`uv venv --seed --python {python}`, install zonat there, and run: {install}"
        )
    if theirs != ours:
        return f"it runs Ray {theirs}, and this machine has {ours}. To match it, run: {install}"
    return cause
