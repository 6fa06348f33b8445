"""Times out the calls that a server has not begun to answer.

A timer for each call would take a twentieth of a plain sample's time, and hardly any ever fires. A model's calls all
get the same time, so they fall due in the order in which they began, and one timer does for them all.
"""

import asyncio
from typing import Any


class Deadlines:
    """`with` is like `asyncio.timeout(seconds)`, but does not nest. It gives the deadline on the loop's clock."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._due: dict[asyncio.Task[Any], float] = {}
        self._late: dict[asyncio.Task[Any], int] = {}
        """Those that it has cancelled, each with how many cancellations it had before."""
        self._watched_on: asyncio.AbstractEventLoop | None = None

    def __enter__(self) -> float:
        task = _current_task()
        self._due[task] = due = (loop := task.get_loop()).time() + self._seconds
        if self._watched_on is not loop:
            self._watch(loop)
        return due

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        task = _current_task()
        if (
            self._due.pop(task, None) is None
            and task.uncancel() <= self._late.pop(task)
            and kind is asyncio.CancelledError
        ):
            raise TimeoutError

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        self._watched_on = None
        for task, due in list(self._due.items()):
            if due > loop.time():
                self._watched_on = loop
                loop.call_at(due, self._watch, loop)
                return
            del self._due[task]
            self._late[task] = task.cancelling()
            task.cancel()


def _current_task() -> asyncio.Task[Any]:
    task = asyncio.current_task()
    assert task
    return task
