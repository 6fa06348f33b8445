"""Gathers a worker's rows and news until the driver collects them."""

import asyncio
from contextlib import suppress

import msgspec

from evaluator.engine.worker.messages import Delivery, StoredReply
from evaluator.engine.worker.rows import reply_row
from evaluator.records.tables import Row, pack

_HEARTBEAT_S = 1.0
_LINGER_S, _LINGER_WHEN_BEHIND_S = 0.02, 0.05
_TURNS_TO_FINISH = 3
"""Of the loop, after which a solver whose last reply has come is done, and that reply needs no row of its own."""
_MOST_BYTES = 4 * 2**20
"""A record is copied several times on its way to the disk."""


class PaidReply(msgspec.Struct):
    sample: int
    identity: Row
    request: str
    stored: StoredReply


class Outbox:
    def __init__(self) -> None:
        self.news = Delivery()
        self.samples: list[Row] = []
        self.scores: list[Row] = []
        self.calls: list[Row] = []
        self.replies: dict[int, PaidReply] = {}
        """By call. One whose work ends before the next batch is taken out, since its own row then holds it."""
        self.worker_is_behind = False
        """Slots wait for its CPU, so fewer and larger batches are worth the wait."""
        self._bytes = 0
        self._due = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._gathering = asyncio.Event()
        self._on_its_way = asyncio.Event()

    def send_now(self) -> None:
        """For news that the driver must act on before more work can start."""
        self._due.set()

    def send_soon(self) -> None:
        """For the rest, which is cheaper to carry in larger batches."""
        if self._timer is None:
            linger_s = _LINGER_WHEN_BEHIND_S if self.worker_is_behind else _LINGER_S
            self._timer = asyncio.get_running_loop().call_later(linger_s, self._due.set)

    def reserve_room(self, size: int) -> bool:
        """For a row of about this many bytes. False if there is none until the driver has collected."""
        if self._bytes > _MOST_BYTES:
            self.send_now()
            return False
        self._bytes += size
        return True

    async def until_collected(self) -> None:
        """Wait until the driver has all that is in the outbox now."""
        self.send_soon()
        await self._gathering.wait()

    async def collect(self, within_s: float = _HEARTBEAT_S) -> Delivery:
        """Wait until there is news. The driver asks for the next batch only once it has the last."""
        self._on_its_way.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(within_s):
                await self._due.wait()
        for _ in range(_TURNS_TO_FINISH):
            if self.replies:
                await asyncio.sleep(0)
        return self.take()

    def take(self) -> Delivery:
        self._due.clear()
        if self._timer:
            self._timer.cancel()
            self._timer = None
        news, self.news, self._bytes = self.news, Delivery(), 0
        if self.samples or self.scores or self.calls or self.replies:
            paid = self.replies.items()
            news.replies = [(each.sample, each.request, each.stored) for _, each in paid]
            replies = [reply_row(each.identity, call_id, each.request, each.stored) for call_id, each in paid]
            news.record = pack(samples=self.samples, scores=self.scores, calls=self.calls, replies=replies)
            self.samples, self.scores, self.calls, self.replies = [], [], [], {}
        self._on_its_way, self._gathering = self._gathering, asyncio.Event()
        return news
