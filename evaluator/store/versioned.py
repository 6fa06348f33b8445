"""Reads a stored JSON file, and refuses one that a later release wrote."""

from typing import TypeVar

import msgspec

from evaluator.errors import InputError
from evaluator.store.folder import Folder

StoredT = TypeVar("StoredT")


class _Header(msgspec.Struct):
    format: int


def read_versioned(folder: Folder, name: str, kind: type[StoredT], newest: int) -> StoredT | None:
    if (content := folder.read(name)) is None:
        return None
    try:
        if (version := msgspec.json.decode(content, type=_Header).format) > newest:
            raise InputError(f"{folder.label}: is in format {version}, from a later release; upgrade fleet-evaluator")
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{folder.label}/{name}: is not one of ours ({error}); name another folder") from error
