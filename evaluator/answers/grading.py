"""Turns a reply and its expected answer into a score."""

import re
from collections.abc import Sequence
from decimal import Decimal

from evaluator.answers.choice_sets import names_several
from evaluator.answers.choices import USUAL_LAST_LETTER, last_letter, read_choice
from evaluator.answers.expected import read_expected
from evaluator.answers.extracted import compare
from evaluator.answers.formulas import read_formula
from evaluator.answers.numbers import read_number
from evaluator.answers.reading import NoAnswer
from evaluator.records.case import Case
from evaluator.records.reasoning import split_reasoning
from evaluator.records.score import Score

_LISTED_OPTION = re.compile(r"^[ \t]*\(?([A-Z])[.):] +(\S.*)$", re.MULTILINE)


def grade(kind: str, response: str, expected: str | int | float | Decimal) -> Score:
    """Grade a reply whose answer is a "number", an "integer", a "choice" or, in LaTeX, "math".

    The reply is read without its reasoning and without a look at `expected`. One that commits to no readable answer is
    `unparsed` and scores 0. Raises ValueError for an unknown kind or an unreadable `expected`, never for a reply.
    """
    return _graded(kind, response, [read_expected(kind, expected)])


def grade_case(kind: str, case: Case) -> Score:
    """Like `grade`, with what else the case tells: its other right answers, its options and its language."""
    language = case.metadata.get("language")
    language = language if isinstance(language, str) else None
    options = options_in(kind, case)
    return _graded(kind, case.actual_output or "", _golds(kind, case, options), options, language)


def golds_of(kind: str, case: Case) -> list[str]:
    """Each right answer in canonical form. Raises ValueError."""
    return _golds(kind, case, options_in(kind, case))


def _golds(kind: str, case: Case, options: list[str]) -> list[str]:
    last = last_letter(options) if options else USUAL_LAST_LETTER
    if not case.accepted_outputs:
        return [read_expected(kind, case.expected_output or "", last)]
    return [read_expected(kind, each, last) for each in case.right_answers]


def options_in(kind: str, case: Case) -> list[str]:
    options = case.metadata.get("options")
    if isinstance(options, list):
        return [str(option) for option in options]
    return _listed_in(case.input) if kind == "choice" and isinstance(case.input, str) else []


def _listed_in(question: str) -> list[str]:
    """The options that a question lists itself, one a line."""
    options: list[str] = []
    for letter, text in _LISTED_OPTION.findall(question):
        if letter == "A":
            options = [text]
        elif ord(letter) == ord("A") + len(options):
            options.append(text)
    return options if len(options) > 1 else []


def _graded(
    kind: str, response: str, golds: list[str], options: Sequence[str] = (), language: str | None = None
) -> Score:
    visible, _ = split_reasoning(response)
    if kind == "choice":
        answer = read_choice(visible, options)
        if isinstance(answer, str) and names_several(answer) and not any(map(names_several, golds)):
            answer = NoAnswer.HEDGED
    else:
        answer = read_formula(visible) if kind == "math" else read_number(visible, language)
    if not isinstance(answer, str):
        return Score(status="unparsed", score=0.0, passed=False, reason=(answer or NoAnswer.MISSING).value)
    return compare(kind, answer, golds)
