"""Runs one metric on one case, so that whatever goes wrong is an error and never a pass."""

from evaluator.metrics.base import Ask, JudgeError, JudgeMetric, Metric
from evaluator.records.case import Case
from evaluator.records.score import NO_REPLY, Score


def measure(metric: Metric, case: Case) -> Score:
    try:
        return _skipped(metric, case) or _with_verdict(metric, metric.measure(case))
    except (Exception, SystemExit) as error:
        return _raised(error)


async def judge(metric: JudgeMetric, case: Case, ask: Ask) -> Score:
    try:
        return _skipped(metric, case) or _with_verdict(metric, await metric.judge(case, ask))
    except JudgeError as error:
        return failed(f"{NO_REPLY}: {error}")
    except (Exception, SystemExit) as error:
        return _raised(error)


def failed(reason: str) -> Score:
    return Score(status="error", passed=False, reason=reason)


def _raised(error: BaseException) -> Score:
    return failed(f"the metric raised {error!r:.300}")


def _skipped(metric: Metric, case: Case) -> Score | None:
    for field in metric.requires:
        if getattr(case, field) is None:
            return Score(status="skipped", reason=f"the case has no {field}")
    return None


def _with_verdict(metric: Metric, score: Score) -> Score:
    if score.status == "scored":
        if score.score is None or not 0 <= score.score <= 1:
            return failed(f"the metric gave {score.score!r}, not a score from 0 to 1")
        score.passed = score.score >= metric.threshold
    elif score.status == "unparsed":
        score.score, score.passed = 0.0, False
    else:
        score.score, score.passed = None, False if score.status == "error" else None
    return score
