"""What a suite's cases hold beside text, noted as they are read."""

from collections.abc import Iterable

from evaluator.errors import InputError
from evaluator.records.case import Case
from evaluator.records.media import field_of, is_attachment, media_in
from evaluator.records.media_tokens import Extent, as_text_bytes
from evaluator.records.message import Message
from evaluator.store.media import MediaStore


class MediaNotes:
    """A case's `index` is its place in the source."""

    def __init__(self, store: MediaStore) -> None:
        self.fields: set[str] = set()
        """Those that some prompt has."""
        self.reads_other_files = False
        self._store = store
        self._names: dict[int, list[str]] = {}
        self._extents: dict[int, list[Extent]] = {}
        self._bytes: dict[int, int] = {}

    def take(self, index: int, place: str, case: Case, prompt: list[Message], extents: list[Extent]) -> None:
        if not (extents or case.metadata or case.images or case.documents):
            return
        held = [value for value in case.metadata.values() if type(value) is not str and is_attachment(value)]
        own = [part for listed in case.media.values() for part in listed if part]
        if not (extents or held or own):
            return
        shown = list(media_in(prompt))
        self._store.take(parts := [*filter(is_attachment, shown), *held])
        names = [part["name"] for part in parts]
        if not {part["name"] for part in own} <= set(names):
            raise InputError(f"{place}: has images or documents that its suite's prompt has no place for; remove them")
        if not all(name in self._store for name in names):
            raise InputError(f"{place}: names an attachment of another run; give the file itself under `images`")
        self._names[index], self._extents[index] = names, extents
        self._bytes[index] = sum(part["bytes"] if is_attachment(part) else len(str(part)) for part in shown)
        self.fields.update(str(field_of(part)) for part in shown)
        self.reads_other_files |= any(map(self._store.is_in_a_file_of_its_own, names))

    def as_text_bytes(self, index: int, model: str) -> int:
        return as_text_bytes(extents, model) if (extents := self._extents.get(index)) else 0

    def bytes_of(self, index: int) -> int:
        return self._bytes.get(index, 0)

    def most_text_bytes(self) -> int:
        return max((as_text_bytes(each, "") for each in self._extents.values()), default=0)

    def names_of(self, indices: Iterable[int]) -> list[str]:
        return [name for index in indices for name in self._names.get(index, ())] if self._names else []
