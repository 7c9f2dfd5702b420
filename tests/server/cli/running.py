"""Ways to run the `zonat` program."""

import sys

from typer.testing import CliRunner

from zonat_server.cli import app

ZONAT = [sys.executable, "-m", "zonat_server.cli"]
NO_SETTINGS = dict.fromkeys(("ZONAT_SERVER", "ZONAT_TOKEN", "ZONAT_TLS_CA"))


def zonat(*arguments, env=None, input=None):
    """In this process. An error that would have shown a traceback is raised."""
    env = NO_SETTINGS | (env or {})
    return CliRunner().invoke(app, list(map(str, arguments)), env=env, input=input, catch_exceptions=False)
