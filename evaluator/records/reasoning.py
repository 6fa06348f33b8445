"""Separates a model's thinking from its answer when both arrive in one text."""

import re

_TAG = re.compile(r"<(/?)think(?:ing)?>", re.IGNORECASE)


def split_reasoning(text: str) -> tuple[str, str | None]:
    """Return the visible answer and the reasoning, if any.

    A closing tag with no opening one ends thinking that the chat template began. An opening tag that is never closed
    is thinking that was cut off. Text without tags comes back untouched.
    """
    visible: list[str] = []
    thoughts: list[str] = []
    thinking = False
    start = 0
    for tag in _TAG.finditer(text):
        closes = bool(tag[1])
        (thoughts if thinking or closes else visible).append(text[start : tag.start()])
        thinking, start = not closes, tag.end()
    if not start:
        return text, None
    (thoughts if thinking else visible).append(text[start:])
    return "".join(visible).strip(), "\n".join(filter(None, map(str.strip, thoughts))) or None
