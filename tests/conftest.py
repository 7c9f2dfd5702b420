"""What every test shares: a home folder of its own, and gRPC without fork handlers."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

# Servers leave their tokens in the home folder, and so does Ray. Browsers and font lists are found in the real cache.
os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
os.environ["HOME"] = tempfile.mkdtemp(prefix="zonat-home-")
atexit.register(shutil.rmtree, os.environ["HOME"], ignore_errors=True)

# Ray forks as it starts, and gRPC's fork handlers may abort the child while an earlier test's threads are alive.
# gRPC reads its setting once. It is taken back afterwards, so that the programs under test start as a user's would.
with mock.patch.dict(os.environ, GRPC_ENABLE_FORK_SUPPORT="0"):
    import grpc

    grpc.server(None).stop(None)
