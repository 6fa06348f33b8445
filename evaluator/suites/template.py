"""Prompt templates. Only `{name}` and `{{name}}` are special, so LaTeX and JSON need no escaping."""

import re
from collections.abc import Mapping

# The argument of a LaTeX command, as in \boxed{answer}, is plain text.
_BRACED = re.compile(r"\{\{(?P<literal>\w+)\}\}|(?P<command>\\[A-Za-z]+)?\{(?P<name>[^\W\d]\w*)\}")


def placeholders(template: str) -> list[str]:
    return [found["name"] for found in _BRACED.finditer(template) if found["name"] and not found["command"]]


def fill(template: str, values: Mapping[str, str]) -> str:
    def replace(found: re.Match[str]) -> str:
        if found["literal"]:
            return f"{{{found['literal']}}}"
        return found[0] if found["command"] else values[found["name"]]

    return _BRACED.sub(replace, template)
