"""Prompt templates. Only `{name}` and `{{name}}` are special, so LaTeX and JSON need no escaping."""

import re
from collections.abc import Mapping

# The arguments of a LaTeX command, as in \boxed{answer} or \frac{a}{b}, are plain text.
_WORDS = r"\w+(?: \w+)*"
_BRACED = re.compile(r"\{\{(?P<literal>W)\}\}|\\[A-Za-z]+(?:\{W\})+|\{(?!\d)(?P<name>W)\}".replace("W", _WORDS))


def placeholders(template: str) -> list[str]:
    return [found["name"] for found in _BRACED.finditer(template) if found["name"]]


def fill(template: str, values: Mapping[str, str]) -> str:
    def replace(found: re.Match[str]) -> str:
        if found["literal"]:
            return f"{{{found['literal']}}}"
        return values[found["name"]] if found["name"] else found[0]

    return _BRACED.sub(replace, template)
