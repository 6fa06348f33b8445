"""The quick splitters and the detector against the libraries that they stand in for."""

import random

import langdetect
import nltk
import pytest

from evaluator.instructions.english.detection import detect_language
from evaluator.instructions.english.parser import Parser

PIECES = [
    *".....???!!!,,::;'''\"\"\"()[]{}<>*`-@#$%&«»“”‘’„…_/",  # noqa: RUF001
    *"         \n\n\t\r\x0b\x1c\xa0\u2003",
    *["--", "...", ". . .", "''", "``", "3", "3.14", "1,000", "a", "I", "J.", "e.g.", "Mr.", "U.S.", "no.", "St."],
    *["The", "the", "Smith", "However", "é", "İ", "n't", "N'T", "'s", "'S", "'ll", "'re", "'d", "'m", "'tis", "'twas"],
    *["cannot", "d'ye", "gimme", "Gonna", "gotta", "lemme", "more'n", "wanna", ". ", ". ", "? "],
]
PHRASES = [
    *["the river ", "THE RIVER ", "McDONALD", "der Fluss ", "la rivière ", "река ", "नदी ", "川の水", "강물 ", "رودی "],
    *[
        "so\u0302ng Vie\u0301t ",
        "sông Việt ",
        "ș",
        "http://a.example/b ",
        "a@b.example ",
        "12 ",
        "—",
        "\n",
        "😀",
        "\ud800",
    ],
]


@pytest.fixture(autouse=True)
def _libraries(language_data, shared, monkeypatch):
    monkeypatch.setattr(nltk.data, "path", [str(shared / "nltk_data")])
    monkeypatch.setattr(langdetect.DetectorFactory, "seed", 0)


@pytest.fixture(scope="module")
def responses(read_shared):
    names = ("ifeval", "ifbench")
    return [row["response"] for name in names for row in read_shared(f"datasets/unlabelled/{name}.jsonl")]


def jumbles(pieces, count, longest, seed=0):
    draws = random.Random(seed)
    return ["".join(draws.choices(pieces, k=draws.randint(1, longest))) for _ in range(count)]


def split_differently(texts):
    return [
        text
        for text in texts
        if list(Parser().sentences(text)) != nltk.sent_tokenize(text)
        or list(Parser().tokens(text)) != nltk.word_tokenize(text)
    ]


def by_langdetect(text):
    try:
        return langdetect.detect(text)
    except langdetect.LangDetectException:
        return None


def detected_differently(texts):
    return [text for text in texts if detect_language(text) != by_langdetect(text)]


def test_real_responses_split_as_nltk_splits_them(responses):
    assert not split_differently(responses[::3])


def test_jumbled_punctuation_splits_as_nltk_splits_it():
    assert not split_differently(jumbles(PIECES, 10_000, 14))


def test_real_responses_are_in_the_language_that_langdetect_finds(responses):
    assert not detected_differently([*responses[::10], *map(str.upper, responses[5::30])])


def test_jumbled_scripts_are_in_the_language_that_langdetect_finds():
    assert not detected_differently([*jumbles(PHRASES, 200, 8), "1 " * 5000 + "late words"])
