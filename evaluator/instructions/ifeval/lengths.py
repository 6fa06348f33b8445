"""Counts of sentences, words and paragraphs."""

import re

from evaluator.instructions.arguments import Count, Phrase, Position, Relation
from evaluator.instructions.english.resources import PUNKT
from evaluator.instructions.rules import Family
from evaluator.instructions.text import WORD_RUN, Text, at_least, nth

RULES = Family()
_WORD_END = re.compile("""[.,?!'"]""")


@RULES.add("length_constraints:number_sentences", PUNKT)
def number_sentences(text: Text, num_sentences: Count, relation: Relation) -> bool:
    return relation.holds(at_least(num_sentences, text.sentences()))


@RULES.add("length_constraints:number_words")
def number_words(text: Text, num_words: Count, relation: Relation) -> bool:
    return relation.holds(at_least(num_words, WORD_RUN.finditer(text)))


@RULES.add("length_constraints:number_paragraphs")
def number_paragraphs(text: Text, num_paragraphs: Count) -> bool:
    paragraphs = divided(text, "***")
    return paragraphs is not None and len(paragraphs) == num_paragraphs


@RULES.add("length_constraints:nth_paragraph_first_word")
def nth_paragraph_first_word(text: Text, num_paragraphs: Count, nth_paragraph: Position, first_word: Phrase) -> bool:
    """Blank pieces are not paragraphs, yet they count towards the position."""
    pieces = [piece.strip() for piece in text.split("\n\n")]
    paragraph = nth(pieces, nth_paragraph)
    if not paragraph or len(pieces) - pieces.count("") != num_paragraphs:
        return False
    opening = paragraph.split(maxsplit=1)[0].lstrip("'").lstrip('"')
    return _WORD_END.split(opening, maxsplit=1)[0].lower() == first_word.lower()


def divided(text: str, divider: str) -> list[str] | None:
    """The trimmed pieces, or None if two dividers have nothing between them."""
    pieces = [piece.strip() for piece in text.split(divider)]
    return [piece for piece in pieces if piece] if all(pieces[1:-1]) else None
