"""Gathers a worker's rows and news until the driver collects them."""

import asyncio
from contextlib import suppress

from evaluator.records.tables import Row, pack
from evaluator.worker.messages import Delivery, encode

_HEARTBEAT_S = 1.0
_LINGER_S = 0.02


class Outbox:
    def __init__(self) -> None:
        self.news = Delivery()
        self.samples: list[Row] = []
        self.scores: list[Row] = []
        self.calls: list[Row] = []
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
            self._timer = asyncio.get_running_loop().call_later(_LINGER_S, self._due.set)

    async def until_collected(self) -> None:
        """Wait until the driver has all that is in the outbox now."""
        self.send_soon()
        await self._gathering.wait()

    async def collect(self) -> bytes:
        # The driver asks for the next batch only once it has the last.
        self._on_its_way.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(_HEARTBEAT_S):
                await self._due.wait()
        self._due.clear()
        if self._timer:
            self._timer.cancel()
            self._timer = None
        news, self.news = self.news, Delivery()
        if self.samples or self.scores or self.calls:
            news.record = pack(self.samples, self.scores, self.calls)
            self.samples, self.scores, self.calls = [], [], []
        self._on_its_way, self._gathering = self._gathering, asyncio.Event()
        return encode(news)
