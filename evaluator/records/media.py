"""Pictures, documents and other large values, as cases and prompts name them. Their bytes are stored apart, by hash."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

from evaluator.records.message import Message

Part: TypeAlias = dict[str, Any]
Field: TypeAlias = Literal["images", "documents"]

FIELDS: tuple[Field, ...] = ("images", "documents")
ATTACHMENT = "attachment"
MEDIA_TYPES = {
    "png": "image/png",
    "jpg": "image/jpeg",
    "gif": "image/gif",
    "webp": "image/webp",
    "pdf": "application/pdf",
}
NAME = re.compile(r"[0-9a-f]{64}\.[a-z]{1,8}")
MARK = re.compile(r"<(image|document)(?:[ _]?([0-9]{1,4}))?>")

_FIELD_OF_PART: dict[str, Field] = {"image_url": "images", "input_image": "images", "image": "images"}
_FIELD_OF_PART |= {"file": "documents", "input_file": "documents", "document": "documents"}


class Attachment(dict[str, Any]):
    """A content part with a `name` and `bytes`. A picture has a `width` and `height`, and a document has `pages`.

    Until a run has taken it in, it knows where its content is. Anywhere else it is a plain dict.
    """

    source: bytes | Path | None = None

    @classmethod
    def of(cls, content: bytes, ending: str, **facts: int) -> "Attachment":
        made = cls(type=ATTACHMENT, name=f"{hashlib.sha256(content).hexdigest()}.{ending}", bytes=len(content), **facts)
        made.source = content
        return made


def is_attachment(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == ATTACHMENT and bool(NAME.fullmatch(str(value.get("name"))))


def field_of(part: Part) -> Field | None:
    """Of an attachment, or of a part that was written out in an API's form."""
    if is_attachment(part):
        return "documents" if "pages" in part else "images"
    return _FIELD_OF_PART.get(part.get("type", ""))


def media_in(messages: list[Message]) -> Iterator[Part]:
    for message in messages:
        if type(content := message.get("content")) is list:
            yield from (part for part in content if isinstance(part, dict) and field_of(part))


def has_parts(messages: list[Message]) -> bool:
    for message in messages:  # noqa: SIM110  every call passes here, and `any` takes three times as long
        if type(message.get("content")) is list:
            return True
    return False


def names_in(messages: list[Message]) -> list[str]:
    return [part["name"] for part in media_in(messages) if is_attachment(part)] if has_parts(messages) else []


def media_type_of(name: str) -> str:
    return MEDIA_TYPES[name.rpartition(".")[2]]


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def with_media_as(messages: list[Message], replace: Callable[[Part], Part]) -> list[Message]:
    def replaced(content: list[Any]) -> list[Any]:
        return [replace(part) if isinstance(part, dict) and field_of(part) else part for part in content]

    return [
        each | {"content": replaced(each["content"])} if type(each.get("content")) is list else each
        for each in messages
    ]


def inlined(messages: list[Message], uris: Mapping[str, str]) -> list[Message]:
    """In OpenAI's form. `uris` has a data URI for each attachment's name."""

    def inline(part: Part) -> Part:
        if not is_attachment(part):
            return part
        if field_of(part) == "images":
            return {"type": "image_url", "image_url": {"url": uris[part["name"]]}}
        return {"type": "file", "file": {"filename": f"{part['name'][:12]}.pdf", "file_data": uris[part["name"]]}}

    return with_media_as(messages, inline)


def without_media(messages: list[Message]) -> list[Message]:
    """For a reader of text, such as a judge. A word stands where each picture or document was."""
    return with_media_as(messages, lambda part: {"type": "text", "text": f"[{str(field_of(part))[:-1]} not shown]"})


def mark(field: Field, number: int) -> str:
    return f"<{field[:-1]} {number}>"


def placed(turns: list[Message], media: Mapping[Field, list[Part | None]]) -> list[Message]:
    """Each goes where a user's turn first marks it, or else after the last question.

    `<image 2>` marks the second picture, and a bare `<image>` the next. A mark that is used again stays as a label.
    """
    asking = [n for n, turn in enumerate(turns) if turn["role"] == "user"] or [len(turns) - 1]
    parts = {n: _parts_of(turns[n]["content"]) for n in asking}
    marks = [each for n in asking for part in parts[n] for each in MARK.finditer(part.get("text") or "")]
    times = Counter((f"{each[1]}s", int(each[2])) for each in marks if each[2])
    waiting: dict[tuple[str, int], Part] = {
        (field, n): part for field, listed in media.items() for n, part in enumerate(listed, 1) if part
    }

    def split(text: str) -> Iterator[Part]:
        start = 0
        for found in MARK.finditer(text):
            field = f"{found[1]}s"
            unmarked = (key for key in waiting if key[0] == field and key not in times)
            if (key := (field, int(found[2])) if found[2] else next(unmarked, None)) in waiting:
                yield {"type": "text", "text": text[start : found.end() if times[key] > 1 else found.start()]}
                yield waiting.pop(key)
                start = found.end()
        yield {"type": "text", "text": text[start:]}

    for n in asking:
        pieces = (piece for part in parts[n] for piece in (split(part["text"]) if _is_text(part) else [part]))
        parts[n] = [piece for piece in pieces if not _is_text(piece) or piece["text"].strip()]  # APIs refuse a blank
    parts[asking[-1]] += waiting.values()
    return [
        turn | {"content": parts[n]} if any(map(is_attachment, parts.get(n, ()))) else turn
        for n, turn in enumerate(turns)
    ]


def _is_text(part: Part) -> bool:
    return bool(part["type"] == "text")


def _parts_of(content: str | list[Part]) -> list[Part]:
    """Hugging Face's chats mark a picture's place with a part that has only a type."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [{"type": "text", "text": "<image>"} if is_a_slot(part) else part for part in content]


def is_a_slot(part: Part) -> bool:
    return part.get("type") == "image" and part.keys() <= {"type", "index"}
