"""Grade-school word problems: Cobbe et al., "Training Verifiers to Solve Math Word Problems", 2021."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Literal

from evaluator.answers.expected import read_expected
from evaluator.assets.hub import fetch_hub_file
from evaluator.errors import InputError
from evaluator.job.source import JobSource
from evaluator.metrics.accuracy import Accuracy
from evaluator.metrics.base import Metric
from evaluator.records.case import Case
from evaluator.suites.base import Suite
from evaluator.suites.rows import Row, read_rows

ROWS = {"test": 1319, "train": 7473}


class Gsm8k(Suite):
    default_prompt: ClassVar[str] = (
        "{input}\n\nWork it out step by step, then give the final number on a last line that starts with ####."
    )
    input_names: ClassVar[tuple[str, ...]] = ("input", "question")

    split: Literal["test", "train"] = "test"
    grader: Literal["regex"] = "regex"

    def cases(self, path: Path | None) -> Iterator[Case]:
        for row in read_rows(path) if path else self._download():
            question, solution = row.text("question"), row.number_text("answer")
            try:
                expected = read_expected("number", solution)
            except ValueError as error:
                raise row.error(f"in the column 'answer', {error}") from error
            yield Case(id=row.id(), input=question, expected_output=expected)

    def scorers(self, source: JobSource) -> list[Metric]:
        return [Accuracy("number")]

    def description(self) -> dict[str, Any]:
        source = {"file": Path(self.path).name} if self.path else {"split": self.split}
        return {**source, "grader": self.grader}

    def _download(self) -> list[Row]:
        try:
            file = fetch_hub_file("openai/gsm8k", f"main/{self.split}-00000-of-00001.parquet", repo_type="dataset")
        except InputError as error:
            raise InputError(f"{error}; the suite's `path` takes a local copy") from error
        rows = list(read_rows(file))
        if len(rows) != ROWS[self.split]:
            raise InputError(f"{file}: has {len(rows):,} rows, not GSM8K's {ROWS[self.split]:,}; delete it and retry")
        return rows
