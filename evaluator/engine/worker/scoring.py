"""Scores an answer: quick metrics on the request loop, others off it, and judges through the limits."""

import asyncio
import math
from itertools import takewhile

from msgspec.structs import replace

from evaluator.engine.worker.attempts import Caller
from evaluator.engine.worker.calls import Calls, Origin
from evaluator.engine.worker.judging import judge_case
from evaluator.engine.worker.messages import Assignment, Scorer, Task
from evaluator.engine.worker.rows import score_row, score_row_of_a_case
from evaluator.metrics import verdicts
from evaluator.metrics.base import JudgeMetric, ProgramMetric
from evaluator.records.case import Case
from evaluator.records.media import Attachment, is_attachment
from evaluator.records.score import Score
from evaluator.records.tables import Row
from evaluator.threads import in_background, usable_cores

_LONGEST_SCORED_ON_THE_LOOP = 8_000
_THREADS = 4


class Scoring:
    def __init__(self, caller: Caller, timeout_s: float, workers_per_node: int) -> None:
        self._caller, self._outbox, self._timeout_s = caller, caller.outbox, timeout_s
        self._threads = asyncio.Semaphore(_THREADS)
        self._cores = asyncio.Semaphore(math.ceil(usable_cores() / workers_per_node))

    async def score(self, task: Task, cell: Assignment, case: Case, origin: Origin) -> float | None:
        """Return the headline score."""
        scores: dict[str, float | None] = {}

        def store(scorer: Scorer, score: Score, more: Row | None = None) -> None:
            row = score_row_of_a_case(origin.identity, scorer, score, cell.suite, case)
            self._outbox.scores.append(row | more if more else row)
            scores[scorer.metric.name] = score.score
            if score.status == "unparsed" and scorer is cell.scorers[0] and not task.rival:
                self._outbox.news.unparsed.append(task.key)

        quick, slow, judged = _by_speed(task, cell, case)
        for scorer in quick:
            store(scorer, verdicts.measure(scorer.metric, case))
        if (slow or judged) and task.scored is None:
            if task.is_asked_again:
                void = Score(status="skipped")
                self._outbox.scores += [
                    score_row(origin.identity, each.metric.name, "", void) for each in slow + judged
                ]
            await self._outbox.until_collected()  # whatever becomes of the scoring, the answer is safe
        while slow:
            for score in await self._off_the_loop(slow, case):
                store(slow.pop(0), score)
        for scorer in judged:
            verdict = await self._judge(scorer, cell, case, origin)
            if origin.moving:  # the other metrics still ask, so that their calls share a batch
                continue
            store(scorer, *verdict)
            self._outbox.news.scored.append((task.key, scorer.metric.name))
            self._outbox.send_soon()
        if origin.moving:
            self._outbox.news.scored += [(task.key, name) for name in scores]
        return scores.get(cell.scorers[0].metric.name)

    async def _judge(self, scorer: Scorer, cell: Assignment, case: Case, origin: Origin) -> tuple[Score, Row]:
        metric, queue, params = scorer.metric, cell.judge_queue, scorer.judge_params
        assert isinstance(metric, JudgeMetric) and queue is not None and params is not None
        scope = f"{metric.name}:{scorer.config}:"
        score, calls = await judge_case(
            metric, case, lambda reuse: Calls(self._caller, queue, params, origin, scope=scope, may_reuse=reuse)
        )
        return score, {"cost_usd": calls.cost, "saved_usd": calls.saved, "cached_calls": calls.cached}

    async def _off_the_loop(self, scorers: list[Scorer], case: Case) -> list[Score]:
        """The scores of the first few. A program has no timeout of ours, which on a busy machine would be an error."""
        if on_a_thread := list(takewhile(lambda each: not isinstance(each.metric, ProgramMetric), scorers)):
            return await self._on_a_thread(on_a_thread, case)
        async with self._cores:
            try:
                case = await self._with_contents(case)
            except OSError as error:
                return [verdicts.failed(f"its tests cannot be read: {error}")]
            return [await in_background(verdicts.measure, scorers[0].metric, case)]

    async def _with_contents(self, case: Case) -> Case:
        """A program's tests may be too large to travel in their case."""
        held = {name: Attachment(value) for name, value in case.metadata.items() if is_attachment(value)}
        for each in held.values():
            each.source = await self._caller.media.read(each["name"])
        return replace(case, metadata=case.metadata | held) if held else case

    async def _on_a_thread(self, scorers: list[Scorer], case: Case) -> list[Score]:
        """The scores of the first few, up to one that hangs. That one's thread is abandoned."""
        scores: list[Score] = []
        metrics = [scorer.metric for scorer in scorers]

        def work() -> None:
            while metrics:
                scores.append(verdicts.measure(metrics.pop(0), case))

        limit = self._timeout_s
        try:
            async with self._threads, asyncio.timeout(limit):
                await in_background(work)
        except TimeoutError:
            metrics.clear()
            late = verdicts.failed(f"the metric gave no score within {limit:g} s; raise metric_timeout_s, or fix it")
            return [*scores, late][: len(scorers)]
        return scores


def _by_speed(task: Task, cell: Assignment, case: Case) -> tuple[list[Scorer], list[Scorer], list[Scorer]]:
    """The scorers that have yet to run: those for the request loop, those for a thread, and those for the judge."""
    found: tuple[list[Scorer], list[Scorer], list[Scorer]] = [], [], []
    quick, slow, judged = found
    short = len(case.actual_output or "") <= _LONGEST_SCORED_ON_THE_LOOP
    for scorer in cell.sample_scorers:
        if task.scored and scorer.metric.name in task.scored:
            continue
        if scorer.judge_params is not None:
            judged.append(scorer)
        else:
            (quick if scorer.metric.quick and short else slow).append(scorer)
    return found
