"""Scores an answer: quick metrics on the request loop, others on a thread, and judges through the limits."""

import asyncio
import hashlib
import time
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec

from evaluator.metrics import verdicts
from evaluator.metrics.base import JudgeError, JudgeMetric
from evaluator.records.call import Failure, Reply, Request
from evaluator.records.case import Case, Message
from evaluator.records.score import Score
from evaluator.records.tables import ZERO, Row
from evaluator.worker.background import in_background
from evaluator.worker.calls import Attempts, Caller
from evaluator.worker.messages import Assignment, JudgeAsk, Scorer, Setup, Task, for_repeat
from evaluator.worker.outbox import Outbox
from evaluator.worker.rows import score_row

_LONGEST_SCORED_ON_THE_LOOP = 8_000
_THREADS = 4
_canonical = msgspec.json.Encoder(order="sorted").encode


@dataclass
class _Consultation:
    """One metric's calls to the judge about one sample, and their bill."""

    setup: Setup
    caller: Caller
    key: int
    identity: Row
    params: dict[str, Any]
    may_reuse: bool
    cost: Decimal | None = ZERO
    saved: Decimal | None = ZERO
    reused: int = 0

    async def __call__(self, messages: list[Message], index: int = 0, /) -> Reply:
        lane = len(self.setup.routes) - 1
        route, params = self.setup.routes[lane], for_repeat(self.params, index)
        request = Request(route.wire_model, messages, params, index, self.identity["case_id"], self.identity["suite"])
        prompt = _canonical(messages)
        digest = hashlib.sha256(prompt + _canonical([params, index])).digest()
        ask = JudgeAsk(self.key, len(prompt), digest, self.may_reuse)
        attempts = Attempts(self.key, lane, self.identity, request, None, ask)
        await self.caller.call(attempts)
        outcome = attempts.outcome
        if not isinstance(outcome, Reply):
            raise JudgeError(outcome.message if isinstance(outcome, Failure) else "it has stopped, or the budget has")
        if attempts.made:
            self.cost = _add(self.cost, attempts.cost)
        else:
            self.reused += 1
            saved = route.tariff.cost(outcome.usage, outcome.billed_usd, time.time(), outcome.service_tier)
            self.saved = _add(self.saved, saved)
        return outcome


class Scoring:
    def __init__(self, setup: Setup, caller: Caller, outbox: Outbox) -> None:
        self._setup, self._caller, self._outbox = setup, caller, outbox
        self._threads = asyncio.Semaphore(_THREADS)

    async def score(self, task: Task, cell: Assignment, case: Case, identity: Row) -> float | None:
        """Return the headline score."""
        scorers = cell.scorers
        scores: dict[str, float | None] = {}

        def store(scorer: Scorer, score: Score, bill: Row | None = None) -> None:
            row = score_row(identity, scorer.metric.name, scorer.config, score)
            row["vote"] = score.answer and cell.suite.vote(case, score.answer)
            self._outbox.scores.append(row | bill if bill else row)
            scores[scorer.metric.name] = score.score

        short = len(case.actual_output or "") <= _LONGEST_SCORED_ON_THE_LOOP
        slow, judged = [], []
        for scorer in scorers:
            if scorer.metric.name in task.scored:
                continue
            if scorer.judge_params is not None:
                judged.append(scorer)
            elif scorer.metric.quick and short:
                store(scorer, verdicts.measure(scorer.metric, case))
            else:
                slow.append(scorer)
        if (slow or judged) and not task.stored:
            await self._outbox.until_collected()  # whatever becomes of the scoring, the answer is safe
        while slow:
            for score in await self._on_a_thread(slow, case):
                store(slow.pop(0), score)
        for scorer in judged:
            assert isinstance(scorer.metric, JudgeMetric)
            # A verdict that could not be read would come out of the cache unreadable again.
            may_reuse = scorer.metric.name not in task.failed
            ask = _Consultation(self._setup, self._caller, task.key, identity, scorer.judge_params or {}, may_reuse)
            score = await verdicts.judge(scorer.metric, case, ask)
            store(scorer, score, {"cost_usd": ask.cost, "saved_usd": ask.saved, "cached_calls": ask.reused})
            self._outbox.send_soon()
        return scores.get(scorers[0].metric.name)

    async def _on_a_thread(self, scorers: list[Scorer], case: Case) -> list[Score]:
        """The scores of the first few, up to one that hangs. That one's thread is abandoned."""
        scores: list[Score] = []
        metrics = [scorer.metric for scorer in scorers]

        def work() -> None:
            while metrics:
                scores.append(verdicts.measure(metrics.pop(0), case))

        limit = self._setup.metric_timeout_s
        try:
            async with self._threads, asyncio.timeout(limit):
                await in_background(work)
        except TimeoutError:
            metrics.clear()
            late = verdicts.failed(f"the metric gave no score within {limit:g} s; raise metric_timeout_s, or mend it")
            return [*scores, late][: len(scorers)]
        return scores


def _add(total: Decimal | None, more: Decimal | None) -> Decimal | None:
    return None if total is None or more is None else total + more
