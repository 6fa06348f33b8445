"""Reads the number that a reply gives as its answer."""

import re
from functools import partial

from evaluator.answers.conclusion import SENTENCE_END, concluding_number, number_in_sentence
from evaluator.answers.markers import NUMBER_KEYWORDS, Marker, Style, last_marked, lower, second_thoughts
from evaluator.answers.markup import plain
from evaluator.answers.number_words import with_digits
from evaluator.answers.quantities import STATEMENT_CHARS, leading_quantity, lone_quantity
from evaluator.answers.reading import NoAnswer, Reading, declines

_BARE_INTEGER = re.compile(r"[ *$]{0,6}(0|-?[1-9][0-9]{0,30})[*.$]{0,4}\s*+")
_OPENING_SPACE = re.compile(r"(?:[\s:]|[*_]+(?=[\s:])|\\\[|\$\$|```\w*)*+")
_DIGIT = re.compile(r"[0-9]")
_NUMBERED_HEADING = re.compile(r"[ *]*\d\d?[.):]\** +[*a-z]")
_NUMBERED_LIST = re.compile(r"[ *]*1[.)]\** +\S[^\n]*\n(?s:.*)^\W*2[.)]", re.MULTILINE)
_COMPARISON = re.compile(r"\W*[\d,.]+ (?:(?:more|less|fewer|greater|larger|smaller) than|digits? long|mod(?:ulo)?)\b")
_CLAIMED_BY_SENTENCE = re.compile(r"\W*(?:that|s?he|they|there|it)\b|.*\b(?:which|that) is\b")
_CORRECTION = re.compile(
    r"(?:should (?:be|have been)|it(?:'s| is)|make that|i meant?|is (?:actually|really)|total is|^:) (?=\W{0,4}\d)"
)
_SHORT_REPLY_CHARS = 60
_BOLD_ENDING = re.compile(r"(?:^|\n|[.!?] )(?:(?:so|therefore|thus|hence)\b[^*\n=]*)?\*\*([^*\n]+)\*\*\.?$")


def read_number(reply: str) -> Reading:
    lowered = lower(reply)
    reading, start = last_marked(lowered, NUMBER_KEYWORDS, partial(_read_marked, lowered))
    if reading is None:
        return concluding_number(lowered) or _spelled_out(lowered)
    return (len(lowered) - start > 10 and _revision(lowered, start)) or reading


def _read_marked(lowered: str, marker: Marker) -> Reading:
    style, _, start, end = marker
    if bare := _BARE_INTEGER.fullmatch(lowered, start, end):
        return bare[1]
    if style is Style.BOX:
        return _read_box(lowered[start:end])
    if space := _OPENING_SPACE.match(lowered, start, end):
        start = space.end()
    passage = lowered[start : min(end, start + STATEMENT_CHARS)]
    if not passage:
        return None
    if style is Style.HASHES:
        return _read_after_hashes(passage)
    if _NUMBERED_LIST.match(passage):
        return concluding_number(lowered[start:end])
    ending = SENTENCE_END.search(passage)
    sentence = passage[: ending.start()] if ending else passage
    if style is Style.CLAIM:
        return _read_claim(sentence)
    stated = _read_value(plain(sentence))
    if style is Style.FINAL_LABEL:
        return stated or number_in_sentence(sentence) or concluding_number(lowered[start:end])
    if stated and "=" not in sentence:
        return stated
    # What follows the label is working or prose, so the answer comes at its end.
    has_more = _DIGIT.search(passage, len(sentence)) or not stated
    return (has_more and concluding_number(lowered[start:end])) or stated


def _read_box(content: str) -> Reading:
    text = " ".join(plain(content).split())
    return _read_value("-" + text[2:] if text.startswith("- ") else text) or number_in_sentence(text)


def _read_after_hashes(passage: str) -> Reading:
    line, _, rest = passage.partition("\n")
    if rest.strip() and _NUMBERED_HEADING.match(line):
        return None
    return _read_value(plain(line))


def _read_claim(sentence: str) -> Reading:
    text = plain(sentence)
    if _COMPARISON.match(text):
        return None
    if stated := _read_value(text):
        return stated
    # "The answer is divisible by 3" gives no answer, but these do.
    if "**" in sentence or _CLAIMED_BY_SENTENCE.match(text):
        return number_in_sentence(sentence)
    return None


def _read_value(text: str) -> Reading:
    if stated := leading_quantity(text):
        return stated
    if declines(text):
        return NoAnswer.DECLINED
    return None if _DIGIT.search(text) else leading_quantity(with_digits(text))


def _revision(lowered: str, start: int) -> Reading:
    """An unmarked statement that replaces the marked one: a correction, or a last sentence in bold."""
    doubt = second_thoughts(lowered, start)
    if doubt is not None and (correction := _CORRECTION.search(lowered[doubt:])):
        return _read_claim(SENTENCE_END.split(lowered[doubt + correction.end() :], maxsplit=1)[0])
    tail = lowered[max(start, len(lowered) - STATEMENT_CHARS) :].rstrip()
    if "**" not in tail:
        return None
    if doubt is not None and "**" in lowered[doubt:]:
        return concluding_number(lowered[doubt:])
    bold = _BOLD_ENDING.search(tail, 1)
    return lone_quantity(plain(bold[1])) if bold and _DIGIT.search(tail, 0, bold.start()) else None


def _spelled_out(lowered: str) -> Reading:
    """A reply with no marker counts in words only when it is nothing but the number."""
    text = lowered.strip()
    return lone_quantity(with_digits(plain(text))) if 0 < len(text) <= _SHORT_REPLY_CHARS else None
