"""An endpoint as the judge, through a job with no models, so that a run's limits, retries, prices and cache hold."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evaluator._run import run_async
from evaluator.engine.endpoints import BUILT_IN
from evaluator.errors import InputError, suggest
from evaluator.job.schema import Endpoint, Judge
from evaluator.library.results import Bill
from evaluator.metrics import verdicts
from evaluator.metrics.base import Ask, JudgeMetric
from evaluator.records.case import Case
from evaluator.records.score import NO_REPLY, Score

_KEYS = {*Endpoint.model_fields, *Judge.model_fields, "budget_usd"}
_NAME = "judge"


class EndpointJudge:
    def __init__(self, given: Mapping[str, Any]) -> None:
        if unknown := [str(key) for key in given if key not in _KEYS]:
            raise InputError(f"judge: unknown key '{unknown[0]}'; {suggest(unknown[0], _KEYS)}")
        named = given.get("endpoint")
        if named is None and "api" not in given:
            raise InputError("judge: names no endpoint; give `api` and `url`, a built-in `endpoint`, or a `function`")
        if named is not None and str(named) not in BUILT_IN:
            remedy = (
                "give an address as `url`, with its `api`" if "://" in str(named) else suggest(str(named), BUILT_IN)
            )
            raise InputError(f"judge: no built-in endpoint has this name; {remedy}")
        settings = {key: value for key, value in given.items() if key in Endpoint.model_fields}
        judge = {key: value for key, value in given.items() if key in Judge.model_fields and key not in settings}
        self._job = {
            "endpoints": {_NAME: BUILT_IN.get(str(named), {}) | settings},
            "judge": judge | {"endpoint": _NAME},
            "budget_usd": given.get("budget_usd"),
            "workers": 0,
        }

    async def score(self, metrics: list[JudgeMetric], cases: list[Case]) -> tuple[list[list[Score]], Bill]:
        relays = [_Relay(metric, cases) for metric in metrics]
        # As a tuple they do not count towards the size of a job.
        tickets = tuple(Case(id=str(index), input="-", actual_output="") for index in range(len(cases)))
        suite = {"name": "cases", "cases": tickets, "shuffle": False, "metrics": relays}
        with tempfile.TemporaryDirectory(prefix="evaluator-") as folder:
            try:
                report = await run_async(self._job | {"suites": [suite]}, Path(folder, "run"))
            except InputError as error:
                message = str(error).removeprefix("job: ").removeprefix("endpoints.")
                raise InputError(message if message.startswith(_NAME) else f"{_NAME}: {message}") from None
        stop = "; ".join(report.stops)
        totals = report.totals
        bill = Bill(totals.judge_calls, totals.judge_cached_calls, totals.judge_cost_usd, totals.judge_saved_usd)
        return [[relay.score(index, stop) for index in range(len(cases))] for relay in relays], bill


class _Relay(JudgeMetric):
    """The engine gets only each case's number, so the metric sees the caller's own objects and nothing is copied."""

    def __init__(self, metric: JudgeMetric, cases: list[Case]) -> None:
        self.name, self.threshold, self.judge_calls = metric.name, metric.threshold, metric.judge_calls
        self._metric, self._cases = metric, cases
        self._scores: dict[int, Score] = {}

    def settings(self) -> dict[str, Any]:
        return self._metric.settings()

    def wishes(self) -> dict[str, Any]:
        return self._metric.wishes()

    async def judge(self, case: Case, ask: Ask) -> Score:
        index = int(str(case.id))
        score = self._scores[index] = await verdicts.judge(self._metric, self._cases[index], ask)
        return Score(status=score.status, score=score.score)

    def score(self, index: int, stop: str) -> Score:
        """`stop` is why the engine gave up on the judge, if it did."""
        score = self._scores.get(index)
        if score is None or (stop and score.reason.startswith(NO_REPLY)):
            return verdicts.failed(f"{NO_REPLY}: {stop or 'it was never asked'}")
        return score
