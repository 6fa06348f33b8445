"""Sets the text under judgement apart from a judge's instructions."""

import re
from collections.abc import Collection

# Beside our own tags: the special tokens with which a text could end its turn on a llama-server.
_SPECIAL = r"[|\uff5c]|/?s>|(?:start|end)_of_turn"


def fenced(tag: str, text: str, tags: Collection[str]) -> str:
    """`text` can neither open nor close any of `tags`."""
    breaks_out = rf"<(?=\s{{0,8}}/?\s{{0,8}}(?:{'|'.join(tags)})|{_SPECIAL})"
    return f"<{tag}>\n{re.sub(breaks_out, '&lt;', text, flags=re.IGNORECASE)}\n</{tag}>"
