"""The tokens of NLTK 3.9.2's Treebank-style tokenizer, which itself takes quadratic time on spaces after a full stop.

The order of the steps matters, as later ones look at the spaces that earlier ones put in.
"""

import re

_BACKTICKS = re.compile(r"(`+)")
_OPENING_QUOTE = re.compile(r"""(?<=[ (\[{<])(?:"|'')""")
_QUOTE_BEFORE_A_LETTER = re.compile(r"'(?![mtsdn])(?=\w\b)", re.IGNORECASE)
_COMMA_OR_COLON = re.compile(r"([:,])(\D)")
_ELLIPSIS = re.compile(r"(\.\.+)")
_QUOTE_BEFORE_A_SPACE = re.compile(r"'(?<=[^']') ")
_SHORT_CLITIC = re.compile(r"'(?<=[^' ]')(?=[sSmMdD]? )")
_LONG_CLITIC = re.compile(r"(?<=[^' ])(?=(?:'ll|'LL|'re|'RE|'ve|'VE|n't|N'T) )")
_RUN_TOGETHER = re.compile(
    r"(?=[cdglmw])\b(?:(can)(not)\b|(d)('ye)\b|(gim|lem)(me)\b|(gon)(na)\b|(got)(ta)\b|(more)('n)\b|(wan)(na)(?= ))",
    re.IGNORECASE,
)
_ARCHAIC = [re.compile(rf" ('t)({verb})\b", re.IGNORECASE) for verb in ("is", "was")]


def split_tokens(sentence: str) -> list[str]:
    text = _open_quotes(sentence)
    text = _detach_final_stop(text)
    text = _detach_punctuation(text)
    text = _set_apart(text, "»”’").replace("''", " '' ").replace('"', " '' ")  # noqa: RUF001
    return _split_contractions(f" {' '.join(text.split())} ").split()


def _open_quotes(text: str) -> str:
    text = _set_apart(text, "«“‘„")  # noqa: RUF001
    if "`" in text:
        text = " ".join(_BACKTICKS.split(text)).replace("``", " `` ")
    if text.startswith('"'):
        text = f" `` {text[1:]}"
    if '"' in text or "''" in text:
        text = _OPENING_QUOTE.sub(" `` ", text)
    return _QUOTE_BEFORE_A_LETTER.sub("' ", text)


def _detach_final_stop(text: str) -> str:
    trimmed = text.rstrip()
    body = trimmed.rstrip("])}>\"'»”’ ")  # noqa: RUF001
    if len(body) > 1 and body[-1] == "." and body[-2] != ".":
        return f"{body[:-1]} . {trimmed[len(body) :]} "
    return text


def _detach_punctuation(text: str) -> str:
    text = _COMMA_OR_COLON.sub(lambda found: f" {found[1]} {found[2]}", text)
    if text.endswith((":", ",")):
        text = f"{text[:-1]} {text[-1]} "
    text = _set_apart(" ".join(_ELLIPSIS.split(text)), ";@#$%&?!")
    text = _QUOTE_BEFORE_A_SPACE.sub(" ' ", text)
    return _set_apart(text, "*[](){}<>").replace("--", " -- ")


def _split_contractions(text: str) -> str:
    if "'" not in text:
        return _RUN_TOGETHER.sub(_spaced_groups, text)
    text = _LONG_CLITIC.sub(" ", _SHORT_CLITIC.sub(" '", text))
    for pattern in (_RUN_TOGETHER, *_ARCHAIC):
        text = pattern.sub(_spaced_groups, text)
    return text


def _set_apart(text: str, marks: str) -> str:
    for mark in marks:
        if mark in text:
            text = text.replace(mark, f" {mark} ")
    return text


def _spaced_groups(found: re.Match[str]) -> str:
    return f" {' '.join(filter(None, found.groups()))} "
