"""A script that starts a worker's child processes, one at a time, and ends all that descend from them.

It outlives the worker: however that dies, its connection closes, and the supervisor cleans up. It imports little, as
there is one for every worker.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import recv_handle

GRACE_SECONDS = 1.0  # between SIGTERM and SIGKILL
SET_PARENT_DEATH_SIGNAL, SET_CHILD_SUBREAPER = 1, 36
prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else lambda *_: 0


def reap(child: subprocess.Popen[bytes]) -> bool:
    """Collect those that have ended. True if any descendant is left: orphans become the supervisor's children."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child.pid:
                child.returncode = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def signal_all(child: subprocess.Popen[bytes], number: int) -> None:
    import psutil

    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)
    if sys.platform != "linux":  # there, orphans are found only by their group
        with contextlib.suppress(OSError):
            os.killpg(child.pid, number)


def sweep(child: subprocess.Popen[bytes]) -> None:
    if reap(child) or sys.platform != "linux":
        signal_all(child, signal.SIGTERM)
        began = time.monotonic()
        # One that SIGKILL does not end is stuck in the kernel, or another user's.
        while reap(child) and (waited := time.monotonic() - began) < 30 * GRACE_SECONDS:
            if waited > GRACE_SECONDS:
                signal_all(child, signal.SIGKILL)
            time.sleep(0.01)


def remove(folder: str | os.PathLike[str]) -> None:
    """With what a program has made read-only, as `cp -r` of an installed example does."""
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.isdir(folder) and not os.path.islink(folder):  # noqa: PTH112, PTH114
        subprocess.run(["chmod", "-R", "u+rwx", folder], stderr=subprocess.DEVNULL, check=False)
        shutil.rmtree(folder, ignore_errors=True)


def kill_marked(variable: str, value: str) -> None:
    import psutil

    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(variable) == value:
                process.kill()


class Worker:
    """Its orders, and what is to be cleaned up after it."""

    def __init__(self) -> None:
        self.connection = Connection(0)
        self.folders: set[str] = set()
        self.marks: list[tuple[str, str]] = []
        self.has_ended = False

    def next_order(self) -> tuple:
        """One that only concerns the clean-up is noted here, as it may come while a program runs."""
        try:
            order = self.connection.recv()
        except (EOFError, OSError):
            order = ("end",)
        if order[0] == "own":
            self.folders.add(order[1])
        elif order[0] == "disown":
            self.folders.discard(order[1])
        elif order[0] == "mark":
            self.marks.append(order[1:])
        elif order[0] == "end":
            self.has_ended = True
        return order


def run(worker: Worker, wakeups: int, arguments: list[str], folder: str) -> int | str:
    """The exit code, or why the program did not start."""
    stdin, stdout, stderr = streams = [recv_handle(worker.connection) for _ in range(3)]
    try:
        child = subprocess.Popen(
            arguments,
            cwd=folder,
            env=os.environ | {"PWD": folder},
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            process_group=0,
            preexec_fn=lambda: prctl(SET_PARENT_DEATH_SIGNAL, signal.SIGKILL),
        )
    except (OSError, ValueError) as error:
        return str(error)
    finally:
        for stream in streams:
            os.close(stream)
    try:
        while reap(child) and child.returncode is None:
            if worker.connection not in wait([worker.connection, wakeups]):
                os.read(wakeups, 4096)
            elif worker.next_order()[0] in ("stop", "end"):
                break
    finally:
        sweep(child)
    return -signal.SIGKILL if child.returncode is None else child.returncode


def main() -> None:
    if os.fork():  # Ray kills an actor's direct children with it, which would leave no time to clean up
        os._exit(0)
    prctl(SET_CHILD_SUBREAPER, 1)
    wakeups, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    # Handled rather than ignored or blocked, which the children would inherit.
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    worker = Worker()
    with contextlib.suppress(EOFError, OSError, RuntimeError):  # the last, if it was interrupted in mid-order
        while not worker.has_ended:
            if (order := worker.next_order())[0] == "run":
                worker.connection.send(run(worker, wakeups, *order[1:]))
    for mark in worker.marks:
        kill_marked(*mark)
    for folder in worker.folders:
        remove(folder)
    os._exit(0)


if __name__ == "__main__":
    main()
