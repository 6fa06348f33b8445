"""Runs one judge metric on one case."""

from collections.abc import Callable

from msgspec.structs import replace

from evaluator.engine.worker.calls import Calls
from evaluator.metrics import verdicts
from evaluator.metrics.base import JudgeMetric
from evaluator.records.call import Failure, Fault, NoReplyError, Reply, own_copy
from evaluator.records.case import Case
from evaluator.records.media import without_media
from evaluator.records.message import Message
from evaluator.records.score import Score
from evaluator.store.reply_cache import canonical

_Verdicts = dict[bytes, Reply]


async def judge_case(metric: JudgeMetric, case: Case, calls_for: Callable[[bool], Calls]) -> tuple[Score, Calls]:
    """`calls_for` is told whether earlier replies may be used.

    A verdict that could not be read would come out of the cache unreadable every time. So when one made of earlier
    replies cannot be read, the judge is asked afresh, and its new replies take their place.
    """
    if not isinstance(case.input, str):  # a judge quotes the input as text, where a picture would be its base64
        case = replace(case, input=without_media(case.input))
    kept: _Verdicts = {}
    score = await _judge(metric, case, calls := calls_for(True), kept)
    if _is_unreadable(score) and calls.old:
        score = await _judge(metric, case, calls := calls_for(False), kept)
    return score, calls


async def _judge(metric: JudgeMetric, case: Case, calls: Calls, kept: _Verdicts) -> Score:
    """`kept` gathers the replies that could be read, which are not bought again for the sake of one that could not."""
    earlier = dict(kept)

    async def ask(messages: list[Message], index: int = 0, /) -> Reply:
        if earlier and (reply := earlier.get(canonical([messages, index]))):
            return own_copy(reply)
        if (reply := await calls.chat(messages, repeat=index)).had_its_prompt_cut:
            raise NoReplyError(Failure(Fault.REJECTED, "its server cut the prompt; give it a larger context"))
        if metric.is_a_verdict(reply, str(messages[-1].get("content"))):
            kept[canonical([messages, index])] = reply
        return own_copy(reply)

    async with calls:
        score = await verdicts.judge(metric, case, ask)
    if score.status != "error" or (_is_unreadable(score) and not kept):
        calls.result_is_stored()
    return score


def _is_unreadable(score: Score) -> bool:
    return score.status == "error" and score.fault is None
