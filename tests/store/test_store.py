import itertools
import json
import logging
import random
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluator import run
from evaluator.errors import InputError
from evaluator.records.tables import pack
from evaluator.steps import with_progress
from evaluator.store.compaction import compact
from evaluator.store.folder import Folder
from evaluator.store.frames import piece_header, stamped
from evaluator.store.journal import Journal
from evaluator.store.ledger import JournalEnd, write_ceiling
from evaluator.store.manifest import Manifest, Sitting, write_manifest
from evaluator.store.parts import part_name
from evaluator.store.run_writer import RunWriter
from evaluator.store.segments import list_segments, piece_name, seal
from evaluator.store.tables import Tables
from tests.support.standin import StandIn

HEAD = piece_header()


def begun_manifest(number):
    sitting = Sitting(number=number, started_at=datetime.now(UTC), versions={})
    return Manifest(name="n", job={}, models={}, cells=[], sittings=[sitting])


def record(position, text="x", model="m", *, framed=True):
    row = {"model": model, "suite": "s", "position": position, "repeat": 0, "status": "ok"}
    samples, scores, calls = [row | {"actual_output": text}], [row | {"metric": "a"}], [row | {"call_id": position}]
    return (
        stamped(pack(samples=samples, scores=scores, calls=calls))
        if framed
        else pack(samples=samples, scores=scores, calls=calls)
    )


def stored(folder, model="m"):
    parts = Tables(folder).read("samples", model, "s", ["actual_output"])
    return sorted((row["position"], row["actual_output"]) for part in parts for row in part.to_pylist())


def sealed(path):
    return sorted((row["position"], row["actual_output"]) for row in pq.read_table(path / "samples").to_pylist())


def tidy(folder):
    for segment, pieces in list_segments(folder).items():
        seal(folder, segment, pieces)
    compact(Tables(folder))


class KilledError(Exception):
    pass


class Dying(Folder):
    def __init__(self, path, steps):
        super().__init__(path)
        self.steps = steps

    def step(self):
        self.steps -= 1
        if self.steps < 0:
            raise KilledError

    def put(self, name, content):
        self.step()
        super().put(name, content)

    def delete(self, name):
        self.step()
        super().delete(name)


def test_a_journal_torn_at_any_byte_keeps_its_whole_records(tmp_path):
    folder = Folder(tmp_path)
    first, second = HEAD + record(0), record(1)
    path = tmp_path / piece_name(1, 0)
    path.parent.mkdir()
    # Arrow aligns to 8 bytes, so a stride of 23 meets every offset within a word.
    edges = [edge + step for edge in (len(HEAD), len(first), len(first + second) - 9) for step in range(-9, 10)]
    for size in [*range(0, len(first + second), 23), *edges]:
        path.write_bytes((first + second)[:size])
        assert stored(folder) == [(0, "x"), (1, "x")][: (size >= len(first)) + (size == len(first + second))], size


def test_sealing_again_after_a_kill_at_any_step_loses_and_doubles_nothing(tmp_path):
    for steps in itertools.count():
        folder = Folder(tmp_path / str(steps))
        folder.put(piece_name(1, 0), HEAD + record(0, "old") + record(1))
        folder.put(piece_name(1, 1), HEAD + record(2) + record(3)[:-1])
        folder.put(piece_name(2, 0), HEAD + record(0, "new"))
        dying = Dying(folder.local, steps)
        with suppress(KilledError):
            tidy(dying)
        assert stored(folder) == [(0, "new"), (1, "x"), (2, "x")]
        tidy(folder)
        assert sealed(folder.local) == [(0, "new"), (1, "x"), (2, "x")]
        assert [pq.read_table(folder.local / table).num_rows for table in ("scores", "calls")] == [3, 3]
        assert not folder.entries("journal")
        if dying.steps >= 0:
            break


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.tuples(st.lists(st.integers(0, 4), min_size=1, max_size=5), st.booleans()), min_size=1, max_size=3))
@pytest.mark.slow
def test_the_latest_row_stands_whether_sealed_or_not(tmp_path_factory, sittings):
    folder, latest, serial = Folder(tmp_path_factory.mktemp("run")), {}, itertools.count()
    for positions, ends in sittings:
        journal = Journal(folder, Tables(folder).last_segment + 1)
        for position in positions:
            latest[position] = str(next(serial))
            journal.append(record(position, latest[position], framed=False))
        journal.close()
        if ends:
            tidy(folder)
        assert stored(folder) == sorted(latest.items())
    tidy(folder)
    assert sealed(folder.local) == sorted(latest.items())


@pytest.mark.parametrize("segment_bytes", [1, 2**20])
def test_a_duplicate_in_the_first_sitting_is_sealed_once(tmp_path, monkeypatch, segment_bytes):
    monkeypatch.setattr("evaluator.store.journal.SEGMENT_BYTES", segment_bytes)
    writer = RunWriter(Folder(tmp_path))
    writer.begin(begun_manifest(1))
    for position in (0, 1, 0):
        writer.journal.append(record(position, framed=False))
    writer.journal.close()
    writer.seal()
    writer.release()
    assert sealed(tmp_path) == [(0, "x"), (1, "x")]


def test_a_live_run_holds_its_folder_and_a_killed_one_does_not(tmp_path):
    script = "import sys, filelock; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    command = [sys.executable, "-c", script, tmp_path / ".lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="another run is writing here"):
            RunWriter(Folder(tmp_path))
        holder.kill()
    writer = RunWriter(Folder(tmp_path))
    with pytest.raises(InputError, match="another run is writing here"):
        RunWriter(Folder(tmp_path))
    writer.release()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("manifest.json", '{"format": 3}', "from a later release; upgrade"),
        ("manifest.json", "[]", "is not one of ours"),
        ("report.json", "{}", "holds 'report.json' but no manifest.json"),
    ],
)
def test_a_folder_that_is_not_ours_to_write_is_refused_untouched(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        RunWriter(Folder(tmp_path))
    assert (tmp_path / name).read_text() == content


def test_other_programs_read_an_ended_run_whatever_the_models_are_called(tmp_path):
    names = ["org/model:7b", "..", ".hidden", "_x", "a b", "é模", "%41=*?", "007", "1.5", "NULL", "m[a=1,b=2]", "a\\b'"]
    (tmp_path / "a.csv").write_text("question,answer\na,42\nb,1")
    out = tmp_path / "out"
    with StandIn() as server:
        job = {
            "endpoints": {"lab": {"api": "openai", "url": server.url}},
            "models": [{"name": name, "endpoint": "lab", "price": {"input": 0.1, "output": 0.7}} for name in names],
            "suites": [{"suite": "gsm8k", "path": str(tmp_path / "a.csv")}],
        }
        report = run(job, out, workers=0)
    for table in ("samples", "scores", "calls"):
        by_duckdb = [row[0] for row in duckdb.sql(f"select model from '{out}/{table}/**/*.parquet'").fetchall()]
        for models in (by_duckdb, pq.read_table(out / table)["model"].to_pylist(), pd.read_parquet(out / table).model):
            assert sorted(models) == sorted(names * 2)
    totals = duckdb.sql(f"select sum(cost_usd), sum(input_tokens) from '{out}/calls/**/*.parquet'").fetchall()
    assert totals == [(report.totals.cost_usd, server.input_tokens)]
    assert json.loads((out / "report.json").read_text()) == report.to_dict()


def test_a_reader_finds_every_row_though_they_move_to_another_part_meanwhile(tmp_path):
    folder = Folder(tmp_path)
    folder.put(piece_name(1, 0), HEAD + record(0, "old") + record(1) + record(0, "new"))
    seal(folder, 1, [piece_name(1, 0)])
    indexed, listed = Tables(Folder(tmp_path)), Tables(Folder(tmp_path))
    assert len(indexed["samples"]) == 2
    tidy(folder)
    assert not (tmp_path / part_name("samples", 1)).exists()
    for reader in (indexed, listed):
        (rows,) = reader.read("samples", "m", "s", ["actual_output"])
        assert rows["actual_output"].to_pylist() == ["new", "x"]


@pytest.mark.parametrize("window_bytes", [1, 200, 2**20])
def test_cells_are_read_and_scanned_whole_across_parts_and_windows(tmp_path, monkeypatch, window_bytes):
    monkeypatch.setattr("evaluator.store.table.WINDOW_BYTES", window_bytes)
    folder = Folder(tmp_path)
    for segment in (1, 2, 3):
        folder.put(piece_name(segment, 0), HEAD + b"".join(record(5 - segment, model, model) for model in "cab"))
    tidy(folder)
    tables = Tables(folder, [("b", "s"), ("a", "s")])
    assert stored(folder, "a") == [(2, "a"), (3, "a"), (4, "a")]
    scanned = pa.concat_tables(tables.scan("samples", [("c", "s"), ("none", "s"), ("b", "s")], ["actual_output"]))
    assert Counter(zip(*scanned.select(["cell", "actual_output"]).to_pydict().values(), strict=True)) == {
        (0, "c"): 3,
        (2, "b"): 3,
    }


def test_a_long_read_keeps_no_window_and_released_tables_can_still_be_read(tmp_path, monkeypatch):
    monkeypatch.setattr("evaluator.store.table._LONGEST_CACHED_READ", 2)
    folder = Folder(tmp_path)
    folder.put(piece_name(1, 0), HEAD + b"".join(record(position, "a", "a") for position in range(3)))
    tidy(folder)
    tables = Tables(folder)
    held = pa.total_allocated_bytes()
    for _ in range(2):
        assert sum(map(len, tables.read("samples", "a", "s", ["actual_output"]))) == 3
        assert pa.total_allocated_bytes() <= held
        tables.release()


def test_a_prompt_that_models_answered_at_different_times_is_stored_once(tmp_path):
    prompts, folder = [random.Random(n).randbytes(5000).hex() for n in range(20)], Folder(tmp_path)
    for model in range(1, 9):
        row = {"model": str(model), "suite": "s", "repeat": 0, "status": "ok"}
        rows = [row | {"position": n, "prompt": text} for n, text in enumerate(prompts)]
        folder.put(piece_name(model, 0), HEAD + stamped(pack(samples=rows)))
    tidy(folder)
    assert sum(part.stat().st_size for part in (tmp_path / "samples").iterdir()) < 1.3 * 20 * 5000
    assert Counter(pq.read_table(tmp_path / "samples")["prompt"].to_pylist()) == dict.fromkeys(prompts, 8)
    assert not compact(Tables(folder))


def test_a_resume_seals_what_kills_left_as_it_begins(tmp_path):
    folder, manifest = Folder(tmp_path), begun_manifest(3)
    write_manifest(folder, manifest)
    for sitting in (1, 2):
        folder.put(piece_name(sitting, 0), content := HEAD + record(sitting))
        write_ceiling(folder, sitting, Decimal(1), JournalEnd(sitting, 0, len(content)))
    writer = RunWriter(Folder(tmp_path))
    writer.begin(manifest)
    while folder.entries("journal"):
        writer.check()
    writer.journal.close()
    writer.release()
    assert stored(folder) == [(1, "x"), (2, "x")] and not folder.damage.found


def test_only_a_slow_step_says_how_far_it_is(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "evaluator")
    assert list(with_progress("Quick", "ab")) == ["a", "b"]
    monkeypatch.setattr("evaluator.steps.FIRST_LINE_AFTER_S", 0)
    assert list(with_progress("Slow", "ab")) == ["a", "b"]
    assert caplog.messages == ["Slow: 0%"]
