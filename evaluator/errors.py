"""The errors that a caller can meet. Each message is one line: the cause, then the remedy.

EvaluatorError
├── InputError   the job, its data or its servers are wrong, and nothing was bought (exit code 2)
└── RunError     the run could not go on; its folder resumes (exit code 3)
"""

import difflib
from collections.abc import Iterable


class EvaluatorError(Exception):
    exit_code = 70


class InputError(EvaluatorError):
    exit_code = 2


class RunError(EvaluatorError):
    exit_code = 3


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for a name that is not known: the nearest one, or else all of them."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(word.lower(), names, n=1):
        return f"did you mean '{nearest[0]}'?"
    return f"use one of: {', '.join(names)}"
