from collections.abc import Callable, Iterator
from itertools import chain
from typing import TypeVar

from evaluator.instructions.english.sentences import holds_a_break, split_sentences
from evaluator.instructions.english.tokens import split_tokens

_Result = TypeVar("_Result")


class Parser:
    """Splits one response and its loose variants. They overlap, so it remembers the pieces; it ends with them."""

    def __init__(self) -> None:
        self._holds_a_break = _Memo(holds_a_break).__getitem__
        self._tokens_of = _Memo(split_tokens).__getitem__

    def sentences(self, text: str) -> Iterator[str]:
        """As `nltk.sent_tokenize`, but only as far as the caller reads."""
        return split_sentences(text, self._holds_a_break)

    def tokens(self, text: str) -> Iterator[str]:
        """As `nltk.word_tokenize`, likewise."""
        return chain.from_iterable(map(self._tokens_of, self.sentences(text)))


class _Memo(dict[str, _Result]):
    def __init__(self, work: Callable[[str], _Result]) -> None:
        self._work = work

    def __missing__(self, piece: str) -> _Result:
        result = self[piece] = self._work(piece)
        return result
