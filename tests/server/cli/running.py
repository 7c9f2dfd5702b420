"""Ways to run the `zonat` program."""

import json
import subprocess
import sys
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from zonat_server.cli import app

ZONAT = [sys.executable, "-m", "zonat_server.cli"]
NO_SETTINGS = dict.fromkeys(("ZONAT_SERVER", "ZONAT_TOKEN", "ZONAT_TLS_CA"))


def zonat(*arguments, env=None, input=None):
    """In this process. An error that would have shown a traceback is raised."""
    env = NO_SETTINGS | (env or {})
    return CliRunner().invoke(app, list(map(str, arguments)), env=env, input=input, catch_exceptions=False)


def printed(*arguments, **options):
    """The JSON lines of a command that succeeds."""
    result = zonat(*arguments, **options)
    assert result.exit_code == 0, result.stderr
    return [json.loads(line, parse_constant=pytest.fail) for line in result.stdout.splitlines()]


def refusal(*arguments, code=2, **options):
    """The message of a command that fails."""
    result = zonat(*arguments, **options)
    assert (result.exit_code, result.stdout) == (code, "")
    return result.stderr


@contextmanager
def serving(*options, **popen):
    """A `zonat serve` process on a free port, and its address."""
    command = [*ZONAT, "serve", "--listen", "127.0.0.1:0", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen) as process:
        try:
            address = process.stdout.readline().strip()
            assert address, "the server did not start"
            yield process, address
        finally:
            process.kill()
