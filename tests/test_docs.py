"""Runs the examples of README.md and docs/, each page from top to bottom in a fresh folder.

    ```python blocks             run together as one script, where the last of them stands
    <!-- no-run -->              before a Python block, leaves it out
    <!-- run -->                 before a shell block, runs it; a page's shell blocks share one shell
    <!-- file: NAME -->          before any block, writes it to that file
    <!-- run: slow -->           anywhere, makes the page a slow test
    <!-- needs: grpcurl node --> anywhere, skips the page where one of these programs is missing

The address 127.0.0.1:50051 is replaced by a free one.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from zonat_server.cli import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(?:<!-- (?P<mark>[^\n]*?) -->\n)?```(?P<language>\w*)\n(?P<code>.*?)^```$", re.M | re.S)


def _write(name, text):
    return f"mkdir -p {shlex.quote(str(Path(name).parent))}; printf %s {shlex.quote(text)} > {shlex.quote(name)}"


def script(text):
    """A page's examples as one shell script."""
    steps, python, python_at = [], [], 0
    for mark, language, code in BLOCK.findall(text):
        if mark.startswith("file: "):
            steps.append(_write(mark.removeprefix("file: "), code))
        elif language == "python" and mark != "no-run":
            python.append(code)
            python_at = len(steps)
        elif language in ("sh", "bash") and mark in ("run", "run: slow"):
            steps.append(code)
    if python:
        steps.insert(python_at, _write("page_examples.py", "\n".join(python)) + "\npython page_examples.py")
    return "\n".join(steps)


def run_script(text, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        text = text.replace("127.0.0.1:50051", f"127.0.0.1:{free.getsockname()[1]}")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ZONAT_")}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = ["bash", "-e", "-o", "pipefail", "-c", text]
    # Files, not pipes: a server that the page left in the background would keep a pipe open.
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": errors}
        shell = subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **streams)
        try:
            shell.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)
        out.seek(0)
        errors.seek(0)
        return subprocess.CompletedProcess(command, shell.returncode, out.read(), errors.read())


def run_page(page, folder):
    """What the page's examples print."""
    text = page.read_text(encoding="utf-8")
    needed = " ".join(re.findall(r"<!-- needs: (.*?) -->", text)).split()
    if missing := [program for program in needed if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}")
    for name in ("examples", "protos"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("node_modules", "*.db*"))
    done = run_script(script(text), folder)
    assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
    return done.stdout


def _with_examples():
    for page in PAGES:
        # The protocol's page has a test of its own, which also checks the answers.
        if script(text := page.read_text(encoding="utf-8")) and page.name != "protocol.md":
            yield pytest.param(page, id=page.name, marks=[pytest.mark.slow] if "<!-- run: slow -->" in text else [])


@pytest.mark.parametrize("page", list(_with_examples()))
def test_the_examples_run(page, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.slow
def test_grpcurl_and_node_each_drive_a_study_to_its_answer(tmp_path):
    from_grpcurl, from_node = map(json.loads, run_page(ROOT / "docs/protocol.md", tmp_path).splitlines()[-2:])
    assert (from_grpcurl["confirmed"], from_grpcurl["evaluations"]) == (True, 100)
    for best in (from_grpcurl, from_node):
        assert best["params"] == pytest.approx({"x": 1, "y": -2}, abs=0.7)
        assert best["interval"]["low"] <= best["value"] <= best["interval"]["high"]


@pytest.mark.parametrize(
    ("page", "works"),
    [
        ("```python\na = 1\n```\n\n```python\nassert a == 2\n```", False),
        ("<!-- run -->\n```sh\nfalse | cat\ntrue\n```", False),
        ("<!-- no-run -->\n```python\n1 / 0\n```\n\n```sh\nfalse\n```", True),
        (
            "<!-- file: a/b.py -->\n```python\nc = '$d'\n```\n\n```python\nfrom a.b import c\nassert c == '$d'\n```",
            True,
        ),
    ],
)
def test_a_broken_example_is_noticed(page, works, tmp_path):
    assert (run_script(script(page), tmp_path).returncode == 0) == works


def _anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in _anchors(target), f"{path}#{anchor}"


def test_every_command_is_documented():
    text = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")
    assert [command for command in COMMANDS if f"| `zonat {command}" not in text] == []


def test_the_index_lists_every_page():
    index = PAGES[0].read_text(encoding="utf-8").partition("## Manual")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in index] == []
