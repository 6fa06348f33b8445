"""The most that each unfinished sitting can have spent. It is stored before the calls that it covers are sent."""

from decimal import Decimal

import msgspec

from evaluator.store.folder import Folder, numbered


class _Entry(msgspec.Struct):
    ceiling_usd: Decimal


def _name(sitting: int) -> str:
    return f"ledger/{sitting:06}.json"


def write_ceiling(folder: Folder, sitting: int, ceiling: Decimal) -> None:
    folder.put(_name(sitting), msgspec.json.encode(_Entry(ceiling)))


def clear_ceiling(folder: Folder, sitting: int) -> None:
    """Every call of the sitting has its row in `calls`, so the table alone is the bill."""
    folder.delete(_name(sitting))


def read_ceilings(folder: Folder) -> dict[int, Decimal]:
    contents = {sitting: folder.read(name) for sitting, name in numbered(folder, "ledger", ".json").items()}
    return {n: msgspec.json.decode(content, type=_Entry).ceiling_usd for n, content in contents.items() if content}
