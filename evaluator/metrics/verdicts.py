"""Runs one metric on one case, so that whatever goes wrong is an error and never a pass."""

import asyncio
import inspect
import math
import re
from contextlib import suppress
from numbers import Real
from typing import Any, TypeVar, cast

import msgspec
import numpy as np

from evaluator.answers.expected import LIST_IS_ONE_ANSWER, is_a_list_of_texts
from evaluator.errors import InputError, one_line
from evaluator.keys import struck
from evaluator.metrics.base import Ask, JudgeMetric, Metric
from evaluator.records.call import NoReplyError
from evaluator.records.case import Case
from evaluator.records.message import TOO_LONG, ToolCall
from evaluator.records.outcome import Outcome
from evaluator.records.score import NOT_ASKED, Score
from evaluator.unicode import repaired

_LIST_OF_NUMBERS = re.compile(r"\[[-\d., ]+\]")
_STATUSES = ("scored", "unparsed", "skipped", "error")
_FROM_THE_MODEL = ("actual_output", "tools_called", "tool_calls", "steps", "outcome")
_NUMBER = (float, Real, np.bool_)


MetricT = TypeVar("MetricT", bound=Metric)


class BadScore(Exception):
    """Says what a metric gave in place of a score."""


def measure(metric: Metric, case: Case) -> Score:
    try:
        if isinstance(own := _for_case(metric, case), Score):
            return own
        score = own.measure(case) if metric.built_in else _checked(own.measure(_copy_of(case)))
        return _with_verdict(metric, score, case)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # sys.exit() and pytest.fail() too
        return _raised(error)


async def judge(metric: JudgeMetric, case: Case, ask: Ask) -> Score:
    try:
        if isinstance(own := _for_case(metric, case), Score):
            return own
        score = await own.judge(case if metric.built_in else _copy_of(case), ask)
        return _with_verdict(metric, score if metric.built_in else _checked(score), case)
    except NoReplyError as error:
        return no_reply(error)
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        return _raised(error)


def was_unread(case: Case) -> bool:
    """Whether the model did not get its prompt whole."""
    return case.outcome is not None and case.outcome.finish_reason == TOO_LONG


def _for_case(metric: MetricT, case: Case) -> MetricT | Score:
    """The metric with the case's columns in its options, or the score where there is nothing for it to do."""
    if skipped := _skipped(metric, case):
        return skipped
    if was_unread(case) and metric.scores_the_answer:
        return Score(score=0.0, passed=False, reason="the prompt was too long for the model")
    own = metric.per_case.metric_for(case, metric.name, metric.threshold) if metric.per_case else metric
    return Score(status="skipped", reason="the case's column is empty") if own is None else cast(MetricT, own)


def compares_with_a_list(metric: Metric, case: Case) -> bool:
    """Whether a list of right answers would be taken for one answer. A judge or a plugin may well understand it."""
    if not (expected := case.expected_output or "").startswith("["):
        return False
    if not metric.built_in or metric.kind == "judge" or "expected_output" not in metric.requires:
        return False
    # To these it is an interval, and the options that must all be picked.
    reads_a_list = (metric.recipe or {}).get("metric") in ("math", "choice")
    return not (case.accepted_outputs or reads_a_list) and bool(
        is_a_list_of_texts(expected) or _LIST_OF_NUMBERS.fullmatch(expected)
    )


def why_unscorable(metric: Metric, case: Case) -> str | None:
    """Before any call. A case that lacks a field is no fault, since the metric will skip it."""
    for field in metric.requires:
        if field not in _FROM_THE_MODEL and _lacks(metric, case, field):
            return None
    if metric.why_idle(case):
        return None
    if compares_with_a_list(metric, case):
        return LIST_IS_ONE_ANSWER
    try:
        _as_checked(metric, case).check_expected(case if metric.built_in else _copy_of(case))
    except (ValueError, InputError) as error:
        return one_line(error)
    except (Exception, SystemExit) as error:
        raise InputError(f"{metric.name}: its check raised {error!r:.200}; fix it") from error
    return None


def _as_checked(metric: Metric, case: Case) -> Metric:
    """With the case's columns in its options, where those decide what the judge is asked."""
    if metric.per_case and metric.kind == "judge":
        return metric.per_case.metric_for(case, metric.name, metric.threshold) or metric
    return metric


def judge_calls_on(metric: Metric, case: Case) -> int:
    return _as_checked(metric, case).judge_calls_for(case)


def is_bounded_on(metric: Metric, case: Case) -> bool:
    return _as_checked(metric, case).is_bounded_on(case)


def failed(reason: str) -> Score:
    return Score(status="error", passed=False, reason=struck(repaired(reason)))


def no_reply(error: NoReplyError, cause: str | None = None) -> Score:
    score = failed(f"the judge gave no reply: {cause or error}")
    score.fault = error.failure.fault.value if error.failure else NOT_ASKED
    return score


def refuse_coroutine(given: object) -> None:
    if inspect.iscoroutine(given):
        given.close()
        raise BadScore('a coroutine; only a metric of kind="judge" may be async')


def _raised(error: BaseException) -> Score:
    if isinstance(error, BadScore):
        return failed(f"the metric gave {error}")
    with suppress(Exception):
        return failed(f"the metric raised {error!r:.300}")
    return failed(f"the metric raised {type(error).__name__}")


def _skipped(metric: Metric, case: Case) -> Score | None:
    for field in metric.requires:
        if _lacks(metric, case, field) and not (field in _FROM_THE_MODEL and was_unread(case)):
            return Score(status="skipped", reason=f"the case has no {field}")
    return Score(status="skipped", reason=cause) if (cause := metric.why_idle(case)) else None


def _lacks(metric: Metric, case: Case, field: str) -> bool:
    if getattr(case, field) is not None:
        return False
    return not (field == "expected_output" and metric.built_in and case.accepted_outputs)


def _copy_of(case: Case) -> Case:
    """What a user's metric does to its case must not reach the other metrics."""
    return Case(**_copied(msgspec.structs.asdict(case)))


def _copied(value: Any) -> Any:
    """Not deepcopy, which is slow and fails on a client or a lock in the metadata."""
    if type(value) is dict:
        return {key: _copied(inner) for key, inner in value.items()}
    if type(value) in (Outcome, ToolCall):
        return type(value)(**_copied(msgspec.structs.asdict(value)))
    return list(map(_copied, value)) if type(value) is list else value


def _with_verdict(metric: Metric, score: Score, case: Case) -> Score:
    score.reason, score.answer = repaired(score.reason), score.answer and repaired(score.answer)
    if score.status == "scored":
        if not isinstance(score.score, _NUMBER) or (not 0 <= score.score <= 1 and is_bounded_on(metric, case)):
            raise BadScore(f"{score.score!r:.100}, not a score from 0 to 1")
        score.score = float(score.score)
        score.passed = score.score >= metric.threshold
    elif score.status == "unparsed":
        score.score, score.passed = 0.0, False
    else:
        score.score, score.passed = None, False if score.status == "error" else None
    return score


def _checked(given: Any) -> Score:
    """A copy that the tables can hold. A Score checks no types when it is built."""
    refuse_coroutine(given)
    if not isinstance(given, Score):
        raise BadScore(f"{given!r:.100}, not a Score")
    if given.status not in _STATUSES:
        raise BadScore(f"the status {given.status!r:.100}, not one of {', '.join(_STATUSES)}")
    if not (isinstance(given.weight, Real) and 0 < float(given.weight) < math.inf):
        raise BadScore(f"the weight {given.weight!r:.100}, not a positive number")
    codes = _field("codes", [given.codes] if isinstance(given.codes, str) else given.codes, list[str], "a list of text")
    return Score(
        status=given.status,
        score=given.score,
        reason=_field("reason", given.reason, str, "text") or "",
        answer=_field("answer", given.answer, str, "text"),
        details=_field("details", given.details, dict[str, Any], "a dict that JSON can hold"),
        weight=float(given.weight),
        parts=_field("parts", given.parts, list[tuple[str, bool]], "pairs of a name and True or False"),
        codes=codes and list(dict.fromkeys(codes)),
    )


def _field(name: str, value: Any, kind: Any, wanted: str) -> Any:
    if value is None or (kind is str and type(value) is str):
        return value
    try:
        return msgspec.json.decode(msgspec.json.encode(value, enc_hook=_from_numpy), type=kind)
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError):
        raise BadScore(f"`{name}` as {type(value).__name__}, but it should be {wanted}") from None


def _from_numpy(value: Any) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError(type(value).__name__)
    return value.tolist()
