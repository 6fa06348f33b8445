"""The suite of a declared benchmark."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, ModelWrapValidatorHandler, PrivateAttr, create_model, field_validator, model_validator

from evaluator.datasets.chat import with_system
from evaluator.datasets.ids import identified
from evaluator.datasets.media_columns import MediaColumns
from evaluator.datasets.rows import Row
from evaluator.datasets.shards import ENDINGS
from evaluator.datasets.template import fill, placeholders, with_names
from evaluator.datasets.text_lines import ending_of
from evaluator.datasets.where import chosen
from evaluator.errors import InputError, suggest
from evaluator.job.source import JobSource
from evaluator.job.values import Strings
from evaluator.metrics.base import Metric
from evaluator.metrics.registry import METRICS
from evaluator.records.case import Case
from evaluator.records.media import FIELDS
from evaluator.records.media import Field as MediaField
from evaluator.records.message import Message
from evaluator.suites.abilities import StoredCell
from evaluator.suites.declared.cases import CaseMaker
from evaluator.suites.declared.declaration import Declaration
from evaluator.suites.declared.defaults import with_defaults
from evaluator.suites.declared.figures import basis_for, figures_in
from evaluator.suites.declared.files import SplitFiles
from evaluator.suites.declared.graders import GraderKeys
from evaluator.suites.row_suite import RowSuite, local_or_on_the_hub
from evaluator.suites.shots import Shots, after_shots
from evaluator.suites.wording import Wording

_WEIGHT = "case_weight"
_INTRO = "intro"
_CODE = {"livecodebench": "LiveCodeBench", "mmmu_pro": "MmmuPro", "mrcr": "Mrcr"}


class Benchmark(RowSuite):
    """`suite_class` makes a subclass for each file."""

    declared: ClassVar[Declaration]
    folder: ClassVar[Path]
    """That of the file."""

    subsets: Strings = Field(default_factory=list)
    _shots_given: dict[str, Any] = PrivateAttr(default_factory=dict)
    """What the job itself says of them."""
    _borrows_shots: bool = PrivateAttr(False)

    @model_validator(mode="wrap")
    @classmethod
    def _over_its_defaults(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict):
            return handler(data)
        suite = handler(with_defaults(cls.declared, data))
        given = Shots.spelt_out(data.get("shots"))
        suite._shots_given = given if isinstance(given, dict) else {}
        return suite

    @field_validator("path")
    @classmethod
    def _is_local(cls, path: str | None) -> str | None:
        return local_or_on_the_hub(path)

    @model_validator(mode="after")
    def _names_what_is_declared(self) -> Self:
        declared = self.declared
        known = [*declared.subsets, *declared.groups, *(name for each in declared.groups.values() for name in each)]
        if self.subsets and not declared.subset:
            raise ValueError("has `subsets`, but the benchmark has none; remove it")
        if declared.subsets and (unknown := [name for name in self.subsets if name not in known]):
            raise ValueError(f"`subsets` names '{unknown[0]}', which the benchmark lacks; {suggest(unknown[0], known)}")
        if self.shots and (split := self.shots.split) and split not in declared.splits:
            raise ValueError(f"`shots` names the split '{split}'; {suggest(split, declared.splits)}")
        if unknown := [name for name in self.text_columns if name not in declared.kept]:
            raise ValueError(f"`columns` names '{unknown[0]}'; {suggest(unknown[0], declared.kept)}")
        return self

    def __reduce__(self) -> Any:
        """A worker need not have the file."""
        cls = type(self)
        return _blank, (cls.__name__, cls.declared.model_dump_json(), cls.folder), self.__getstate__()

    @classmethod
    def may_use(cls, placeholder: str) -> bool:
        return placeholder in cls.declared.placeholders

    @property
    def input_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.declared.input_names

    @property
    def label(self) -> str:
        return self.name or type(self).__name__

    @property
    def asked_split(self) -> str:
        return getattr(self, "split", None) or next(iter(self.declared.splits))

    def expand(self, source: JobSource) -> list[Any]:
        """With a local copy, nothing is downloaded unless the job names the shots' split."""
        super().expand(source)
        suite, shots, path = self, self.shots, self.local_path(source)
        if self.label != self.suite:
            suite = suite.model_copy(update={"name": self.label})
        from_source = "split" in self._shots_given or "://" not in self.declared.source
        if from_source or not (path and shots and shots.wanted and shots.split):
            return [suite]
        if self._files(shots.split).beside(path) is not None:
            return [suite]
        if not self._shots_given.get("count"):
            download = f"download them with shots: {{count: {shots.count}, split: {shots.split}}}"
            remedy = f"put them beside it, {download}, or ask without them with shots: 0"
            raise InputError(f"the local copy of {self.label} lacks the benchmark's shots; {remedy}")
        suite = suite.model_copy(update={"shots": shots.model_copy(update={"split": None})})
        suite._borrows_shots = True
        return [suite]

    def warnings(self, path: Path | None) -> list[str]:
        return [f"{self.label}: the job's shots are taken from the other cases"] if self._borrows_shots else []

    def rows(self, path: Path | None) -> Iterator[Row]:
        return (row for row, _ in self._rows(path, self._maker()))

    def placed_cases(
        self, path: Path | None, answered: bool, on_bad_row: Callable[[InputError], None]
    ) -> Iterator[tuple[str, Case]]:
        placed = self._placed(path, answered, on_bad_row)
        return placed if self.declared.ids == "whole_case" else identified(placed, self._columns)

    def _placed(
        self, path: Path | None, answered: bool, on_bad_row: Callable[[InputError], None]
    ) -> Iterator[tuple[str, Case]]:
        maker = self._maker("actual_output" if answered else None)
        weights = self._weights(path, maker) if self.declared.average == "macro" else {}
        media = self.media_columns(sent=not answered)
        for row, subset in self._rows(path, maker):
            try:
                case = self.case_of(row, subset, maker, media)
                if answered and case.actual_output is None:
                    raise row.error("has no actual_output to score; add it, or add `models` to the job")
            except InputError as error:
                on_bad_row(error)
                continue
            if weights:
                case.metadata[_WEIGHT] = weights[subset]
            yield row.place, case

    def prepared(self, row: Row) -> Row:
        """As its columns are to be read."""
        return row

    def selection(self) -> dict[str, Any]:
        """Beyond what the benchmark itself leaves out."""
        own = [name for name in self.leave_out if name not in self.declared.suite_keys.get("leave_out", ())]
        return RowSuite.selection(self.model_copy(update={"leave_out": own}))

    def case_of(self, row: Row, subset: str | None, maker: CaseMaker, media: MediaColumns) -> Case:
        row, attached = media.taken(row)
        return media.add_to(maker.case(row, subset), attached, row)

    @property
    def media_named(self) -> dict[MediaField, list[str]]:
        declared = self.declared.columns
        return {field: declared[field] for field in FIELDS if field in declared} | super().media_named

    def _rows(self, path: Path | None, maker: CaseMaker) -> Iterator[tuple[Row, str | None]]:
        """Those that the job wants. `where` may also name what a case keeps, and its subset."""
        named = [(name, each) for name, columns in self.declared.columns.items() for each in reversed(columns)]

        def columns_of(found: tuple[Row, str | None]) -> tuple[str, dict[str, Any]]:
            row, subset = found
            kept = {name: row.values[column] for name, column in named if column in row.values}
            return row.place, kept | ({str(self.declared.subset): subset} if subset else {}) | row.values

        rows = self._rows_of_subsets(path, maker)
        return chosen(rows, self.where, columns_of) if self.where else rows

    def _rows_of_subsets(self, path: Path | None, maker: CaseMaker) -> Iterator[tuple[Row, str | None]]:
        files, wanted, met = self._files(self.asked_split), self._wanted, set[str]()
        rows = files.from_copy(path) if path else files.from_hub(self.path) if self.path else files.from_source()
        for number, (read, of_its_file) in enumerate(rows):
            row = self.prepared(read)
            if not (number or path or self.path):
                maker.check_columns(row)
            subset = maker.subset_of(row, of_its_file)
            if wanted:
                met |= {subset, self.declared.group_of(subset)} if subset else set()
            if not wanted or subset in wanted:
                yield row, subset
        if absent := [name for name in self.subsets if name not in met]:
            raise InputError(f"`subsets` names '{absent[0]}', which no case is in; {suggest(absent[0], sorted(met))}")

    def _weights(self, path: Path | None, maker: CaseMaker) -> dict[str | None, float]:
        """With these, each group counts the same, and so does each subset within its group."""
        sizes = Counter(subset for _, subset in self._rows(path, maker))
        group_of = {subset: subset and self.declared.group_of(subset) for subset in sizes}
        members = Counter(group_of.values())
        share = sizes.total() / max(len(members), 1)
        return {subset: share / members[group_of[subset]] / size for subset, size in sizes.items()}

    def case_weight(self, case: Case) -> float:
        return float(case.metadata.get(_WEIGHT, 1.0))

    @property
    def _wanted(self) -> set[str]:
        return {subset for name in self.subsets for subset in self.declared.groups.get(name, [name])}

    def _files(self, split: str) -> SplitFiles:
        return SplitFiles(self.declared, self.folder, split, self._wanted)

    def _maker(self, output: str | None = None) -> CaseMaker:
        renamed = self.text_columns | ({"actual_output": output, _INTRO: _INTRO} if output else {})
        return CaseMaker(self.declared, renamed, self._columns, self.choices)

    def shot_cases(self, shots: Shots, source: JobSource) -> Iterator[Case]:
        maker, checked = self._maker(shots.reply), "reply" not in self._shots_given
        media = self.media_columns()
        for row, of_its_file in self._shot_rows(shots, source):
            case = self.case_of(row, maker.subset_of(row, of_its_file), maker, media)
            if not checked and case.actual_output is None:
                row.text(str(shots.reply))  # says what is missing
            checked = True
            # Published shots label their replies, and a model that copied the label would seem to choose A.
            case.actual_output = case.actual_output and case.actual_output.removeprefix("A: ")
            yield case

    def _shot_rows(self, shots: Shots, source: JobSource) -> Iterable[tuple[Row, str | None]]:
        path, usual = self.local_path(source), Shots.spelt_out(self.declared.suite_keys.get("shots", {}))
        if shots.cases:
            return ((self._at_home(row), None) for row in self.shot_rows(shots, source))
        if shots.path:
            file = source.path(shots.path) if "path" in self._shots_given else self.folder / shots.path
            return self._files(usual.get("split") or self.asked_split).from_copy(file)
        if not shots.split:
            return self._rows(path, self._maker())
        files = self._files(shots.split)
        return (path and files.beside(path)) or files.from_source("or name a file in `shots`")

    def turns(self, case: Case) -> list[Message]:
        """A published shot may open with words on its task."""
        turns = self._wording.turns(case)
        return after_shots(f"{case.metadata[_INTRO]}\n\n", turns) if _INTRO in case.metadata else turns

    def messages(self, case: Case) -> list[Message]:
        turns = self.after_its_shots(case)
        if intro := self._declared_text("intro"):
            with suppress(KeyError):  # a local copy may lack the column
                values = {name: str(case.metadata[name]).replace("_", " ") for name in placeholders(intro)}
                turns = after_shots(f"{fill(intro, values)}\n\n", turns)
        return with_system(turns, self.system_for(case)) if self.system else turns

    def _declared_text(self, key: Literal["intro", "protocol"]) -> str | None:
        return getattr(self.declared, key) if self.scoring == "generate" else self.declared.likelihood.get(key)

    @cached_property
    def _wording(self) -> Wording:
        template = with_names(self.template, self.declared.input_names, "input")
        return Wording({}, template, self.choices, self.generates)

    def asked(self) -> dict[str, Any]:
        return super().asked() | {"suite": type(self).__name__, "intro": self._declared_text("intro")}

    @property
    def needs_a_judge(self) -> bool:
        return any(METRICS[name].kind == "judge" for name in self.declared.metric_ids if name in METRICS)

    def description(self) -> dict[str, Any]:
        is_one_file = ending_of(Path(self.declared.source)) in ENDINGS
        file = self.path or (self.declared.source if is_one_file else None)
        described = {"file": Path(file).name} if file else {"split": self.asked_split}
        protocol = self._declared_text("protocol") or (None if self.generates else "likelihood of each option")
        if self.path and "://" in self.path:
            described["file"] = self.path
        if protocol and self.prompt != with_defaults(self.declared, self.model_dump(include={"scoring"})).get("prompt"):
            protocol = "with the job's own prompt"
        shots = self.asked().get("shots") or 0
        if protocol:
            described["protocol"] = f"{shots}-shot {protocol}" if shots != "all" else protocol
        if self.subsets:
            described["subsets"] = " ".join(self.subsets)
        if self.declared.average == "macro":
            described["average"] = f"macro by {self.declared.subset}"
        return described

    def basis(self, path: Path | None, cases: Iterable[Case]) -> dict[str, Any] | None:
        return basis_for(self.declared.metric_ids)

    @classmethod
    def figures(cls, stored: StoredCell) -> dict[str, float | None]:
        return figures_in(stored)


class AnswerBenchmark(Benchmark, GraderKeys):
    """One whose replies are read for an answer of a known kind."""

    @model_validator(mode="after")
    def _has_a_grader_for_it(self) -> Self:
        if self.grader == "llm" and self.declared.answer_kind == "math":
            raise ValueError("the llm grader reads only numbers and letters; remove `grader`")
        if not self.generates and (self.grader != "regex" or self.pattern):
            raise ValueError("has a grader, but no reply to grade when likelihoods are scored; remove it")
        return self

    def scorers(self, source: JobSource) -> list[Metric]:
        kind = self.declared.answer_kind
        return [self.chosen_grader(kind, source)] if kind and self.generates else super().scorers(source)

    @property
    def needs_a_judge(self) -> bool:
        return self.grader == "llm" or super().needs_a_judge

    def description(self) -> dict[str, Any]:
        return super().description() | (self.grader_description() if self.generates else {})


def suite_class(name: str, declared: Declaration, folder: Path) -> type[Benchmark]:
    return _class_of(name, declared.model_dump_json(), folder)


@lru_cache(256)
def _class_of(name: str, declaration: str, folder: Path) -> type[Benchmark]:
    declared = Declaration.model_validate_json(declaration)
    splits = tuple(key for key, split in declared.splits.items() if not split.pattern)
    keys: dict[str, Any] = {"split": (Literal[splits], splits[0])} if len(splits) > 1 else {}
    base = AnswerBenchmark if declared.answer_kind else Benchmark
    if declared.code:
        base = resolve_name(f"{__package__}.{declared.code}:{_CODE[declared.code]}")
    suite: type[Benchmark] = create_model(
        name, __base__=base, __module__=__name__, __doc__=declared.description, **keys
    )
    suite.declared, suite.folder = declared, folder
    return suite


def _blank(name: str, declaration: str, folder: Path) -> Benchmark:
    suite = _class_of(name, declaration, folder)
    return suite.__new__(suite)
