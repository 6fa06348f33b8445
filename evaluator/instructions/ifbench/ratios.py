"""Proportions of stop words, of kinds of sentence, and of text shared with another."""

from collections import Counter
from itertools import islice

from evaluator.instructions.arguments import Number, Phrase
from evaluator.instructions.english import models
from evaluator.instructions.english.resources import PUNKT, STOP_WORDS
from evaluator.instructions.rules import Family
from evaluator.instructions.text import WORD_RUN, Text

RULES = Family()


@RULES.add("ratio:stop_words", STOP_WORDS)
def stop_words(text: Text, percentage: Number) -> bool:
    words = WORD_RUN.findall(text)
    stops = sum(map(models.stop_words().__contains__, map(str.lower, words)))
    return bool(words) and stops / len(words) * 100 <= percentage


@RULES.add("ratio:sentence_type", PUNKT)
def sentence_type(text: Text) -> bool:
    endings = _endings(text)
    return endings["."] == 2 * endings["?"]


@RULES.add("ratio:sentence_balance", PUNKT)
def sentence_balance(text: Text) -> bool:
    endings = _endings(text)
    return endings["."] == endings["?"] == endings["!"]


@RULES.add("ratio:sentence_words", PUNKT)
def sentence_words(text: Text) -> bool:
    lengths = [len(sentence.strip()) for sentence in islice(text.sentences(), 4)]
    return len(lengths) == 3 and len(set(lengths)) == 1


@RULES.add("ratio:overlap")
def overlap(text: Text, reference_text: Phrase, percentage: Number) -> bool:
    own = _character_trigrams(text)
    shared = own & _character_trigrams(reference_text)
    return bool(own) and percentage - 2 <= len(shared) / len(own) * 100 <= percentage + 2


def _endings(text: Text) -> Counter[str]:
    return Counter(sentence[-1:] for sentence in text.sentences())


def _character_trigrams(text: str) -> set[tuple[str, str, str]]:
    return set(zip(text, text[1:], text[2:], strict=False))
