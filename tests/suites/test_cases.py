import csv
import json
from contextlib import closing, suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evaluator.datasets.rows import read_rows
from evaluator.datasets.template import fill
from evaluator.errors import InputError
from evaluator.suites.case_store import CaseStore
from evaluator.suites.registry import SUITES

ROW = {"id": "1", "question": "Zoë, how many?", "answer": "1+1\n#### 1,200"}
quick = settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))


def cases(path, content=None, seed=0, **keys):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    with closing(CaseStore(SUITES["gsm8k"](suite="gsm8k", **keys), path, seed, False, {})) as spool:
        return [(case.id, case.input, case.expected_output) for case in map(spool.case, range(len(spool)))]


def lines(numbers):
    return "\n".join(json.dumps({"question": f"q{n}", "answer": n}) for n in numbers)


def test_cases_beyond_what_is_mapped_read_the_same(tmp_path, monkeypatch):
    mapped = cases(tmp_path / "a.jsonl", lines(range(30)))
    monkeypatch.setattr("evaluator.suites.case_store._MOST_MAPPED_BYTES", 0)
    assert len(mapped) == 30 and cases(tmp_path / "a.jsonl") == mapped


def parquet(rows):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows), sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", f"\ufeff{json.dumps(ROW)}\r\n\r\n"),
        ("a.ndjson", json.dumps(ROW | {"id": 1.0, "answer": 1200.0})),
        ("a.json", "\ufeff" + json.dumps([ROW], indent=1)),
        ("a.json", json.dumps(ROW)),
        ("a.jsonl", json.dumps([ROW], indent=1)),
        ("a.parquet", parquet([ROW])),
        ("a.CSV", '\ufeffID,Question ,Answer\r\n\r\n1,"Zoë, how many?","1,200"\r\n,,\r\n'),
        ("a.csv", 'id, question, answer\n1 , "Zoë, how many?", 1200'),
        ("a.csv", "id;question;answer\r1;Zoë, how many?;1200"),
        ("a.csv", "sep=|\nid|question|answer\n1|Zoë, how many?|1200"),
        ("a.tsv", "id\tquestion\tanswer\n1\tZoë, how many?\t1200\t"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_every_format_gives_the_same_case(tmp_path, name, content):
    assert cases(tmp_path / name, content) == [("1", "Zoë, how many?", "1200")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", None, ": cannot read the data file"),
        ("a.txt", "", ": cannot tell the format"),
        ("a.numbers", "", ": a Numbers file cannot be read; export it"),
        ("a.jsonl", "", ": holds no cases"),
        ("a.jsonl", lines([1]) + "\n{", ":2: not valid JSON"),
        ("a.jsonl", "1", ":1: each row should be a JSON object"),
        ("a.jsonl", "[" * 100_000, ":1: nests more than 32 levels"),
        ("a.jsonl", '{"question": "a", "answer": 1, "answer": 2}', ":1: the key 'answer' is given twice"),
        ("a.jsonl", '{"question": NaN, "answer": 1}', ":1: 'question' is empty"),
        ("a.jsonl", '{"question": ["a"], "answer": 1}', ":1: 'question' should be text"),
        ("a.jsonl", r'{"question": "\ud800", "answer": 1}', ": case 1 holds half of a surrogate pair"),
        ("a.json", '{\n"rows": [{}]}', ", row 1 of 'rows': no column"),
        ("a.parquet", parquet([ROW])[:-9], ": is not a whole Parquet file"),
        ("a.csv", "question,answer".encode("utf-16"), ":1: is not UTF-8 text"),
        ("a.csv", "question,answer\na,1\nZoë,2".encode("cp1252"), ":3: is not UTF-8 text"),
        ("a.csv", "problem,answer\na,1", ":2: no column 'question' (found 'problem', 'answer')"),
        ("a.csv", "question,answer,answer", ":1: two columns are named 'answer'"),
        ("a.csv", "question,answer\na,1,200", ":2: has more cells than the header"),
        ("a.csv", 'question,answer\n"a,1\nb,2\nc,3', ":2: unexpected end of data"),
        ("a.csv", 'question,answer\n"a\nb",N/A', ":2: in the column 'answer', cannot read"),
        ("a.csv", "question;answer\na;1,125", ":2: 'answer' is '1,125', whose mark"),
        ("a.csv", "question;answer\na;2.501", ":2: 'answer' is '2.501', whose mark"),
        ("a.csv", "id,question,answer\nx,a,1\nx,b,2", ":3 repeats the id 'x'"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_bad_data_is_refused_with_its_place(tmp_path, name, content, message):
    with pytest.raises(InputError) as caught:
        cases(tmp_path / name, content)
    assert str(caught.value).startswith(f"{tmp_path / name}{message}")


def test_an_overlong_line_is_refused(tmp_path):
    with pytest.raises(InputError, match=":1: a row may hold 16,000,000 characters"):
        cases(tmp_path / "a.jsonl", json.dumps({"input": "x" * 16_000_001}) + "\n")


@quick
@given(st.lists(st.text(st.characters(codec="utf-8")).map("x".__add__), min_size=1), st.sampled_from(",;\t"))
def test_any_text_survives_a_delimited_file(tmp_path, texts, separator):
    with (tmp_path / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([text, "n"] for text in ["question", *texts])
    assert [row.text("question") for row in read_rows(tmp_path / "a.csv")] == texts


@quick
@given(st.sampled_from(["a.csv", "a.jsonl", "a.json", "a.parquet"]), st.integers(0, 900), st.binary(max_size=4))
def test_no_damage_crashes_a_reader(tmp_path, name, at, noise):
    whole = {"a.csv": b'question,answer\n"a",1', "a.parquet": parquet([ROW])}.get(name, json.dumps(ROW).encode())
    at %= len(whole)
    with suppress(InputError):
        cases(tmp_path / name, whole[:at] + noise + whole[at + len(noise) :])


@quick
@given(st.permutations([*range(8), 0, 0]), st.integers(0, 2**62), st.integers(1, 12))
def test_the_seed_alone_picks_cases_and_never_changes_an_id(tmp_path, order, seed, most):
    path = tmp_path / "a.jsonl"
    unshuffled = cases(path, lines(sorted(order)), shuffle=False)
    shuffled = cases(path, seed=seed)
    assert sorted(shuffled) == sorted(unshuffled)
    assert len({case[0] for case in shuffled}) == 10
    assert cases(path, lines(order), seed, max_cases=most) == shuffled[:most]


def test_seeds_give_different_orders_and_no_shuffle_keeps_the_files(tmp_path):
    path = tmp_path / "a.jsonl"
    assert [case[1] for case in cases(path, lines(range(20)), shuffle=False, max_cases=2)] == ["q0", "q1"]
    assert cases(path, seed=1) != cases(path, seed=2)


@pytest.mark.parametrize("text", [r"\boxed{answer}", r"\frac{a}{b}", '{"answer": 1}', "{} {1}"])
def test_latex_and_json_in_a_template_need_no_escaping(text):
    assert fill(f"{text} {{input}} {{{{x}}}}", {"input": r"{input} \1"}) == text + r" {input} \1 {x}"


def test_all_of_gsm8k_is_read(shared):
    assert len({case[0] for case in cases(shared / "datasets/gsm8k/test.jsonl")}) == 1319
