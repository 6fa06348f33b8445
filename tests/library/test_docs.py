import re
from pathlib import Path

import evaluator
from evaluator.metrics.registry import METRICS

PAGE = (Path(__file__).parents[2] / "docs/python.md").read_text()


def test_the_examples_run_as_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    try:
        exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), {"__name__": "__main__"})
    finally:
        METRICS.pop("ends_with", None)
    assert "1 of 1 case passed, mean score 1.000" in capsys.readouterr().out


def test_the_public_names_are_those_on_the_page():
    table = PAGE.partition("## Every name")[2]
    first_column = " ".join(re.findall(r"^\| (`.*?) \|", table, re.MULTILINE))
    assert set(re.findall(r"`(\w+)", first_column)) <= set(evaluator.__all__) <= set(re.findall(r"`(\w+)", table))
    assert all(getattr(evaluator, name) for name in evaluator.__all__)
