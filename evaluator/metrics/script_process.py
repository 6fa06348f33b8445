"""Runs a user's program with a time limit, leaving none of its processes behind."""

import atexit
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

_KEPT_BYTES = 4096
_POLL_S = 0.05
_running: set[int] = set()


def run_script(command: Sequence[str], environment: Mapping[str, str], limit_s: float) -> tuple[int, str]:
    """Return the exit status and the last line of standard error. Raises OSError and subprocess.TimeoutExpired."""
    deadline = time.monotonic() + limit_s
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=environment,
        start_new_session=True,
    ) as process:
        _running.add(process.pid)
        try:
            assert process.stderr
            said = _tail(process, process.stderr, deadline)
            status = process.wait(max(0, deadline - time.monotonic()))
        finally:
            _kill_group(process.pid)
    return status, said.decode(errors="replace").strip().rpartition("\n")[2][-200:]


def _tail(process: "subprocess.Popen[bytes]", pipe: IO[bytes], deadline: float) -> bytes:
    """A child that it left in the background may hold the pipe open, so its own exit ends the reading too."""
    kept = b""
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            exited = process.poll() is not None
            if selector.select(0 if exited else _POLL_S):
                if not (chunk := os.read(pipe.fileno(), 65536)):
                    break
                kept = (kept + chunk)[-_KEPT_BYTES:]
            if exited:
                break
    return kept


def _kill_group(leader: int) -> None:
    _running.discard(leader)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


@atexit.register
def _kill_all() -> None:
    """Ctrl-C does not reach another session, and the threads that wait for these are abandoned."""
    for leader in list(_running):
        _kill_group(leader)
