"""What became of every sample, without its text. It holds the samples and scores that the report counts."""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evaluator.records.matches import match_name
from evaluator.records.message import OUT_OF_TURNS, TOO_LONG, TRIAL_LIMITS
from evaluator.records.score import NOT_ASKED
from evaluator.records.tables import empty_table
from evaluator.report.stored import StoredRun
from evaluator.store.counting import counted
from evaluator.store.manifest import Cell

SEPARATOR = "\x1f"
"""Joins the members of a list, so that equal lists are one value."""
TOKEN_LIMIT = "token limit"
"""With `OUT_OF_TURNS`, `TOO_LONG` and `TRIAL_LIMITS`, the causes of a truncated sample."""
THREADS = min(os.cpu_count() or 1, 4)
"""For reading parts, which pyarrow does without the GIL."""

_BATCH_SAMPLES = 50_000
_LEAST_A_CELL = 100
"""Holding a part takes as much memory as so many rows, however few it has."""
_SAMPLE_COLUMNS = ["position", "repeat", "case_id", "status", "tags", "error", "finish_reason"]
_SCORE_COLUMNS = [
    "position",
    "repeat",
    "metric",
    "config",
    "status",
    "score",
    "passed",
    "parts",
    "codes",
    "reason",
    "rival",
    "fault",
    "length",
]
# Ids and measurements differ between errors of one cause. A status code is too short to match.
_VARYING = r"[\w.-]*\d[\w.-]{3,}|[\w.-]{3,}\d[\w.-]*"
_LONGEST_CAUSE = 120


class NamedCell(NamedTuple):
    model: str
    """As it is shown, which across runs may differ from the cell's."""
    run: StoredRun
    cell: Cell


class StoredRows(NamedTuple):
    """Where some samples or scores lie: the cell of each, and its number in the table of that cell's run."""

    cells: NDArray[np.intp]
    numbers: NDArray[np.intp]

    def by_part(self, cells: Sequence[NamedCell], table: str) -> Iterator[tuple[StoredRun, NDArray[np.intp]]]:
        """The places of those that one part holds."""
        for run, members in by_run(cells, range(len(cells))):
            own = np.flatnonzero((self.cells >= members[0]) & (self.cells <= members[-1]))
            yield from ((run, own[places]) for places in run.tables[table].by_part(self.numbers[own]))


@dataclass
class SampleIndex:
    """A sample is known by its row number in `samples`."""

    cells: list[NamedCell]
    samples: pa.Table
    """By cell, position and repeat. `number` is its row in the run. `age` counts its cell's later samples."""
    verdicts: pa.Table
    """By `row`, the sample's. There is one for each current score, and for each match that the sample owns."""

    @classmethod
    def of(cls, cells: Sequence[NamedCell]) -> Self:
        _release_memory()
        with ThreadPoolExecutor(THREADS) as pool:
            batches = list(pool.map(lambda numbers: _index_batch(cells, numbers), _batches(cells)))
        first_rows = itertools.accumulate((len(samples) for samples, _ in batches), initial=0)
        verdicts = [
            rows.set_column(0, "row", pc.add(rows["row"], pa.scalar(first_row, pa.int32())))
            for (_, rows), first_row in zip(batches, first_rows, strict=False)
        ]
        samples = pa.concat_tables(samples for samples, _ in batches)
        return cls(list(cells), samples.combine_chunks(), pa.concat_tables(verdicts).combine_chunks())

    @cached_property
    def case_numbers(self) -> NDArray[np.int64]:
        """Equal where the ids are, which is how cases are matched across models and runs."""
        return np.asarray(self.samples["case_id"].combine_chunks().dictionary_encode().indices, np.int64)

    def stored_rows(self, table: str, rows: NDArray[np.intp]) -> StoredRows:
        """`rows` are places in `samples`, or for scores in `verdicts`."""
        source = self.samples if table == "samples" else self.verdicts
        owners = rows if table == "samples" else np.asarray(self.verdicts["row"])[rows]
        return StoredRows(np.asarray(self.samples["cell"])[owners], np.asarray(source["number"])[rows])

    def rows_of(self, model: str, suite: str, case_ids: Collection[str]) -> NDArray[np.intp]:
        """Every attempt of one model at these cases."""
        numbers = [n for n, each in enumerate(self.cells) if (each.model, each.cell.suite) == (model, suite)]
        rows = np.flatnonzero(np.isin(self.samples["cell"], numbers))
        return rows.compress(pc.is_in(self.samples["case_id"].take(rows), pa.array(case_ids, pa.string())))

    def having(self, outcomes: Collection[str]) -> NDArray[np.bool_]:
        """The samples with any of these as their status, or as a metric's verdict. Unparsed is also wrong."""
        wanted = pa.array([*outcomes, *(["unparsed"] if "wrong" in outcomes else [])], pa.string())
        found = np.array(pc.is_in(self.samples["status"], wanted), bool)
        found[np.asarray(self.verdicts["row"].filter(pc.is_in(self.verdicts["outcome"], wanted)))] = True
        return found

    def latest(self, outcomes: Collection[str], count: int) -> NDArray[np.intp]:
        """Newest first. Rows have no times, so the cells take turns."""
        rows = np.flatnonzero(self.having(outcomes))
        cells = np.asarray(self.samples["cell"])[rows]
        order = np.lexsort((np.asarray(self.samples["age"])[rows], cells))
        turns = np.arange(len(rows)) - np.searchsorted(cells, cells)
        return rows[order][np.argsort(turns, kind="stable")[:count]]


def cells_of(run: StoredRun) -> list[NamedCell]:
    return [NamedCell(cell.model, run, cell) for cell in run.manifest.cells]


def _causes(messages: pa.ChunkedArray) -> pa.ChunkedArray:
    """Equal for messages that differ only in ids and measurements."""
    return pc.utf8_slice_codeunits(pc.replace_substring_regex(messages, _VARYING, "#"), 0, _LONGEST_CAUSE)


def _batches(cells: Sequence[NamedCell]) -> Iterator[range]:
    """Small cells are taken together, as each step costs the same for a few rows as for thousands."""
    start = samples = 0
    for number, (_, _, cell) in enumerate(cells):
        if samples >= _BATCH_SAMPLES:
            yield range(start, number)
            start, samples = number, 0
        samples += max(cell.planned, _LEAST_A_CELL)
    yield range(start, len(cells))


def _index_batch(cells: Sequence[NamedCell], numbers: range) -> tuple[pa.Table, pa.Table]:
    samples = _index_samples(cells, numbers)
    _release_memory()
    verdicts = _index_scores(cells, numbers, samples)
    _release_memory()
    return samples, verdicts


def _release_memory() -> None:
    """What one step has freed seldom fits the next."""
    pa.default_memory_pool().release_unused()


def _index_samples(cells: Sequence[NamedCell], numbers: range) -> pa.Table:
    limits = np.array([(cells[n].cell.cases, cells[n].cell.planned) for n in numbers], np.int64).reshape(-1, 2)
    samples = pa.concat_tables(
        _describe_samples(counted(rows, *limits[np.asarray(rows["cell"]) - numbers.start].T))
        for rows in _read(cells, numbers, "samples", _SAMPLE_COLUMNS)
    )
    owners, ages = np.asarray(samples["cell"]), np.empty(len(samples), np.int32)
    newest_first = np.lexsort((-np.asarray(samples["stored"]), owners))
    ages[newest_first] = np.arange(len(owners)) - np.searchsorted(owners[newest_first], owners[newest_first])
    order = np.lexsort((np.asarray(samples["repeat"]), np.asarray(samples["position"]), owners))
    return _in_order(samples.drop_columns("stored").append_column("age", pa.array(ages, pa.int32())), order)


def _index_scores(cells: Sequence[NamedCell], numbers: range, samples: pa.Table) -> pa.Table:
    keys = np.append(_keys(samples, len(cells)), np.iinfo(np.int64).max)
    by_key = np.argsort(keys).astype(np.int32)
    found, ranks = [], []
    for scores in _read(cells, numbers, "scores", _SCORE_COLUMNS):
        rows = by_key[keys.searchsorted(own := _keys(scores, len(cells)), sorter=by_key)]
        kept = (keys[rows] == own) & ((places := _places_of_metrics(cells, scores)) >= 0)
        found.append(_describe_scores(scores.append_column("row", pa.array(rows)).filter(kept)))
        ranks.append((rows.astype(np.int64) << 32 | places)[kept])
    del keys, by_key
    _release_memory()
    return _in_order(pa.concat_tables(found), np.argsort(np.concatenate(ranks), kind="stable"))


def _in_order(rows: pa.Table, order: NDArray[np.intp]) -> pa.Table:
    return rows.combine_chunks() if (order[1:] > order[:-1]).all() else rows.take(order)


def _read(cells: Sequence[NamedCell], numbers: range, table: str, columns: list[str]) -> Iterator[pa.Table]:
    """With each row's `cell`, its `number`, and its place in the order in which they were `stored`."""

    def placed(rows: pa.Table, cell: NDArray[np.intp], number: NDArray[np.intp], stored: NDArray[np.int64]) -> pa.Table:
        more = {"cell": pa.array(cell, pa.int32()), "number": pa.array(number, pa.int32()), "stored": stored}
        return pa.table({name: rows[name] for name in columns} | more).combine_chunks()

    yield placed(empty_table(table, columns), *np.empty((3, 0), np.int64))
    for run, members in by_run(cells, numbers):
        for rows in run.tables.scan(table, [(cells[n].cell.model, cells[n].cell.suite) for n in members], columns):
            found, owners = np.asarray(rows["number"], np.intp), np.array(members)[np.asarray(rows["cell"])]
            yield placed(rows, owners, found, run.tables[table].storing_order(found))


def by_run(cells: Sequence[NamedCell], numbers: Iterable[int]) -> Iterator[tuple[StoredRun, list[int]]]:
    for _, alike in itertools.groupby(numbers, lambda number: id(cells[number].run)):
        members = list(alike)
        yield cells[members[0]].run, members


def _keys(rows: pa.Table, cells: int) -> NDArray[np.int64]:
    cell, position, repeat = (np.asarray(rows[name], np.int64) for name in ("cell", "position", "repeat"))
    keys: NDArray[np.int64] = (repeat * cells + cell) << 32 | position
    return keys


def _places_of_metrics(cells: Sequence[NamedCell], scores: pa.Table) -> NDArray[np.intp]:
    """For each score, its metric's place among those of its cell. It is -1 unless its tag is the current one."""
    metrics, tags = (scores[name].combine_chunks().dictionary_encode() for name in ("metric", "config"))
    shape = len(cells) + 1, len(metrics.dictionary) + 1, len(tags.dictionary) + 1
    codes = np.ravel_multi_index([np.asarray(each) for each in (scores["cell"], metrics.indices, tags.indices)], shape)
    distinct, members = np.unique(codes, return_inverse=True)
    places = []
    for number, metric, tag in zip(*np.unravel_index(distinct, shape), strict=True):
        current = list(_current_tags(*cells[number][1:]).items())
        found = metrics.dictionary[metric].as_py(), tags.dictionary[tag].as_py()
        places.append(current.index(found) if found in current else -1)
    return np.array(places, np.intp)[members]


def _current_tags(run: StoredRun, cell: Cell) -> dict[str, str]:
    tags = dict(cell.metrics)
    for contest in run.manifest.contests:
        if contest.suite == cell.suite and cell.model in contest.variants:
            tags |= dict.fromkeys(map(match_name, contest.rivals_of(cell.model)), contest.config)
    return tags


def _describe_samples(rows: pa.Table) -> pa.Table:
    has_its_own_cause = pc.is_in(rows["finish_reason"], pa.array([OUT_OF_TURNS, TOO_LONG, *TRIAL_LIMITS]))
    limit = pc.if_else(has_its_own_cause, rows["finish_reason"], TOKEN_LIMIT)
    return pa.table(
        {name: rows[name] for name in ("cell", "number", "position", "repeat", "stored", "case_id")}
        | {
            "status": pc.if_else(pc.equal(rows["status"], "error"), "failed", rows["status"]),
            "cause": pc.if_else(pc.equal(rows["status"], "truncated"), limit, _causes(rows["error"])),
            "message": rows["error"],
            "tags": pc.binary_join(rows["tags"], SEPARATOR),
        }
    )


def _describe_scores(rows: pa.Table) -> pa.Table:
    reasons = pc.if_else(rows["score"].is_null(), rows["reason"], None)
    return pa.table(
        {name: rows[name] for name in ("row", "number", "metric", "rival", "score", "length")}
        | {
            "outcome": _outcomes(rows),
            "cause": _causes(reasons),
            "message": reasons,
            "checks": _checks(rows["parts"].combine_chunks()),
            "codes": pc.binary_join(rows["codes"], SEPARATOR),
        }
    )


def _outcomes(rows: pa.Table) -> pa.Array:
    def holds(condition: pa.ChunkedArray) -> NDArray[np.bool_]:
        return np.asarray(condition.fill_null(False), bool)

    status, score = rows["status"], np.asarray(rows["score"])
    is_match = holds(rows["rival"].is_valid())
    first_that_holds = {
        "won": is_match & (score > 0.5),
        "tied": is_match & (score == 0.5),
        "lost": is_match & (score < 0.5),
        "not judged": is_match & holds(pc.equal(rows["fault"], NOT_ASKED)),
        "no verdict": is_match & holds(rows["fault"].is_valid()),
        "unreadable": is_match,
        "unscored": holds(pc.equal(status, "error")),
        "skipped": holds(pc.equal(status, "skipped")),
        "unparsed": holds(pc.equal(status, "unparsed")),
        "passed": holds(rows["passed"]),
        "wrong": np.ones(len(rows), bool),
    }
    return pa.array(list(first_that_holds)).take(np.argmax(list(first_that_holds.values()), axis=0))


def _checks(parts: pa.ListArray) -> pa.Array:
    """Each check's name, after + if it passed and - if not."""
    signs = pc.if_else(parts.values.field("passed"), "+", "-")
    names = pc.binary_join_element_wise(signs, parts.values.field("name"), "")
    return pc.binary_join(pa.ListArray.from_arrays(parts.offsets, names), SEPARATOR)
