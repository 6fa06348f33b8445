"""How many tokens a model makes of a picture or a document. It follows the pixels, never the file's size."""

import binascii
import io
import math
import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec

from evaluator.records.media import Part, has_parts, is_attachment, media_in, without_media
from evaluator.records.message import Message

_PAGE = (1275, 1650)
"""A sheet at 150 dots an inch."""
USUAL_BYTES_A_TOKEN = 4


class Extent(NamedTuple):
    """Of a picture, or of each page of a document."""

    width: int
    height: int
    pages: int = 1
    text_bytes: int = 0


def _tiles(base: int, each: int, width: float, height: float) -> int:
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    return base + each * math.ceil(width * scale / 512) * math.ceil(height * scale / 512)


def _patches(side: int, most: int, factor: float, width: int, height: int, longest: float = math.inf) -> int:
    scale = min(1, longest / max(width, height))
    return math.ceil(factor * min(most, math.ceil(width * scale / side) * math.ceil(height * scale / side)))


_later_claude = partial(_patches, 28, 4784, 1, longest=2576)
_RULES: dict[str, Callable[[int, int], int]] = {
    r"gpt-4o-mini": partial(_tiles, 2833, 5667),
    r"gpt-4\.1-nano": partial(_patches, 32, 6144, 2.46),
    r"gpt-(4\.1-mini|5-mini|5-nano)|o4-mini": partial(_patches, 32, 6144, 1.62),
    r"gpt-4": partial(_tiles, 85, 170),
    r"gpt-5(\.1|-|$)": partial(_tiles, 70, 140),
    r"gpt-5\.[23]": partial(_patches, 32, 6144, 1.2),
    r"gpt-5\.4": partial(_patches, 32, 2500, 1.2),
    r"gpt-5\.5": partial(_patches, 32, 10_000, 1.2),
    r"gpt-[5-9]": partial(_patches, 32, 30_000, 1.2),
    r"claude-(3|\w+-4([-.][0-6](?!\d)|-\d{8}|$))": partial(_patches, 28, 1568, 1, longest=1568),
    r"claude": _later_claude,
    r"gemini": lambda width, height: 1120,
}


def _unknown(width: int, height: int) -> int:
    return max(_later_claude(width, height), _tiles(85, 170, width, height))


@lru_cache(4096)
def _rule_for(model: str) -> Callable[[int, int], int]:
    return next((rule for name, rule in _RULES.items() if re.search(name, model.lower())), _unknown)


def tokens_of(extent: Extent, model: str) -> int:
    """A page is billed as a picture and its text."""
    return extent.pages * _rule_for(model)(extent.width, extent.height) + extent.text_bytes // USUAL_BYTES_A_TOKEN


def as_text_bytes(extents: list[Extent], model: str) -> int:
    """The size of an ordinary text that costs as much, which is what limits and budgets go by."""
    return USUAL_BYTES_A_TOKEN * sum(tokens_of(each, model) for each in extents)


def measured(messages: list[Message]) -> tuple[int, list[Extent]]:
    """The bytes of a prompt's text, and the extent of each picture and document."""
    if extents := list(map(_extent_of, media_in(messages))) if has_parts(messages) else []:
        messages = without_media(messages)
    return len(msgspec.msgpack.encode(messages)), extents


def prompt_bytes(messages: list[Message], model: str) -> int:
    size, extents = measured(messages)
    return size + as_text_bytes(extents, model) if extents else size


def _extent_of(part: Part) -> Extent:
    if is_attachment(part):
        if "pages" in part:
            return Extent(*_PAGE, part["pages"], part.get("text_bytes", 0))
        return Extent(part.get("width") or 1, part.get("height") or 1)
    match part:
        case {"image_url": {"url": str(url)}} if url.startswith("data:") and (size := _pixels_in(url)):
            return Extent(*size)
    return Extent(*_PAGE, text_bytes=len(msgspec.msgpack.encode(part)))


def _pixels_in(uri: str) -> tuple[int, int] | None:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(binascii.a2b_base64(uri.partition(",")[2]))) as picture:
            return picture.size
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
