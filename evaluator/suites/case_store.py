"""Holds a suite's checked cases in a temporary file, so that memory does not grow with the data."""

import hashlib
import mmap
import os
from array import array
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import msgspec
import numpy as np
from numpy.typing import NDArray

from evaluator.errors import InputError
from evaluator.files import scratch_file
from evaluator.records.case import Case
from evaluator.records.media_tokens import measured
from evaluator.solvers.base import Solver
from evaluator.solvers.offered import own_tools_size
from evaluator.store.manifest import Outline
from evaluator.store.media import MediaStore
from evaluator.suites.base import Suite
from evaluator.suites.media_notes import MediaNotes
from evaluator.suites.row_check import RowCheck
from evaluator.suites.shot_picker import ShotPicker
from evaluator.suites.tool_notes import ToolNotes
from evaluator.unicode import BrokenTextError, packed_input
from evaluator.version import __version__

_WORTH_SPARING_BYTES = 2**24
_MOST_COLUMNS_NOTED = 200
_MOST_MAPPED_BYTES = 2**25
"""For all suites together, since mapped pages count as the process's memory. Beyond it, each case takes a read."""
_mapped_bytes: dict[int, int] = {}


class CaseStore:
    """The cases that a run asks, by position: their place in the seeded order, whatever `max_cases` is."""

    outline: Outline
    most_calls = 1
    """That the suite's solver makes for any one case. It is known once they are read."""

    def __init__(
        self,
        suite: Suite,
        path: Path | None,
        seed: int,
        answered: bool,
        stored: Mapping[str, Outline],
        shots: ShotPicker | None = None,
        check: RowCheck | None = None,
        media: MediaStore | None = None,
        solver: Solver | None = None,
    ) -> None:
        """With `answered`, each case must bring its `actual_output`.

        A large file that is just as `stored` knows it is left unread, since a finished run needs only its outline.
        """
        self._suite, self._path, self._seed, self._answered = suite, path, seed, answered
        self._shots, self._check, self._solver = shots, check or RowCheck(), solver or suite.solver()
        self.tool_notes = ToolNotes()
        self._media = MediaNotes(media or MediaStore())
        self._file = scratch_file()
        self._mapped: mmap.mmap | None = None
        self._offsets = array("q", [0])
        self._prompt_bytes = array("i")
        self._order = array("q")
        # A huge file takes minutes to hash, so one that cannot be known is read first: it may be refused at once.
        stamp = self._stamp()
        may_be_known = stamp and any(key.startswith(f"{stamp[0]}-") for key in stored)
        self.fingerprint = self._fingerprint() if may_be_known else None
        if self.fingerprint and (outline := stored.get(self.fingerprint)):
            self.outline = outline
            return
        self.read()
        if stamp and not (self.fingerprint or self._media.reads_other_files) and stamp == self._stamp():
            self.fingerprint = self._fingerprint()

    def _stamp(self) -> tuple[int, int] | None:
        """The size and age of a file that is worth a fingerprint. A plugin's suite may depend on anything else."""
        if self._path and not self._shots and type(self._suite).__module__.startswith("evaluator."):
            with suppress(OSError):  # reading it tells why
                if (status := self._path.stat()).st_size >= _WORTH_SPARING_BYTES:
                    return status.st_size, status.st_mtime_ns
        return None

    def _fingerprint(self) -> str | None:
        """Of all that the cases depend on."""
        assert self._path
        with suppress(OSError), self._path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
            settings = self._suite.model_dump_json(exclude={"metrics"})
            digest.update(f"{settings} {self._check.tags} {self._seed} {self._answered} {__version__}".encode())
            return f"{file.tell()}-{digest.hexdigest()}"
        return None

    def read(self) -> None:
        """Call it before asking for a case."""
        if self._order:
            return
        suite, source, check = self._suite, self._path or self._suite.label, self._check
        lacking = ["expected_output", "retrieval_context", "expected_tools"]
        try:
            data_hash, ranks = self._fill(lacking)
            check.conclude()
            if not ranks:
                raise InputError(f"{source}: holds no cases; check the file")
            wanted = _part(suite, ranks)
        except BrokenTextError as error:
            self.close()
            raise InputError(f"{source}: case {len(self._offsets)} {error}") from error
        except BaseException:
            self.close()
            raise
        if self._offsets[-1] + sum(_mapped_bytes.values()) <= _MOST_MAPPED_BYTES:
            self._mapped = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
            _mapped_bytes[id(self)] = len(self._mapped)
            self._file.close()  # the map has a descriptor of its own
        order = np.argsort(ranks, kind="stable") if suite.shuffle else np.arange(len(ranks))
        self._order.frombytes(order[wanted[order]][: suite.max_cases][: suite.samples].astype("int64").tobytes())
        longest, columns = max(self._prompt_bytes), list(self.case(0).metadata)[:_MOST_COLUMNS_NOTED]
        self.outline = Outline(
            data_hash, len(self._order), longest, lacking, columns, check.rows, check.bad_rows, check.first_fault
        )
        self.outline.longest_prompt += self._media.most_text_bytes()
        self.outline.media = sorted(self._media.fields)
        self.outline.system_columns = check.system_columns
        self.outline.ids_hash = hashlib.sha256(ranks).hexdigest()[:16]

    def _fill(self, lacking: list[str]) -> tuple[str, "array[int]"]:
        """Strikes from `lacking` the fields that it meets."""
        suite, path, seed = self._suite, self._path, self._seed
        digest, solver = hashlib.sha256(), self._solver
        ranks = array("Q")
        taken: set[int] = set()
        copies: dict[str, int] = {}
        for place, case in suite.placed_cases(path, self._answered, self._check.not_a_case):
            if not self._check.admits(place, case):
                continue
            packed_input(case)
            self.tool_notes.take(case)
            named = case.id is not None
            stem = case.id = case.id or hashlib.sha256(msgspec.json.encode(case)).hexdigest()[:16]
            while (rank := rank_of(seed, case.id)) in taken:
                if named:
                    raise InputError(f"{place} repeats the id {case.id!r}; make ids unique")
                copies[stem] = copies.get(stem, 1) + 1
                case.id = f"{stem}-{copies[stem]}"
            taken.add(rank)
            for field in lacking[:]:
                if getattr(case, field) is not None or (case.accepted_outputs and field == "expected_output"):
                    lacking.remove(field)
            ranks.append(rank)
            if self._shots:
                case.shots = self._shots.for_case(case)
            packed = msgspec.msgpack.encode(case)
            digest.update(_with_short_header(packed))
            self._offsets.append(self._offsets[-1] + self._file.write(packed))
            if (text_bytes := suite.prompt_size(case)) is None:
                text_bytes, extents = measured(prompt := suite.messages(case))
                self._media.take(len(self._prompt_bytes), place, case, prompt, extents)
            self._prompt_bytes.append(text_bytes + own_tools_size(case))
            if (calls := solver.calls_for(case)) > self.most_calls:
                self.most_calls = calls
        self._file.flush()
        return f"sha256:{digest.hexdigest()}", ranks

    def __len__(self) -> int:
        return self.outline.cases

    def __iter__(self) -> Iterator[Case]:
        self.read()
        yield from map(self.case, range(len(self)))

    def packed(self, position: int) -> bytes:
        index = self._order[position]
        start, end = self._offsets[index], self._offsets[index + 1]
        return self._mapped[start:end] if self._mapped else os.pread(self._file.fileno(), end - start, start)

    def case(self, position: int) -> Case:
        return msgspec.msgpack.decode(self.packed(position), type=Case)

    def prompt_bytes(self, position: int, model: str = "") -> int:
        """A picture counts as a text that `model` makes as many tokens of."""
        index = self._order[position]
        return self._prompt_bytes[index] + (self._media.as_text_bytes(index, model) if self._media.fields else 0)

    def bytes_to_send(self, position: int) -> int:
        index = self._order[position]
        return self._prompt_bytes[index] + (self._media.bytes_of(index) if self._media.fields else 0)

    def attachments(self) -> list[str]:
        """The names of those that the cases need, once they are read."""
        return self._media.names_of(self._order)

    def close(self) -> None:
        if self._mapped is not None:
            self._mapped.close()
            _mapped_bytes.pop(id(self), None)
        self._file.close()


class Unread:
    """Stands in for a case store whose cases are all in a run's tables."""

    fingerprint = None
    most_calls = 1
    tool_notes = ToolNotes()

    def __init__(self, size: int) -> None:
        self.outline = Outline("", size, 0, [])

    def __len__(self) -> int:
        return self.outline.cases

    def read(self) -> None:
        """There is nothing to read."""

    def packed(self, position: int) -> NoReturn:
        raise LookupError("this case was never read")

    case = packed

    def prompt_bytes(self, position: int, model: str = "") -> int:
        return 0

    bytes_to_send = prompt_bytes

    def attachments(self) -> list[str]:
        return []

    def close(self) -> None:
        """It holds nothing."""


def _with_short_header(packed: bytes) -> bytes:
    """Stored hashes have the short header, but msgspec gives the long one to any struct that declares 16 fields."""
    is_long = packed.startswith(b"\xde\x00") and packed[2] <= 15
    return bytes([0x80 | packed[2]]) + packed[3:] if is_long else packed


def _part(suite: Suite, ranks: "array[int]") -> NDArray[np.bool_]:
    if suite.part is None:
        return np.ones(len(ranks), bool)
    held = held_out_mask(ranks, suite.held_out)
    return held if suite.part == "held_out" else ~held


def held_out_mask(ranks: "array[int]", held_out: float) -> NDArray[np.bool_]:
    """The held-out cases are the last of the seeded order, so the split too is the same whatever the file's order."""
    count = int(held_out) if held_out >= 1 else max(1, round(held_out * len(ranks)))
    if count >= len(ranks):
        raise InputError(f"held_out takes {count:,} of {len(ranks):,} cases and leaves none to train on; lower it")
    held = np.zeros(len(ranks), bool)
    held[np.argsort(ranks)[-count:]] = True
    return held


def rank_of(seed: int, case_id: str) -> int:
    """Sorting by a hash shuffles the same way under every Python, and whatever order the file is in."""
    return int.from_bytes(hashlib.blake2b(f"{seed}:{case_id}".encode(), digest_size=8).digest())
