"""A callable as the judge. It stays in the caller's process and on the caller's loop, so it can be any closure."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from evaluator.engine.cache import ReplyStore
from evaluator.engine.judge import JUDGE_DEFAULTS
from evaluator.home import cache_folder
from evaluator.job.schema import Count, Name, Params, Positive, Price, Section
from evaluator.job.source import JobSource
from evaluator.library.results import Bill
from evaluator.metrics import verdicts
from evaluator.metrics.base import JudgeError, JudgeMetric
from evaluator.pricing.tariffs import JobPrice, Unknown
from evaluator.providers.python import ModelFunction, code_digest
from evaluator.records.call import Failure, Reply, Request
from evaluator.records.case import Case, Message
from evaluator.records.score import Score
from evaluator.worker.messages import for_repeat

_canonical = msgspec.json.Encoder(order="sorted").encode


class _Limits(Section):
    concurrency: Count = 8


class _Settings(Section):
    function: Callable[..., Any]
    model: Name | None = None
    """Nothing else can tell what a closure will ask, so only a judge with a name is cached beyond one call."""
    params: Params = Params()
    price: Price | None = None
    limits: _Limits = _Limits()
    timeout_s: Positive = 1800
    cache: bool = True


class FunctionJudge:
    """Serves one evaluation."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        source = JobSource(given, "judge", Path())
        self._settings = settings = source.validate(_Settings, dict(given))
        with source.at():
            self._function = ModelFunction(settings.function)
        self._identity = ["function", settings.model, code_digest(settings.function)]
        self._tariff = JobPrice(settings.price) if settings.price else Unknown()
        self._slots = asyncio.Semaphore(settings.limits.concurrency)
        self._asked: dict[bytes, asyncio.Future[Reply | Failure | None]] = {}
        self._store: ReplyStore | None = None
        self._bill = Bill()

    async def score(self, metrics: list[JudgeMetric], cases: list[Case]) -> tuple[list[list[Score]], Bill]:
        scores: dict[tuple[int, int], Score] = {}
        todo = ((column, row) for row in range(len(cases)) for column in range(len(metrics)))

        async def work() -> None:
            for column, row in todo:
                scores[column, row] = await self._judge(metrics[column], cases[row])

        if self._settings.cache and self._settings.model:
            self._store = ReplyStore(cache_folder() / "replies.sqlite")
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(min(self._settings.limits.concurrency, len(cases) * len(metrics))):
                    tasks.create_task(work())
        finally:
            if self._store:
                self._store.close()
        return [[scores[column, row] for row in range(len(cases))] for column in range(len(metrics))], self._bill

    async def _judge(self, metric: JudgeMetric, case: Case) -> Score:
        layered = JUDGE_DEFAULTS | metric.wishes() | self._settings.params.given()
        ask = _Consultation(self, {key: value for key, value in layered.items() if value is not None})
        score = await verdicts.judge(metric, case, ask)
        # A verdict that could not be read would come out of the cache unreadable again.
        if self._store and score.status != "error":
            for key, reply in ask.bought.items():
                self._store.put(key, reply)
            self._store.save()
        return score

    async def ask(
        self, messages: list[Message], index: int, params: dict[str, Any], bought: dict[bytes, Reply]
    ) -> Reply:
        request = Request(self._settings.model or "judge", messages, for_repeat(params, index), index)
        key = hashlib.sha256(_canonical([self._identity, request])).digest()
        bill = self._bill
        if reply := await self._earlier(key):
            bill.cached_calls += 1
            bill.saved_usd = self._plus_cost(bill.saved_usd, reply)
            return reply
        outcome = await self._buy(key, request)
        bill.calls += 1
        if isinstance(outcome, Failure):
            bill.cost_usd = None if outcome.maybe_billed else bill.cost_usd
            raise JudgeError(outcome.message)
        bill.cost_usd = self._plus_cost(bill.cost_usd, outcome)
        bought[key] = outcome
        return outcome

    async def _earlier(self, key: bytes) -> Reply | None:
        """Waits for a call with the same request that is still open."""
        while key in self._asked:
            if isinstance(outcome := await asyncio.shield(self._asked[key]), Reply):
                return outcome
        return self._store.get(key) if self._store else None

    async def _buy(self, key: bytes, request: Request) -> Reply | Failure:
        shared = asyncio.get_running_loop().create_future()
        if self._settings.cache:
            self._asked[key] = shared
        outcome = None
        try:
            async with self._slots:
                outcome = await self._function.answer(request, self._settings.timeout_s)
            return outcome
        finally:
            if not isinstance(outcome, Reply):
                self._asked.pop(key, None)
            shared.set_result(outcome)

    def _plus_cost(self, total: Decimal | None, reply: Reply) -> Decimal | None:
        cost = self._tariff.cost(reply.usage, reply.billed_usd, time.time())
        return None if total is None or cost is None else total + cost


@dataclass
class _Consultation:
    """One metric's calls about one case."""

    judge: FunctionJudge
    params: dict[str, Any]
    bought: dict[bytes, Reply] = field(default_factory=dict)

    async def __call__(self, messages: list[Message], index: int = 0, /) -> Reply:
        return await self.judge.ask(messages, index, self.params, self.bought)
