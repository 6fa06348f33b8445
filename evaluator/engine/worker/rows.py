"""Builds the rows of the tables."""

import hashlib
import json
from decimal import Decimal
from operator import attrgetter

import msgspec

from evaluator.engine.worker.messages import Scorer, StoredReply
from evaluator.providers.prices.tariffs import Tariff
from evaluator.records.call import Failure, Reply
from evaluator.records.case import Case
from evaluator.records.message import Message
from evaluator.records.outcome import Outcome
from evaluator.records.score import Score
from evaluator.records.tables import TOKEN_COLUMNS, Row, token_counts
from evaluator.records.variant import Variant
from evaluator.suites.base import Suite

_to_json = msgspec.json.Encoder().encode
_CALLS_A_SITTING = 2**40


def identify(variant: Variant, suite: str, case: Case, position: int, repeat: int) -> Row:
    """The columns that say which sample a row is about. The id depends on nothing but the four names."""
    model = variant.name
    sample_id = hashlib.sha256(f"{model}\0{suite}\0{case.id}\0{repeat}".encode()).hexdigest()[:24]
    return {
        "model": model,
        "suite": suite,
        "prompt_name": variant.prompt,
        "sample_id": sample_id,
        "case_id": case.id,
        "position": position,
        "repeat": repeat,
    }


def sample_row(identity: Row, case: Case, messages: list[Message], outcome: Outcome | Failure) -> Row:
    is_chat = not isinstance(case.input, str)
    row = identity | {
        "input": _to_json(case.input) if is_chat else case.input,
        "input_is_chat": is_chat,
        "prompt": _to_json(messages),
        "expected_output": case.expected_output,
        "tags": case.tags,
        "cached": False,
    }
    if case.metadata:
        row["metadata"] = _to_json(case.metadata)
    if (rare := _rare_fields(case)) != _NO_RARE_FIELDS:
        given = ((name, value) for name, value in zip(_RARE_FIELDS, rare, strict=True) if value is not None)
        row |= {name: value if name in _CASE_AS_LISTS else _to_json(value) for name, value in given}
    if isinstance(outcome, Failure):
        return row | {"status": "error", "error": outcome.message, "fault": outcome.fault.value}
    row["actual_output"] = outcome.text
    for name in _OUTCOME_AS_STORED:
        row[name] = getattr(outcome, name)
    if any(rare := _outcome_as_json(outcome)):
        row |= {name: _to_json(value) for name, value in zip(_OUTCOME_AS_JSON, rare, strict=True) if value}
    if outcome.state == {}:  # unlike none, it says that the tools keep a state
        row["state"] = "{}"
    return row


_CASE_AS_LISTS = ("accepted_outputs", "retrieval_context", "tools_called", "expected_tools")
_AS_STORED = ("input", "actual_output", "expected_output", *_CASE_AS_LISTS, "tags")
_OUTCOME_AS_STORED = ("status", "reasoning", "finish_reason", "served_model")
_OUTCOME_AS_JSON = ("tool_calls", "logprobs", "transcript", "state", "likelihoods")
_CASE_AS_JSON = ("expected_calls", "tools", "tool_results", "follow_ups", "images", "documents")
_RARE_FIELDS = (*_CASE_AS_LISTS, "steps", *_CASE_AS_JSON)
_NO_RARE_FIELDS = (None,) * len(_RARE_FIELDS)
_rare_fields, _outcome_as_json = attrgetter(*_RARE_FIELDS), attrgetter(*_OUTCOME_AS_JSON)
ANSWER_COLUMNS = (
    *("case_id", *_AS_STORED, *_CASE_AS_JSON, "steps", "metadata", "input_is_chat"),
    *(*_OUTCOME_AS_STORED, *_OUTCOME_AS_JSON),
)


def stored_case(row: Row) -> Case:
    """The case with its answer, from those columns of its row."""
    case = Case(id=row["case_id"], **{name: row[name] for name in _AS_STORED})
    case.steps, case.metadata = json.loads(row["steps"] or "null"), json.loads(row["metadata"] or "{}")
    if row["input_is_chat"]:
        case.input = json.loads(row["input"])
    outcome = {name: row[name] for name in _OUTCOME_AS_STORED}
    outcome |= {name: json.loads(row[name]) for name in _OUTCOME_AS_JSON if row[name]}
    case.outcome = msgspec.convert(outcome | {"text": row["actual_output"] or ""}, Outcome)
    case.outcome.steps = case.steps if case.outcome.transcript else None
    case.tool_calls = case.outcome.tool_calls or ([] if case.tools_called == [] else None)
    for name in _CASE_AS_JSON:
        setattr(case, name, json.loads(row[name] or "null"))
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
        "details": _to_json(score.details) if score.details else None,
        "weight": score.weight,
        "parts": score.parts,
        "codes": score.codes,
        "fault": score.fault,
        "length": score.length,
    }


def score_row_of_a_case(identity: Row, scorer: Scorer, score: Score, suite: Suite, case: Case) -> Row:
    """With what its suite adds."""
    row = score_row(identity, scorer.metric.name, scorer.config, score)
    row["vote"] = score.answer and suite.vote(case, score.answer)
    row["weight"] *= suite.case_weight(case)
    try:
        row["length"] = suite.length_of(case)
    except ValueError:  # a rescore checks no rows
        return row
    return row


def reply_row(identity: Row, call: int, request: str, stored: StoredReply) -> Row:
    bill = {"url": stored.url, "cost_usd": stored.cost}
    return identity | {"call_id": call, "request": request, "reply": _to_json(stored.reply)} | bill


def stored_reply(row: Row) -> StoredReply:
    return StoredReply(msgspec.json.decode(row["reply"], type=Reply), row["cost_usd"], row["url"])


def call_id(sitting: int, permit: int) -> int:
    return sitting * _CALLS_A_SITTING + permit


def step_id(identity: Row, name: str) -> int:
    """For a row of `replies` that no call bought. It is below 0, where no call's id is."""
    return -1 - (int.from_bytes(hashlib.sha256(f"{identity['sample_id']}{name}".encode()).digest()[:8]) >> 1)


def call_row(identity: Row, role: str, sitting: int, permit: int, started_at: float, unconfirmed: Decimal) -> Row:
    """What is known of a call even if its worker is lost."""
    return {
        "model": identity["model"],
        "suite": identity["suite"],
        "prompt_name": identity.get("prompt_name"),
        "sample_id": identity["sample_id"],
        "call_id": call_id(sitting, permit),
        "sitting": sitting,
        "role": role,
        "started_at": int(started_at * 1e6),
        "unconfirmed_usd": unconfirmed,
    }


def add_outcome(call: Row, outcome: Reply | Failure, tariff: Tariff, cost: Decimal | None, at: float) -> None:
    """The rest of a call's row, live or in a batch."""
    call["cost_usd"], call["http_status"], call["caveats"] = cost, outcome.http_status, outcome.caveats or None
    if outcome.usage:
        call.update(zip(TOKEN_COLUMNS, token_counts(outcome.usage), strict=True))
    if isinstance(outcome, Failure):
        call["outcome"], call["error"] = outcome.fault.value, outcome.message
        return
    call["outcome"], call["served_model"] = outcome.status, outcome.served_model
    call["prompt_cache_saved_usd"] = tariff.saved_by_the_prompt_cache(outcome, at)
    if outcome.timings:
        call["prompt_s"], call["generation_s"] = outcome.timings.prompt_s, outcome.timings.generation_s
