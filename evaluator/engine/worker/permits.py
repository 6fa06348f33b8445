"""A worker's side of the limits: no call starts without a permit, nor before its time."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from evaluator.engine.worker.messages import Ask, Grant, Permit, Wanted
from evaluator.engine.worker.outbox import Outbox
from evaluator.records.call import FREE, CallSize, Failure

_LATE_S = 0.004
_STANDBY_LIFE_S = 0.5
_CLOCK_DRIFT = 1e-4
_SUCCESSORS_A_TURN = 16
"""Of the loop. Hundreds at once would each have left the CPU's cache by their next step, which costs a tenth more."""


class _Standby(NamedTuple):
    permit: Permit
    since: float
    begin: Callable[[Permit | None], None]


@dataclass
class _Queue:
    running: int = 0
    newest: int = 0
    void_up_to: int = 0
    standbys: deque[_Standby] = field(default_factory=deque)
    sleepers: dict[int, asyncio.Future[str | None]] = field(default_factory=dict)
    sweep: asyncio.TimerHandle | None = None


class Permits:
    def __init__(self, outbox: Outbox, queues: int) -> None:
        self._outbox = outbox
        self._queues = [_Queue() for _ in range(queues)]
        self._asking: dict[int, asyncio.Future[Grant]] = {}
        self._asks = 0
        self._successors: deque[tuple[_Queue, _Standby]] = deque()
        """Each has taken over a slot, and waits for its turn to begin."""
        self._loop = asyncio.get_running_loop()
        self._clock_offset = math.inf
        self._clock_read_at = time.monotonic()

    def read_clock(self, driver_time: float) -> None:
        """The quickest message shows best how far our clock is from the driver's."""
        now = time.monotonic()
        self._clock_offset = min(now - driver_time, self._clock_offset + _CLOCK_DRIFT * (now - self._clock_read_at))
        self._clock_read_at = now

    def granted(self, grant: Grant) -> None:
        if (waiting := self._asking.pop(grant.ask, None)) and not waiting.done():
            waiting.set_result(grant)

    async def ask(
        self,
        sample: int | None,
        queue: int,
        size: CallSize,
        cache_key: bytes | None,
        urgent: bool,
        wanted: Wanted | None,
    ) -> Grant:
        return await self._answer_to(Ask(0, sample, queue, size, cache_key, urgent, wanted))

    async def ban_behind(self, queue: int, permit: int) -> Failure | None:
        """None once other calls have shown that the refusal under this permit was of its own prompt."""
        return (await self._answer_to(Ask(0, None, queue, FREE, None, refused_under=permit))).failure

    async def _answer_to(self, ask: Ask) -> Grant:
        ask.id = self._asks = self._asks + 1
        answer: asyncio.Future[Grant] = self._loop.create_future()
        self._asking[self._asks] = answer
        self._outbox.news.asks.append(ask)
        self._outbox.send_now()
        return await answer

    def stand_by(self, queue_number: int, permit: Permit, begin: Callable[[Permit | None], None]) -> None:
        """`begin` gets the permit once that has a slot, or None if it has been given back."""
        queue = self._queues[queue_number]
        queue.newest = max(queue.newest, permit.id)
        queue.standbys.append(_Standby(permit, time.monotonic(), begin))
        if not queue.running:  # the calls that came with it may have yet to start
            self._loop.call_soon(self._give_up_if_idle, queue)
        if queue.sweep is None:
            queue.sweep = self._loop.call_later(_STANDBY_LIFE_S, self._sweep, queue)

    def give_back(self, permit: Permit) -> None:
        self._outbox.news.returned.append(permit.id)
        self._outbox.send_now()

    def release(self, queue_number: int, url: str, *, healthy: bool) -> int | None:
        """End a call. Return the standby that takes over its slot, which saves a round trip to the driver."""
        queue = self._queues[queue_number]
        if healthy and queue.standbys:
            successor = queue.standbys.popleft()
            successor.permit.url = url
            if not self._successors:
                self._loop.call_soon(self._begin_successors, _SUCCESSORS_A_TURN)
            self._successors.append((queue, successor))
            if len(queue.standbys) * 2 <= queue.running:
                self._outbox.send_now()
            return successor.permit.id
        queue.running -= 1
        self._give_up_if_idle(queue)
        self._outbox.send_now()
        return None

    def recall(self, queue_number: int, up_to: int | None = None) -> None:
        queue = self._queues[queue_number]
        queue.void_up_to = max(queue.void_up_to, queue.newest if up_to is None else up_to)
        self._give_up_standbys(queue, math.inf)
        self._begin_successors(len(self._successors))  # each finds out at its start whether it is void
        for permit, waiting in queue.sleepers.items():
            if permit <= queue.void_up_to:
                _wake(waiting, None)

    def recall_all(self) -> None:
        for queue_number in range(len(self._queues)):
            self.recall(queue_number, 2**62)

    async def start(self, queue_number: int, permit: Permit) -> str | None:
        """Wait until the call may start, and return its address. None means that the permit must be given back."""
        queue = self._queues[queue_number]
        if permit.id <= queue.void_up_to:
            return None
        queue.newest = max(queue.newest, permit.id)
        if permit.not_before is not None and not await self._sleep(
            queue, permit, permit.not_before + self._clock_offset
        ):
            return None
        queue.running += 1
        return permit.url

    def _begin_successors(self, most: int) -> None:
        for _ in range(min(most, len(self._successors))):
            queue, standby = self._successors.popleft()
            queue.running -= 1  # until its call starts
            standby.begin(standby.permit)
        self._outbox.worker_is_behind = bool(self._successors)
        if self._successors:
            self._loop.call_soon(self._begin_successors, most)

    def _give_up_if_idle(self, queue: _Queue) -> None:
        if not queue.running:
            self._give_up_standbys(queue, math.inf)

    def _give_up_standbys(self, queue: _Queue, queued_before: float) -> None:
        while queue.standbys and queue.standbys[0].since < queued_before:
            standby = queue.standbys.popleft()
            self.give_back(standby.permit)
            standby.begin(None)

    def _sweep(self, queue: _Queue) -> None:
        """A standby stuck behind slow calls is given back, as another slot may be free."""
        self._give_up_standbys(queue, time.monotonic() - _STANDBY_LIFE_S)
        queue.sweep = self._loop.call_later(_STANDBY_LIFE_S, self._sweep, queue) if queue.standbys else None

    async def _sleep(self, queue: _Queue, permit: Permit, until: float) -> bool:
        if (delay := until - time.monotonic()) > 0:
            queue.sleepers[permit.id] = waiting = self._loop.create_future()
            self._loop.call_later(delay, _wake, waiting, permit.url)
            try:
                if await waiting is None:
                    return False
            finally:
                del queue.sleepers[permit.id]
        if (late := time.monotonic() - until) > _LATE_S:
            self._outbox.news.late.append((permit.id, late))
            self._outbox.send_soon()
        return True


def _wake(waiting: asyncio.Future[str | None], url: str | None) -> None:
    if not waiting.done():
        waiting.set_result(url)
