"""Ray forks as it starts, and gRPC's fork handlers may abort the child while an earlier test's threads are alive.

gRPC reads its setting once. It is taken back afterwards, so that the programs under test start as a user's would.
"""

import os
from unittest import mock

with mock.patch.dict(os.environ, GRPC_ENABLE_FORK_SUPPORT="0"):
    import grpc

    grpc.server(None).stop(None)
