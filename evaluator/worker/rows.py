"""Builds the rows of the three tables."""

import hashlib
import json
from decimal import Decimal
from typing import Any

import msgspec

from evaluator.records.call import Reply
from evaluator.records.case import Case, Message
from evaluator.records.score import Score
from evaluator.records.tables import Row

_to_json = msgspec.json.Encoder().encode
_CALLS_A_SITTING = 2**40


def identify(model: str, suite: str, case: Case, position: int, repeat: int) -> Row:
    """The columns that say which sample a row is about. The id depends on nothing but the four names."""
    sample_id = hashlib.sha256(f"{model}\0{suite}\0{case.id}\0{repeat}".encode()).hexdigest()[:24]
    return {
        "model": model,
        "suite": suite,
        "sample_id": sample_id,
        "case_id": case.id,
        "position": position,
        "repeat": repeat,
    }


def sample_row(identity: Row, case: Case, messages: list[Message], outcome: Reply | str) -> Row:
    """`outcome` is the reply, or why there is none."""
    row = identity | {
        "input": case.input if isinstance(case.input, str) else _to_json(case.input),
        "prompt": _to_json(messages),
        "expected_output": case.expected_output,
        "retrieval_context": case.retrieval_context,
        "tools_called": case.tools_called,
        "expected_tools": case.expected_tools,
        "steps": None if case.steps is None else _to_json(case.steps),
        "tags": case.tags,
        "metadata": _json(case.metadata),
        "cached": False,
    }
    if isinstance(outcome, str):
        return row | {"status": "error", "error": outcome}
    row |= {
        "status": outcome.status,
        "actual_output": outcome.text,
        "reasoning": outcome.reasoning,
        "finish_reason": outcome.finish_reason,
        "served_model": outcome.served_model,
        "logprobs": _json(outcome.logprobs),
        "tool_calls": _json(outcome.tool_calls),
    }
    if outcome.usage:
        row["input_tokens"], row["output_tokens"] = outcome.usage.input_tokens, outcome.usage.output_tokens
    return row


_AS_STORED = (
    "input",
    "actual_output",
    "expected_output",
    "retrieval_context",
    "tools_called",
    "expected_tools",
    "tags",
)
ANSWER_COLUMNS = ("case_id", *_AS_STORED, "steps", "metadata", "prompt")


def stored_case(row: Row) -> Case:
    """The case with its answer, from those columns of its row."""
    case = Case(id=row["case_id"], **{name: row[name] for name in _AS_STORED})
    case.steps, case.metadata = json.loads(row["steps"] or "null"), json.loads(row["metadata"] or "{}")
    if row["input"].startswith("[{") and row["prompt"].endswith(row["input"][1:]):
        case.input = json.loads(row["input"])  # chat turns, which the prompt ends with
    return case


def score_row(identity: Row, metric: str, config: str, score: Score) -> Row:
    return identity | {
        "metric": metric,
        "config": config,
        "status": score.status,
        "score": score.score,
        "passed": score.passed,
        "reason": score.reason,
        "answer": score.answer,
        "details": _json(score.details),
        "weight": score.weight,
        "parts": score.parts,
        "codes": score.codes,
    }


def call_row(identity: Row, role: str, sitting: int, permit: int, started_at: float, unconfirmed: Decimal) -> Row:
    """What is known of a call even if its worker is lost."""
    return {
        "model": identity["model"],
        "suite": identity["suite"],
        "sample_id": identity["sample_id"],
        "call_id": sitting * _CALLS_A_SITTING + permit,
        "sitting": sitting,
        "role": role,
        "started_at": int(started_at * 1e6),
        "unconfirmed_usd": unconfirmed,
    }


def _json(value: Any) -> bytes | None:
    return _to_json(value) if value else None
