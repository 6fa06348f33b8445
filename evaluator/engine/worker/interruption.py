"""Ends the calls of a solver or a judge metric once one of them has been left without a reply."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar, TypeVarTuple

from evaluator.records.call import Fault, NoReplyError

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")
_CLOSED = NoReplyError(None)


class Interruption:
    """A call that waits for a batch, or that the budget or an outage ended, raises an error that users' code may catch.

    What that code does next is no part of its answer, so it may buy and store nothing more. A parallel task that was
    busy with a call or a step of its own knows nothing of the error. It goes on, so that its calls join the same batch.
    """

    def __init__(self) -> None:
        self.error: NoReplyError | None = None
        self._unaware: set[object] = set()

    async def guard(self, work: Callable[[*_Arguments], Awaitable[_Result]], *arguments: *_Arguments) -> _Result:
        if self.error:
            await self.check()
        self._unaware.add(task := asyncio.current_task())
        try:
            return await work(*arguments)
        except NoReplyError as error:
            if not (error.failure and error.failure.fault is Fault.REJECTED):
                self.error = self.error or error
                self._unaware.discard(task)
            raise
        finally:
            if not self.error:
                self._unaware.discard(task)

    async def check(self) -> None:
        if self.error and asyncio.current_task() not in self._unaware:
            await asyncio.sleep(0)  # a loop of retries would starve the worker
            raise NoReplyError(self.error.failure)

    def close(self) -> None:
        """For the tasks that outlive their solver or metric."""
        self.error = _CLOSED
        self._unaware.clear()
