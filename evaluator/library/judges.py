"""Tells what kind of judge the caller gave."""

from collections.abc import Mapping
from typing import Protocol

from evaluator.errors import InputError
from evaluator.library.endpoint_judge import EndpointJudge
from evaluator.library.function_judge import FunctionJudge
from evaluator.library.results import Bill
from evaluator.metrics.base import JudgeMetric
from evaluator.records.case import Case
from evaluator.records.score import Score


class Judge(Protocol):
    async def score(self, metrics: list[JudgeMetric], cases: list[Case]) -> tuple[list[list[Score]], Bill]:
        """For each metric, its score on each case."""


def choose_judge(given: object) -> Judge:
    if callable(given):
        return FunctionJudge({"function": given})
    if not isinstance(given, Mapping):
        raise InputError("judge should be a function of the prompt, or a mapping such as {endpoint: ..., model: ...}")
    return FunctionJudge(given) if "function" in given else EndpointJudge(given)
