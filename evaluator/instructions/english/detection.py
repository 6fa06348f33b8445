"""The language that langdetect 1.0.9 finds with seed 0: its profiles and its random draws, on arrays."""

import random
import re
import threading
from dataclasses import dataclass
from functools import cache

import numpy as np
from langdetect.detector import Detector
from langdetect.detector_factory import PROFILES_DIRECTORY, DetectorFactory
from langdetect.utils.ngram import NGram
from numpy.typing import NDArray

_LONGEST_READ = 10_000
_TRIALS = 7
_DRAWS_BETWEEN_CHECKS = 5
_LATIN = re.compile("[A-z]+")
_SPACES = re.compile("  +")
_LOADING = threading.Lock()


@dataclass(frozen=True)
class _Profiles:
    languages: list[str]
    grams: NDArray[np.int64]
    """Sorted. Each packs one to three code points."""
    frequencies: NDArray[np.float64]
    """A row for each gram and a column for each language."""


def detect_language(text: str) -> str | None:
    """None for text with no usable letters."""
    with _LOADING:  # or each thread would build its own 40 MB
        known = _profiles()
    grams = _known_grams(_letters(text), known)
    if not grams:
        return None
    draws = random.Random(0)
    votes = np.zeros(len(known.languages))
    for remaining in reversed(range(_TRIALS)):
        votes += _trial(grams, known, draws)
        second, first = np.sort(votes)[-2:]
        if first - second > remaining:
            break
    return known.languages[votes.argmax()] if votes.max() / _TRIALS > Detector.PROB_THRESHOLD else "unknown"


@cache
def _profiles() -> _Profiles:
    factory = DetectorFactory()
    factory.load_profile(PROFILES_DIRECTORY)
    by_gram = {
        sum(ord(char) << 21 * place for place, char in enumerate(reversed(gram))): frequencies
        for gram, frequencies in factory.word_lang_prob_map.items()
        if 1 <= len(gram) <= 3 and " " not in (gram, gram[1:-1])  # no gram spans two words
    }
    grams = sorted(by_gram)
    return _Profiles(factory.langlist, np.array(grams, np.int64), np.array([by_gram[gram] for gram in grams]))


def _letters(text: str) -> str:
    """Words of normalised letters, with one space between them."""
    text = Detector.URL_RE.sub(" ", text)
    if "@" in text:
        text = Detector.MAIL_RE.sub(" ", text)
    text = NGram.normalize_vi(text)[:_LONGEST_READ]
    codes = _code_points(text)
    if 2 * np.count_nonzero((codes >= ord("A")) & (codes <= ord("z"))) < np.count_nonzero(codes >= 0x300):
        text = _LATIN.sub("", text)
    return _SPACES.sub(" ", text.translate({ord(char): NGram.normalize(char) for char in set(text)})).lstrip(" ")


def _known_grams(letters: str, known: _Profiles) -> list[int]:
    """Rows of the profiles, in the text's order. No gram ends on the second of two capitals."""
    points = _code_points(f"  {letters}")
    capitals = np.strings.isupper(points.view("<U1"))
    codes = points.astype(np.int64)
    ones = codes[2:]
    twos = codes[1:-1] << 21 | ones
    threes = codes[:-2] << 42 | twos
    grams = np.column_stack([ones, twos, threes])[~(capitals[2:] & capitals[1:-1])].ravel()
    rows = np.searchsorted(known.grams, grams).clip(max=len(known.grams) - 1)
    found: list[int] = rows[known.grams[rows] == grams].tolist()
    return found


def _trial(grams: list[int], known: _Profiles, draws: random.Random) -> NDArray[np.float64]:
    smoothing = (Detector.ALPHA_DEFAULT + draws.gauss(0.0, 1.0) * Detector.ALPHA_WIDTH) / Detector.BASE_FREQ
    chances: NDArray[np.float64] = known.frequencies[draws.choice(grams)] + smoothing
    for _ in range(Detector.ITERATION_LIMIT // _DRAWS_BETWEEN_CHECKS):
        chances /= chances.sum()
        if chances.max() > Detector.CONV_THRESHOLD:
            return chances
        drawn = [draws.choice(grams) for _ in range(_DRAWS_BETWEEN_CHECKS)]
        chances *= (known.frequencies.take(drawn, axis=0) + smoothing).prod(axis=0)
    chances /= chances.sum()
    return chances


def _code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
