"""The sentences of NLTK 3.9.2's Punkt. Its model decides each break; only the search for candidates is ours."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from evaluator.instructions.english.models import punkt

_MARKS = ".?!"
_CLOSERS = "\"')]}"
_FOLLOWED = r"""(?=([)";}\]*:@'({\[?!]|\s+(\S+)))"""
_MARK = re.compile(rf"[.?!]{_FOLLOWED}")
# For Punkt, only ASCII whitespace starts a word.
_WORD_TO_ITS_LAST_MARK = re.compile(rf"(?<![^ \t-\r])[^ \t-\r]*[.?!]{_FOLLOWED}")
_CLOSING = re.compile(r"""(["')\]}]++)(?:\s+|(?=--)|$)""")


def split_sentences(text: str, holds_a_break: Callable[[str], bool]) -> Iterator[str]:
    start = 0
    for word in _WORD_TO_ITS_LAST_MARK.finditer(text):
        for mark in _with_leading_mark(text, word) if word[0][0] in _MARKS else (word,):
            if holds_a_break(mark[0] + mark[1]):
                end = mark.end()
                following = mark.start(2) if mark[2] else end
                if text[following] in _CLOSERS and (closing := _CLOSING.match(text, following)):
                    end, following = closing.end(1), closing.end()
                yield text[start:end]
                start = following
    if last := text[start:].rstrip():
        yield last


def _with_leading_mark(text: str, word: re.Match[str]) -> tuple[re.Match[str], ...]:
    """Punkt also weighs a mark that opens a word, unless that is the text's second character."""
    leading = len(word[0]) > 1 and word.start() != 1 and _MARK.match(text, word.start())
    return (leading, word) if leading else (word,)


def holds_a_break(context: str) -> bool:
    """Punkt's `text_contains_sentbreak`, without annotating the tokens that cannot end a sentence."""
    model = punkt()
    words = [word for line in context.split("\n") for word in model._lang_vars.word_tokenize(line)]
    for word, following in dict.fromkeys(pairwise(words)):
        if word[-1] in _MARKS:
            pair = list(model._annotate_first_pass(map(model._Token, (word, following))))
            model._second_pass_annotation(*pair)
            if pair[0].sentbreak:
                return True
    return False
