"""A run's samples in llama-eval's terms: each a task with its verdict."""

import json
from collections.abc import Iterator
from typing import Any

from evaluator.report.model import Report, Result
from evaluator.report.text_table import printable
from evaluator.store.tables import Tables

_AS_STORED = ("sample_id", "case_id", "repeat", "reasoning", "finish_reason", "input_tokens", "output_tokens")
_SAMPLE_COLUMNS = (*_AS_STORED, "status", "error", "input", "prompt", "actual_output", "expected_output")
_SCORE_COLUMNS = ("status", "score", "passed", "answer", "reason")
_RULE = "=" * 60

Task = dict[str, Any]


def read_tasks(tables: Tables, result: Result) -> Iterator[Task]:
    """Scores are held, and replies streamed a stored part at a time. The verdict is the headline metric's."""
    scores: dict[tuple[int, int], dict[str, Any]] = {}
    for part in tables.read("scores", result.model, result.suite, _SCORE_COLUMNS):
        for row in part.to_pylist():
            scores.setdefault((row.pop("repeat"), row.pop("position")), {})[row.pop("metric")] = row
    for part in tables.read("samples", result.model, result.suite, _SAMPLE_COLUMNS):
        for row in part.sort_by([("repeat", "ascending"), ("position", "ascending")]).to_pylist():
            yield _task(result, row, scores.get((row["repeat"], row["position"]), {}))


def _task(result: Result, row: dict[str, Any], scores: dict[str, Any]) -> Task:
    score = scores.get(next(iter(result.metrics), ""), {})
    graded = score.get("status") in ("scored", "unparsed")
    return {
        "task_id": f"{result.suite}_{row['repeat']:03}_{row['position']:03}",
        "model": result.model,
        "dataset": result.suite,
        "question": row["input"],
        "prompt": json.loads(row["prompt"]),
        "response": row["actual_output"],
        "expected": row["expected_output"],
        "extracted": score.get("answer"),
        "correct": score["passed"] if graded else None,
        "status": "failed" if row["status"] == "error" else _verdict(score) if graded else "ungraded",
        "reply_status": row["status"],
        "reason": row["error"] or score.get("reason"),
        **{name: row[name] for name in _AS_STORED},
        "scores": scores,
    }


def _verdict(score: dict[str, Any]) -> str:
    return "unparsed" if score["status"] == "unparsed" else "correct" if score["passed"] else "incorrect"


def task_table(tables: Tables, report: Report) -> Iterator[str]:
    width = max(len(result.suite) for result in report.results)
    layout = f"  {{:{width + 9}}} {{:{max(width, 7)}}}  {{:46}}  {{:10}}  {{:10}}  {{}}"
    for result in report.results:
        yield printable(f"{result.model} on {result.suite}")
        yield layout.format("Task ID", "Dataset", "Prompt (first 43 chars)", "Expected", "Extracted", "Status")
        for task in read_tasks(tables, result):
            texts = _clip(task["question"], 43), _clip(task["expected"], 7), _clip(task["extracted"], 7)
            status = task["status"] + (f" ({task['reply_status']})" * (task["reply_status"] not in ("ok", "error")))
            yield printable(layout.format(task["task_id"], task["dataset"], *texts, status))
        yield ""


def _clip(text: str | None, length: int) -> str:
    line = " ".join((text or "-").split())
    return line if len(line) <= length + 3 else f"{line[:length]}..."


def results_banner(result: Result) -> str:
    """llama-eval's closing lines. What could not be graded is no wrong answer, so it is named apart."""
    metric = next(iter(result.metrics.values()))
    share = f"{metric.passed / metric.scored:.1%}" if metric.scored else "none graded"
    lines = [f"Results: {metric.passed}/{metric.scored} correct ({share})"]
    left_out = {
        "failed": result.errors,
        "ungraded": metric.errors + metric.unscored + metric.skipped,
        "not run": result.missing,
    }
    if counts := ", ".join(f"{count} {what}" for what, count in left_out.items() if count):
        lines.append(f"Not counted, of {result.samples + result.missing} samples: {counts}")
    return "\n".join([_RULE, *lines, _RULE])
