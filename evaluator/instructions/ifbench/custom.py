"""Rules that each belong to one prompt."""

import re
import string
from itertools import dropwhile, islice, pairwise

from evaluator.instructions.english.resources import PUNKT
from evaluator.instructions.rules import Family
from evaluator.instructions.text import DIGIT_RUN, WORD_RUN, Text, ascii_fold, bare_words, is_blank, peel

RULES = Family()

_QUESTION_LABEL = re.compile(r"Question \d+[.):;|]?")
_OPTION = re.compile(r"[A-Ea-e][.)|]\s*\w")
_CAPITALS = WORD_RUN.findall("""
    Reykjavik Helsinki Oslo Tallinn Stockholm Riga Moscow Copenhagen Vilnius Minsk Dublin Berlin Amsterdam Warsaw
    London Brussels Prague Luxembourg Paris Vienna Bratislava Budapest Vaduz Chisinau Bern Ljubljana Zagreb
""")
_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)")
_LAST_DAY = (99, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)  # month 00 takes any day


@RULES.add("custom:multiples")
def multiples(text: Text) -> bool:
    return DIGIT_RUN.findall(text) == ["14", "21", "28", "35", "42", "49"]


@RULES.add("custom:mcq_count_length")
def mcq_count_length(text: Text) -> bool:
    if not text.startswith("Question"):
        return False
    questions = [piece.strip() for piece in _QUESTION_LABEL.split(text) if not is_blank(piece)]
    if len(questions) != 4:
        return False
    stems = []
    for question in questions:
        lines = [line.strip() for line in question.split("\n")]
        options = [place for place, line in enumerate(lines) if _OPTION.match(line)]
        if len(options) != 5:
            return False
        stems.append(" ".join(lines[: options[0]]).strip())
    return all(len(earlier) < len(later) for earlier, later in pairwise(stems))


@RULES.add("custom:reverse_newline")
def reverse_newline(text: Text) -> bool:
    if "Zimbabwe" not in text:
        return False
    lines = list(dropwhile(lambda line: "Zimbabwe" not in line, filter(None, map(peel, text.split("\n")))))
    return len(lines) >= 52 and all(earlier >= later for earlier, later in pairwise(map(ascii_fold, lines)))


@RULES.add("custom:word_reverse")
def word_reverse(text: Text) -> bool:
    return "bald eagle" in " ".join(reversed(bare_words(text)))


@RULES.add("custom:character_reverse")
def character_reverse(text: Text) -> bool:
    return "elgae dlab" in text.lower()


@RULES.add("custom:sentence_alphabet", PUNKT)
def sentence_alphabet(text: Text) -> bool:
    initials = [sentence.lstrip()[:1].lower() for sentence in islice(text.sentences(), 27)]
    return initials == list(string.ascii_lowercase)


@RULES.add("custom:european_capitals_sort")
def european_capitals_sort(text: Text) -> bool:
    return list(filter(None, map(str.strip, ascii_fold(text).split(",")))) == _CAPITALS


@RULES.add("custom:date_format_list")
def date_format_list(text: Text) -> bool:
    return all(_is_napoleonic_date(piece.strip()) for piece in text.split(","))


def _is_napoleonic_date(piece: str) -> bool:
    if not (date := _DATE.fullmatch(piece)):
        return False
    year, month, day = map(int, date.groups())
    return 1769 <= year <= 1821 and month <= 12 and day <= _LAST_DAY[month]
