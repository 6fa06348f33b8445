"""What each sentence holds, and how it differs from the one before."""

from itertools import groupby, pairwise

from evaluator.instructions.arguments import Count, Phrase
from evaluator.instructions.english.resources import PUNKT
from evaluator.instructions.rules import Family
from evaluator.instructions.text import PEELED, Text, has_whole_word, nth, without_punctuation

RULES = Family()


@RULES.add("sentence:alliteration_increment", PUNKT)
def alliteration_increment(text: Text) -> bool:
    return all(earlier < later for earlier, later in pairwise(map(_alliterating_words, text.sentences())))


@RULES.add("sentence:keyword", PUNKT)
def keyword(text: Text, word: Phrase, N: Count) -> bool:
    return has_whole_word(nth(text.sentences(), N), word)


@RULES.add("sentence:increment", PUNKT)
def increment(text: Text, small_n: Count) -> bool:
    lengths = (len(without_punctuation(sentence).split()) for sentence in text.sentences())
    return all(later == earlier + small_n for earlier, later in pairwise(lengths))


def _alliterating_words(sentence: str) -> int:
    initials = [word[0] for chunk in sentence.lower().split() if (word := chunk.lstrip(PEELED))]
    runs = (len(list(run)) for _, run in groupby(initials))
    return sum(length for length in runs if length > 1)
