"""What the suites share that make their cases out of rows."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PrivateAttr,
    StringConstraints,
    field_validator,
    model_validator,
)

from evaluator.datasets.chat import with_system
from evaluator.datasets.columns import Columns
from evaluator.datasets.fields import READERS
from evaluator.datasets.hub_data_set import parse_address
from evaluator.datasets.ids import identified
from evaluator.datasets.media_columns import MediaColumns
from evaluator.datasets.media_files import Home
from evaluator.datasets.rows import Row
from evaluator.datasets.where import chosen
from evaluator.errors import InputError
from evaluator.job.source import JobSource
from evaluator.job.values import Name, Strings
from evaluator.metrics.accuracy import Accuracy
from evaluator.metrics.base import Metric
from evaluator.metrics.likelihood import LikelihoodAccuracy
from evaluator.records.case import Case
from evaluator.records.media import FIELDS
from evaluator.records.media import Field as MediaField
from evaluator.records.message import Message
from evaluator.solvers.base import Solver
from evaluator.solvers.likelihood import LikeliestOption
from evaluator.suites.base import Suite, refuse_row
from evaluator.suites.choices import Choices, option_named, right_positions, shuffled
from evaluator.suites.conversing import ConversingSuite
from evaluator.suites.shots import Example, Shots, as_inline
from evaluator.suites.wording import Wording

_Column = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class RowSuite(ConversingSuite):
    """Makes cases of any rows. Its prompt may use their columns, and the job names its metrics."""

    columns: dict[Name, _Column | list[_Column]] = Field(default_factory=dict)
    leave_out: Strings = Field(default_factory=list)
    """Columns whose pictures or documents the model is not to get; or `images` or `documents`, for all."""
    choices: Choices | None = None
    scoring: Literal["generate", "likelihood"] = "generate"

    _job_folder: Path = PrivateAttr(Path())

    @abstractmethod
    def rows(self, path: Path | None) -> Iterator[Row]: ...

    def expand(self, source: JobSource) -> list[Suite]:
        self._job_folder = source.folder
        return [self]

    @field_validator("columns", mode="wrap")
    @classmethod
    def _lists_only_media(cls, columns: Any, handler: Callable[[Any], Any]) -> Any:
        for name, column in columns.items() if isinstance(columns, dict) else ():
            listed = column if isinstance(column, list) and name in FIELDS else [column]
            if not listed:
                raise ValueError(f"names no column for `{name}`; to send none, set leave_out: {name}")
            if not all(isinstance(each, str) and each.strip() for each in listed):
                raise ValueError(f"should give one column's name for `{name}`; only images and documents take several")
        return handler(columns)

    @property
    def text_columns(self) -> dict[str, str]:
        return {name: str(column) for name, column in self.columns.items() if name not in FIELDS}

    @property
    def media_named(self) -> dict[MediaField, list[str]]:
        named = {field: self.columns[field] for field in FIELDS if field in self.columns}
        return {field: [given] if isinstance(given, str) else given for field, given in named.items()}

    def media_columns(self, sent: bool = True) -> MediaColumns:
        return MediaColumns(self.media_named, self.leave_out, sent)

    def selection(self) -> dict[str, Any]:
        return super().selection() | ({"left out": ", ".join(self.leave_out)} if self.leave_out else {})

    def chosen_rows(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Those that `where` lets through. It may also call a column by the name that `columns` gives it."""
        rows = map(self._at_home, rows)
        if not self.where:
            return rows
        named = self.text_columns.items()
        return chosen(
            rows,
            self.where,
            lambda row: (row.place, {n: row.values[c] for n, c in named if c in row.values} | row.values),
        )

    def _at_home(self, row: Row) -> Row:
        """The paths of a case that is in no data file start from the job's folder."""
        if row.home.bounds is None:
            row.home = Home(self._job_folder)
        return row

    @classmethod
    def may_use(cls, placeholder: str) -> bool:
        return True  # each row is checked for it

    @model_validator(mode="after")
    def _maps_what_exists(self) -> Self:
        try:
            wording = self._wording
        except InputError as error:
            raise ValueError(str(error)) from None
        if wording.names_an_option and self.varies:
            raise ValueError("its prompt places each option itself, so they cannot be shuffled; use {choices} there")
        if self.choices and self.choices.shuffle and not self.generates and wording.shows_options:
            raise ValueError("options are not shuffled under scoring: likelihood; leave them out of the prompt")
        return self

    @model_validator(mode="after")
    def _has_options_to_score(self) -> Self:
        if self.scoring == "likelihood" and not self.choices:
            raise ValueError("scoring: likelihood is for multiple choice; name the options' column with `choices`")
        if self.tools and not self.generates:
            raise ValueError("has `tools`, but a model that only scores text cannot call them; remove them")
        return self

    @property
    def generates(self) -> bool:
        return self.scoring == "generate"

    @property
    def varies(self) -> bool:
        return bool(self.choices and self.choices.shuffle and self.generates)

    @property
    def template(self) -> str:
        if self.choices and self.prompt is None:
            return self.choices.usual_prompt(self.generates)
        return super().template

    def cases(self, path: Path | None) -> Iterator[Case]:
        return (case for _, case in self.placed_cases(path, False, refuse_row))

    def placed_cases(
        self, path: Path | None, answered: bool, on_bad_row: Callable[[InputError], None]
    ) -> Iterator[tuple[str, Case]]:
        rows, media = self.chosen_rows(self.rows(path)), self.media_columns(sent=not answered)
        return identified(_placed(rows, self._columns, media, self.choices, answered, on_bad_row), self._columns)

    def scorers(self, source: JobSource) -> list[Metric]:
        if not self.choices:
            return []
        if not self.generates:
            return [LikelihoodAccuracy(self.choices.scored_texts, normalised=each) for each in (False, True)]
        accuracy = Accuracy("choice")
        accuracy.requires = ("expected_output",)
        return [accuracy]

    def solver(self) -> Solver:
        return LikeliestOption(self.choices.continuations) if self.choices and not self.generates else super().solver()

    def vary(self, case: Case, repeat: int, seed: int) -> Case:
        return shuffled(case, repeat, seed) if self.varies else case

    def vote(self, case: Case, answer: str) -> str | None:
        return option_named(case, answer) if self.varies else None

    def asked(self) -> dict[str, Any]:
        asked = super().asked() | {"choices.shuffle": self.varies or None}
        if self.choices and not self.generates:
            asked["scoring"] = self.scoring
            asked |= {"choices.delimiter": self.choices.delimiter, "choices.continue_with": self.choices.continue_with}
        return asked

    def turns(self, case: Case) -> list[Message]:
        return self._wording.turns(case)

    def messages(self, case: Case) -> list[Message]:
        turns = self.after_its_shots(case)
        return with_system(turns, self.system_for(case)) if self.system else turns

    @property
    def fields_by_column(self) -> dict[str, str]:
        named = self.text_columns.items()
        own = {column: name for name, column in named if name in READERS}
        return super().fields_by_column | own | {name: to for name, to in named if name not in READERS}

    def shot_cases(self, shots: Shots, source: JobSource) -> Iterator[Case]:
        mapping = self.text_columns | ({"actual_output": shots.reply} if shots.reply else {})
        rows = map(self._at_home, self.shot_rows(shots, source))
        if first := next(rows, None):
            if "input" in first.values and mapping.get("input", "input") not in first.values:
                mapping = {name: column for name, column in mapping.items() if name not in first.values}
            columns = self.model_copy(update={"columns": mapping})._columns
            on_bad_row = (lambda _: None) if self.skip_bad_rows else refuse_row
            media = MediaColumns(self.media_named, self.leave_out, may_lack=True)
            for _, case in _placed(chain([first], rows), columns, media, self.choices, False, on_bad_row):
                yield case

    def shot_rows(self, shots: Shots, source: JobSource) -> Iterator[Row]:
        if shots.path or shots.cases or shots.split:
            return super().shot_rows(shots, source)
        return self.chosen_rows(self.rows(self.local_path(source)))

    def shot_reply(self, case: Case) -> str | None:
        if not self.choices or case.expected_output is None:
            return super().shot_reply(case)
        if not self.generates:
            return self.choices.continuations(case)[right_positions(case)[0][0]]
        return f"Answer: {case.expected_output}" if "with Answer:" in self.template else case.expected_output

    def shot_group(self, case: Case, column: str) -> Hashable:
        field = next((name for name, mapped in self.columns.items() if mapped == column), column)
        return super().shot_group(case, field if field == "tags" else column)

    def shots_as(self, shots: Shots, examples: list[Example]) -> str | list[Message]:
        return super().shots_as(shots, examples) if self.generates else as_inline(examples, "")

    @cached_property
    def _wording(self) -> Wording:
        return Wording(self.text_columns, self.template, self.choices, self.generates)

    def __copy__(self) -> Self:
        """A copy may be given another prompt."""
        vars(copy := super().__copy__()).pop("_wording", None)
        return copy

    @property
    def _columns(self) -> Columns:
        return self._wording.columns


def local_or_on_the_hub(path: str | None) -> str | None:
    if path and "://" in path:
        try:
            parse_address(path)
        except InputError as error:
            raise ValueError(str(error)) from None
    return path


def read_cases(rows: Iterator[Row], columns: Columns, media: MediaColumns) -> Iterator[Case]:
    return (case for _, case in identified(_placed(rows, columns, media, None, False, refuse_row), columns))


def _placed(
    rows: Iterator[Row],
    columns: Columns,
    media: MediaColumns,
    choices: Choices | None,
    answered: bool,
    on_bad_row: Callable[[InputError], None],
) -> Iterator[tuple[str, Case]]:
    first, seen = None, dict[str, Any]()
    for row in rows:
        try:
            row, attached = media.taken(row)
            row = columns.unnested(row)
            first = first or row
            seen |= row.values
            # A key is compared with the options as text, whatever its decimal mark.
            case = choices.posed(columns.case(replace(row, decimal_marks=None)), row) if choices else columns.case(row)
            media.add_to(case, attached, row)
            if answered and case.actual_output is None:
                remedy = "add it, name it with `columns`, or add `models` to the job"
                raise row.error(f"has no actual_output to score; {remedy}")
        except InputError as error:
            on_bad_row(error)
        else:
            yield row.place, case
    if first:
        columns.check_mapping(first, seen)
        media.check_found(first)
