"""A client whose server is in this process."""

import os
import time

from zonat_client.client import Client
from zonat_server.store.database import Database
from zonat_server.study.studies import Studies


def open_local(path: str | os.PathLike[str] | None = None, *, create: bool = True) -> Client:
    """A client of the database at `path`, or of a fresh store in memory. A server may hold the file meanwhile."""
    return Client(Studies(Database(path, create=create), time.time))
