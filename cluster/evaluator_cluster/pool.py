"""Keeps a number of workers alive, and carries messages to and from each in order and in batches.

A worker has the coroutine methods `setup(name, payload)`, `receive(message)`, `deliver() -> message` and `close()`.
`deliver` waits until there is news, but returns about once a second regardless: silence means a hung worker.
"""

import asyncio
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from evaluator_cluster.hosts import Handle, Host, LostError, Needs, Node

_START_WITHIN_S = 180
_MOST_FAILED_STARTS = 4
_WATCH_S, _FEWEST_WATCHES = 1.0, 8


class Listener(Protocol):
    def joined(self, worker: str, seat: int, node: Node) -> None: ...

    def delivered(self, worker: str, message: Any) -> None: ...

    def lost(self, worker: str, why: str) -> None:
        """Nothing more will come from it, and it has been ended."""

    def failed(self, error: Exception) -> None:
        """The pool cannot go on: LostError if workers do not start, anything else if a worker or listener raised."""


@dataclass(frozen=True)
class Recipe:
    factory: Callable[[], Any]
    setup: Any = field(repr=False)
    encode: Callable[[list[Any]], Any]
    """Makes one message of all that was posted since the last."""
    silence_s: float


class Pool:
    def __init__(self, host: Host, recipe: Recipe, listener: Listener) -> None:
        self._host, self._recipe, self._listener = host, recipe, listener
        self._seats: list[asyncio.Task[None]] = []
        self._mail: dict[str, tuple[list[Any], asyncio.Event]] = {}
        self._numbers = itertools.count(1)
        self.replacing = True

    def add_seat(self) -> int:
        """A seat is filled by a worker, and by another whenever that one is lost."""
        self._seats.append(asyncio.create_task(self._keep_filled(len(self._seats))))
        return len(self._seats) - 1

    def post(self, worker: str, item: Any) -> None:
        items, waiting = self._mail[worker]
        items.append(item)
        waiting.set()

    async def close(self) -> None:
        for seat in self._seats:
            seat.cancel()
        await asyncio.gather(*self._seats, return_exceptions=True)

    async def _keep_filled(self, seat: int) -> None:
        failed_starts = 0
        try:
            while self.replacing:
                try:
                    await self._fill(seat, failed_starts)
                    failed_starts = 0
                except LostError:
                    failed_starts += 1
                    if failed_starts == _MOST_FAILED_STARTS:
                        raise
        except Exception as error:
            self._listener.failed(error)

    async def _fill(self, seat: int, failed_starts: int) -> None:
        """After a failed start, the next node is tried."""
        if not (nodes := await self._host.nodes()):
            raise LostError("no node is alive")
        node = nodes[(seat + failed_starts) % len(nodes)]
        name = f"worker-{next(self._numbers)}" + (f"@{node.id[:8]}" if len(nodes) > 1 else "")
        handle = self._host.spawn(self._recipe.factory, Needs(node=node.id))
        try:
            await self._within(_START_WITHIN_S, handle, "setup", name, self._recipe.setup)
            why = await self._converse(name, seat, node, handle)
        finally:
            await handle.end()
        self._listener.lost(name, why)
        del self._mail[name]

    async def _converse(self, name: str, seat: int, node: Node, handle: Handle) -> str:
        self._mail[name] = ([], asyncio.Event())
        self._listener.joined(name, seat, node)
        loops = [asyncio.create_task(loop(name, handle)) for loop in (self._send, self._collect)]
        try:
            await asyncio.gather(*loops)
        except LostError as error:
            return str(error)
        finally:
            for loop in loops:
                loop.cancel()
        raise AssertionError("the loops end only by raising")

    async def _send(self, name: str, handle: Handle) -> None:
        items, waiting = self._mail[name]
        while True:
            await waiting.wait()
            waiting.clear()
            message = self._recipe.encode(items)
            items.clear()
            await handle.call("receive", message)

    async def _collect(self, name: str, handle: Handle) -> None:
        while True:
            self._listener.delivered(name, await self._within(self._recipe.silence_s, handle, "deliver"))

    async def _within(self, seconds: float, handle: Handle, method: str, *args: Any) -> Any:
        """Only time that we were awake for counts, so a driver that was suspended blames no worker."""
        if self._host.in_process:
            return await handle.call(method, *args)
        call = asyncio.ensure_future(handle.call(method, *args))
        watches = max(math.ceil(seconds / _WATCH_S), _FEWEST_WATCHES)
        try:
            for _ in range(watches):
                if (await asyncio.wait([call], timeout=seconds / watches))[0]:
                    return call.result()
        finally:
            if not call.cancel() and not call.cancelled():
                call.exception()  # or asyncio would log it
        raise LostError(f"it did not answer for {seconds:g} s")
