"""What we add to a request unasked, and how it is given up once a server refuses it.

No wording need be known. A rejected request is tried without each extra, and one whose absence helps stays out.
"""

import re
from collections.abc import Iterable
from enum import StrEnum
from itertools import combinations

from msgspec.structs import replace

from evaluator.records.call import Failure, Fault, Request

_TOGETHER = {"top_logprobs": "logprobs"}
_ABOUT_THE_BODY = (200, 400, 404, 422, 500, 501)


class Habit(StrEnum):
    """A wire format's own choices. Any other extra is a parameter, and goes by its name."""

    STREAM = "stream"
    STREAM_OPTIONS = "stream_options"
    CAP_NAME = "the usual name of the output cap"
    CACHE_MARK = "cache_control"
    SUMMARY = "summary"
    ENCRYPTED_REASONING = "encrypted_content"


def without(request: Request, extras: frozenset[str]) -> Request:
    """The request as it is to be sent."""
    params = {name: value for name, value in request.params.items() if _TOGETHER.get(name, name) not in extras}
    return replace(request, params=params, left_out=extras)


class Extras:
    """What one worker has learnt of one model."""

    def __init__(self, asked_for: list[str] | None, optional: Iterable[str] = ()) -> None:
        """Both are as in Connection."""
        self._optional = sorted(optional)
        self.refused: frozenset[str] = frozenset()
        self._asked_for = asked_for
        self._accepted: set[str] = set()

    def among(self, request: Request) -> list[str]:
        """Its parameters that are ours, the likeliest to be refused first."""
        if self._asked_for is None:
            return self._optional and [name for name in self._optional if name in request.params]
        added = {_TOGETHER.get(name, name) for name in request.params if name not in self._asked_for}
        return sorted(added.difference(self._asked_for))

    def to_leave_out(self, extras: list[str], request: Request) -> frozenset[str]:
        """What has helped another request outranks this one's own next guess."""
        if not self.refused:
            return request.left_out
        known = self.refused.intersection(extras)
        return known if known and known not in request.tried else request.left_out | known

    def answered(self, extras: list[str], left_out: frozenset[str]) -> None:
        if left_out or not self._accepted.issuperset(extras):
            self._accepted.update(set(extras) - left_out)
            self.refused = (self.refused | left_out) - self._accepted

    def next_trial(
        self, extras: list[str], request: Request, left_out: frozenset[str], failure: Failure
    ) -> frozenset[str] | None:
        """What to leave out of the next attempt, if the failure may be an extra's doing."""
        if failure.http_status not in _ABOUT_THE_BODY or failure.maybe_billed or failure.usage:
            return None
        suspects = [extra for extra in extras if extra not in self._accepted]
        blamed = {extra for extra in suspects if _blames(failure, extra)}
        known = self.refused.intersection(extras)
        trials = [known, left_out | known | blamed]
        if open_to_doubt := [extra for extra in suspects if _may_be_the_cause(failure, extra, request.model)]:
            kept_out = known | (left_out & {Habit.CAP_NAME})
            groups = [*combinations(open_to_doubt, 1), *combinations(open_to_doubt, 2), tuple(open_to_doubt)]
            trials += [kept_out.union(group) for group in groups]
        return next((trial for trial in trials if trial and trial not in (left_out, *request.tried)), None)


def _may_be_the_cause(failure: Failure, extra: str, model: str) -> bool:
    # A server that ignored the cap's other name would run without a cap, so that is never tried blindly.
    if failure.recognised or extra == Habit.CAP_NAME:
        return False
    if failure.http_status == 404:  # a router finds no upstream that takes the parameters
        return extra not in list(Habit) and not _names(failure, model)
    return failure.fault is Fault.REJECTED and (extra not in list(Habit) or failure.http_status in (400, 422))


def _blames(failure: Failure, extra: str) -> bool:
    if extra == Habit.CAP_NAME:
        return _names(failure, "max_completion_tokens") or failure.unsupported == "max_tokens"
    return any(_names(failure, name) for name in (extra, *(each for each in _TOGETHER if _TOGETHER[each] == extra)))


def _names(failure: Failure, word: str) -> bool:
    return bool(
        re.search(rf"(?<!\w){re.escape(word)}(?!\w)", f"{failure.unsupported} {failure.message}", re.IGNORECASE)
    )
