"""Reads the option, A to J, that a reply picks."""

import re
from functools import partial

from evaluator.answers.markers import (
    CHOICE_KEYWORDS,
    SHORTEST_REVISION,
    Marker,
    Style,
    last_marked,
    lower,
    second_thoughts,
)
from evaluator.answers.markup import plain
from evaluator.answers.quantities import STATEMENT_CHARS
from evaluator.answers.reading import NoAnswer, Reading, declines

_BARE = re.compile(r"[ *$(]{0,6}([A-Ja-j])[ *$).]{0,6}\s*+")
_LONE = re.compile(r"[\W_]*+(?:(?i:option|choice) +\(?)?([A-Ja-j])[\W_]*+")
_FILLER = (
    r"(?i:[\s:,\"'(\[>*-]|(?:option|choice|letter|answer|therefore|thus|then|clearly|indeed|still|probably|likely|most"
    r"|actually|definitely|either|both|the(?= (?:option|choice|letter)))s?\b)*+"
)
# Not the start of a word, nor of D-glucose, C-13, e.g., I'm, C=O or "B = 0".
_LETTER = r"(?P<letter>[A-Ja-j])(?![\w^+\\]|['.-]\w| ?=)"
_OPENING = re.compile(_FILLER + _LETTER)
_NEXT_WORD = re.compile(r" +([A-Za-z\d]+)")
_AFTER_A_LETTER = frozenset(
    {"because", "since", "as", "is", "and", "or", "which", "with", "given", "based", "due", "for", "but", "so", "here"}
)
_RIVAL = re.compile(
    r"[)\]]?(?:(?: (?![A-J] or )[^.\n]{1,40}?)??[ ,(]+(?:or|and/or)\b|[ ,]+and\b| ?[,/&])"
    r"(?: (?:maybe|perhaps|possibly)\b)?" + _FILLER + _LETTER + r"(?!\)? (?:is|are|was|would|does|has|fails|can)\b)"
)
_NAMED = re.compile(r"(?:\b(?i:option|choice) \(?|(?<![\w)])\((?=[A-J]\)))([A-J])\b")
_REJECTS = re.compile(
    r"(?i:\b(?:not|neither|nor|incorrect|wrong|false"
    r"|rule[sd]? out|eliminat\w+|fails?|cannot)\b|n't\b)"
)
_APPROVES = re.compile(
    r"(?<![\w-])(?P<letter>[A-J])\)?(?: \([^()\n]{1,60}\))? (?:is|must be|seems|would be) "
    r"(?:(?:therefore|thus|clearly|the|my|our|only|most) )*(?:correct|right|best|answer)\b"
)
_IS_THE_ANSWER = re.compile(r" is the (?:correct |right |best |final )?answer(?=[.!*]|\s*$)")
_PICKS = re.compile(
    r"(?i:\b(?:choose|pick|select|(?:go|going) with|i(?:'d| would) say|i think"
    r"|(?:correct|right) one is|^(?:correct|choice)(?=:)"
    r"|it(?:'s| is| must be| should be)|leaves|leaving"
    r"|(?:corresponds? to|matches|matching|which is)(?= option| choice| \())"
    r"|\b(?:so|therefore|thus|hence)\b(?=[ ,:(]+(?:option \(?)?[a-j]\)?\.?$))"
)
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])\s")
_LISTED = re.compile(r"^[-* ]*\(?([A-J])\**(?:[.):](?=\W|$)|\** - )", re.MULTILINE)
_JUSTIFIED = re.compile(r"[A-J],? (?:because|since)\b")
_BOLD = re.compile(r"\*\*(?:(?i:option) )?\(?([A-J])(?:[.):][^*\n]*)?\*\*")


def read_choice(reply: str) -> Reading:
    lowered = lower(reply)
    reading, start = last_marked(lowered, CHOICE_KEYWORDS, partial(_read_marked, reply))
    if reading is None:
        return _unmarked(reply.strip())
    return (len(reply) - start > SHORTEST_REVISION and _revision(reply, lowered, start)) or reading


def _revision(reply: str, lowered: str, start: int) -> Reading:
    """An unmarked pick that replaces the marked one: after a doubt, or in the form "C is the answer"."""
    if doubt := second_thoughts(lowered, start):
        return _last_verdict(reply[doubt.start :])
    late = _IS_THE_ANSWER.search(reply, max(start, len(reply) - STATEMENT_CHARS))
    return _last_verdict(reply[max(start, late.start() - 80) : late.end()]) if late else None


def lone_letter(text: str) -> str | None:
    lone = _LONE.fullmatch(text)
    return lone[1].upper() if lone else None


def _read_marked(reply: str, marker: Marker) -> Reading:
    style, _, start, end = marker
    if bare := _BARE.fullmatch(reply, start, end):
        return bare[1].upper()
    text = plain(reply[start : min(end, start + STATEMENT_CHARS)]).lstrip(" \t\r\n:")
    if not text:
        return None
    line = text.partition("\n")[0]
    if style is Style.HASHES:
        return lone_letter(line) if line == text.rstrip() or len(line.strip()) == 1 else None
    if _LISTED.match(text) and _lists_options(text):
        return None
    if opening := _opening_letter(line):
        return opening
    sentence = _SENTENCE_END.split(line, maxsplit=1)[0]
    if declines(sentence.lower()):
        return NoAnswer.DECLINED
    return None if style is Style.BOX else _only_named(sentence)


def _lists_options(text: str) -> bool:
    """Whether the text walks through the options from A, as opposed to giving one and then dismissing the rest."""
    lines = [line for line in text.splitlines() if line.strip()]
    return [found and found[1] for found in map(_LISTED.match, lines[:2])] == ["A", "B"]


def _opening_letter(text: str) -> Reading:
    opening = _OPENING.match(text)
    if not opening or not _is_option(opening):
        return None
    letter = opening["letter"].upper()
    rival = _RIVAL.match(text, opening.end())
    if rival and _is_option(rival) and rival["letter"].upper() != letter:
        return NoAnswer.HEDGED
    word = _NEXT_WORD.match(text, opening.end())
    return None if word and word[1] == "is" and _REJECTS.match(text, word.end() + 1) else letter


def _is_option(found: re.Match[str]) -> bool:
    """Tells a letter from the words of "A photon" and "I think"."""
    letter = found["letter"]
    word = _NEXT_WORD.match(found.string, found.end("letter"))
    if not word or word[1] in _AFTER_A_LETTER or (letter.isupper() and letter not in "AI"):
        return True
    return found.string.endswith(("ption ", "hoice "), 0, found.start("letter"))


def _only_named(sentence: str) -> Reading:
    named = set(_NAMED.findall(sentence))
    return named.pop() if len(named) == 1 and not _REJECTS.search(sentence) else None


def _unmarked(reply: str) -> Reading:
    tail = reply[-2 * STATEMENT_CHARS :]
    last_line = tail.rpartition("\n")[2]
    if letter := lone_letter(plain(last_line)) or _last_verdict(tail):
        return letter
    # One line in the form of an option is a pick, and several are a review of the options.
    listed = set(_LISTED.findall(reply))
    first_line = plain(reply[:STATEMENT_CHARS].partition("\n")[0])
    if letter := lone_letter(first_line):
        return letter
    if _JUSTIFIED.match(first_line):
        return first_line[0]
    for line in (plain(last_line), first_line):
        if len(listed) == 1 and _LISTED.match(line) and not _REJECTS.search(_LISTED.split(line)[2].partition(".")[0]):
            return _opening_letter(line)
    bold = set(_BOLD.findall(last_line))
    return bold.pop() if len(bold) == 1 and len(listed) < 2 and not _REJECTS.search(last_line) else None


def _last_verdict(passage: str) -> Reading:
    """The last sentence such as "C is correct" or "I would go with C"."""
    for sentence in reversed(_SENTENCE_END.split(plain(passage))):
        if sentence.endswith("?") or sentence.lstrip().startswith(("If ", "Suppose ")):
            continue
        for pick in reversed([*_PICKS.finditer(sentence)]):
            negated = _REJECTS.search(sentence, max(pick.start() - 10, 0), pick.start())
            if not negated and (letter := _opening_letter(sentence[pick.end() :])):
                return letter
        if approved := [*_APPROVES.finditer(sentence)]:
            before = sentence[: approved[0].start()].lower().removesuffix("(").removesuffix("option ")
            if before.endswith(" nor "):
                continue
            return NoAnswer.HEDGED if len(approved) > 1 or before.endswith(" or ") else approved[0]["letter"]
    return None
