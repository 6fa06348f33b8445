"""Makes a benchmark's cases of its rows."""

from functools import lru_cache
from math import isnan
from typing import Any

from evaluator.answers.expected import read_expected
from evaluator.datasets.cells import BadCell
from evaluator.datasets.chat import SPELLS_OUT_TURNS
from evaluator.datasets.columns import Columns
from evaluator.datasets.nested import NotThere, look_up, matches, root_of
from evaluator.datasets.rows import Row
from evaluator.datasets.template import fill, placeholders
from evaluator.datasets.values import as_text
from evaluator.records.case import Case
from evaluator.records.media import FIELDS
from evaluator.suites.choices import Choices
from evaluator.suites.declared.declaration import Declaration

_TEXT_FIELDS = frozenset(["id", "input", "expected_output"])
_ABSENT = object()


class CaseMaker:
    """A case keeps only the declared columns, so other columns in a copy of the data change nothing."""

    def __init__(
        self, declared: Declaration, renamed: dict[str, str], columns: Columns, choices: Choices | None
    ) -> None:
        """`renamed` is the job's own column for some names."""
        self._declared, self._columns, self._choices = declared, columns, choices
        self._sources = {name: (*declared.columns.get(name, ()), name) for name in declared.kept}
        self._sources |= {name: (column,) for name, column in renamed.items()}
        self._sources |= {field: (field,) for field in FIELDS if field in self._sources}  # it holds their marks by now
        self._media_fields = [field for field in FIELDS if field in self._sources]
        self._among = lru_cache(1024)(self._possible_sources)
        self._named = {name: each[-1] for name, each in declared.columns.items() if name not in FIELDS} | renamed
        self._required = {name for name in ("input", "expected_output") if name in self._named}
        if declared.answer and "accepted_outputs" not in self._sources:
            self._required.add("expected_output")

    def check_columns(self, row: Row) -> None:
        """Of the source's first row, since a misspelt column would pass for one that a row may lack."""
        for name in self._named:
            if name != "id" and all(_value(row, column) is _ABSENT for column in self._sources[name]):
                row.text(self._named[name])

    def subset_of(self, row: Row, of_its_file: str | None) -> str | None:
        if not (name := self._declared.subset) or of_its_file in self._declared.subsets:
            return of_its_file
        _, value = _first(row, self._among(tuple(row.values))[name]) or (name, None)
        return as_text(value) or of_its_file

    def case(self, row: Row, subset: str | None) -> Case:
        declared = self._declared
        if declared.trim:
            row = _trimmed(row)
        found = self._among(tuple(row.values))
        kept = {}
        for name, columns in found.items():
            value = self._cell(row, name, columns) if columns or name in self._required else None
            if value is not None:
                kept[name] = value
        for field in self._media_fields:
            kept.setdefault(field, "")
        if declared.subset and subset:
            kept |= declared.values_of(subset) | {declared.subset: subset}
        if len(self._sources) == len(_TEXT_FIELDS) and _is_plain_text(kept):  # the usual row, which must be quick
            case_id = kept.get("id", "").strip() or None
            case = Case(id=case_id, input=kept["input"], expected_output=kept.get("expected_output"))
        else:
            case = self._columns.case(Row(row.place, kept, all_text=row.all_text))
        if subset or declared.tags:
            case.tags = self._tags(case, kept, subset)
        if self._choices:
            renamed = {name: value for name, value in kept.items() if name not in _TEXT_FIELDS}
            return self._choices.posed(case, Row(row.place, row.values | renamed, all_text=row.all_text))
        return case

    def _cell(self, row: Row, name: str, columns: list[str]) -> Any:
        column, value = _first(row, columns) or (name, None)
        if row.all_text:
            row.check_cells(found for each in columns for found in matches(each, row.values))
        if value is None and name in self._required:
            return row.text(self._named.get(name, name))  # says what is missing
        if name in self._declared.as_lines and isinstance(value, list):
            return "\n".join(as_text(item) or "" for item in value)
        if value is None or name not in _TEXT_FIELDS or (name == "input" and _is_a_chat(value)):
            return value
        if name != "expected_output" or self._declared.answer not in ("number", "integer"):
            keeps_its_form = isinstance(value, str) or name == "expected_output"
            return value if keeps_its_form else Row(row.place, {column: value}).optional_text(column)
        for found in matches(column, row.values) if row.decimal_marks else ():
            row.check_decimal_mark(found)
        try:
            if type(value) is not str:
                value = Row(row.place, {column: value}).text(column)
            return read_expected(str(self._declared.answer), value.rpartition("####")[2].strip())
        except ValueError as error:
            raise row.error(f"in the column {column!r}, {error}") from error

    def _possible_sources(self, names: tuple[str, ...]) -> dict[str, list[str]]:
        """Those that a row with these columns may have. Looking for one in vain is slow."""
        return {
            name: [column for column in wanted if matches(column, names) or matches(root_of(column), names)]
            for name, wanted in self._sources.items()
        }

    def _tags(self, case: Case, kept: dict[str, Any], subset: str | None) -> list[str]:
        tags = [subset, self._declared.group_of(subset)] if subset else []
        for template in self._declared.tags:
            if set(names := placeholders(template)) <= kept.keys():
                tags.append(fill(template, {name: str(as_text(kept[name])) for name in names}))
        return list(dict.fromkeys([*tags, *case.tags]))


def _first(row: Row, columns: list[str]) -> tuple[str, Any] | None:
    for column in columns:
        value = row.values[column] if column in row.values else _value(row, column)
        if value.strip() if isinstance(value, str) else not (value is _ABSENT or _is_null(value)):
            return column, value
    return None


def _value(row: Row, column: str) -> Any:
    if column in row.values:
        return row.values[column]
    try:
        return look_up(row.values, column)
    except NotThere:
        return _ABSENT


def _is_null(value: Any) -> bool:
    """pandas writes an empty cell as NaN."""
    return value is None or (isinstance(value, float) and isnan(value))


def _is_plain_text(kept: dict[str, Any]) -> bool:
    texts = kept.keys() <= _TEXT_FIELDS and set(map(type, kept.values())) == {str}
    return texts and "input" in kept and not SPELLS_OUT_TURNS.match(kept["input"])


def _is_a_chat(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(turn, dict) for turn in value)


def _trimmed(row: Row) -> Row:
    scalars = (
        name for name, value in row.values.items() if isinstance(value, str | float) and not isinstance(value, BadCell)
    )
    trimmed = {name: (row.optional_text(name) or "").strip() for name in scalars}
    return Row(row.place, row.values | trimmed, row.decimal_marks, row.all_text)
