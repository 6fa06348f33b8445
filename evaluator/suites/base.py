"""The seam between the engine and a kind of evaluation."""

import re
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from evaluator.datasets import where as row_choice
from evaluator.datasets.columns import Columns
from evaluator.datasets.inline import as_written, given_row
from evaluator.datasets.media_columns import MediaColumns
from evaluator.datasets.nested import NotThere, look_up
from evaluator.datasets.placeholders import filled
from evaluator.datasets.rows import Row, read_rows
from evaluator.datasets.template import fill, placeholders
from evaluator.datasets.values import as_text
from evaluator.errors import InputError
from evaluator.job.schema import Params, Section
from evaluator.job.source import JobSource
from evaluator.job.values import Count, Name, Number, Repeats
from evaluator.metrics.base import Metric
from evaluator.records.case import Case
from evaluator.records.media import placed
from evaluator.records.message import Message
from evaluator.solvers.base import OneReply, Solver
from evaluator.suites.shots import Example, Shots, after_shots, as_inline, as_turns, start_of_the_next

_DOUBLED = re.compile(r"\{\{ *([^\W\d][\w.]*) *\}\}")


def refuse_row(error: InputError) -> None:
    """As `on_bad_row`, where none may be left out."""
    raise error


class Suite(Section):
    """A suite's keys in the job file, and its behaviour. Built in the driver and pickled to workers."""

    default_prompt: ClassVar[str] = "{input}"
    input_names: ClassVar[tuple[str, ...]] = ("input",)
    """The placeholders that stand for a case's input."""

    has_users_columns: ClassVar[bool] = False
    """Whether its cases' metadata is whatever the user's file holds, and no code of the suite's reads it."""

    can_wait_for_batches: ClassVar[bool] = True

    suite: Name
    name: Name | None = None
    path: Name | None = None
    system: str | None = None
    prompt: str | None = None
    params: Params = Params()
    max_cases: Count | None = None
    repeats: Repeats | None = None
    samples: Count | None = None
    """Exactly this many for each model, going round the cases as often as it takes."""
    shuffle: bool = True
    part: Literal["train", "held_out"] | None = None
    held_out: Annotated[Number, Field(gt=0)] = 0.3
    """The held-out part's share of the cases or, from 1, their number."""
    metrics: list[Any] = Field(default_factory=list)
    """Beside the suite's own."""
    shots: Shots | None = None
    skip_bad_rows: bool = False
    """Leave out the rows that cannot be scored, in place of refusing the job."""
    where: dict[Name, Any] = Field(default_factory=dict)
    """Only the rows whose columns have these values, or pass these tests."""
    by_length: Name | None = None
    """The column that holds a case's length in tokens. The report then gives the score at each length."""

    @field_validator("where")
    @classmethod
    def _tests_columns(cls, where: dict[str, Any]) -> dict[str, Any]:
        return row_choice.checked(where)

    @field_serializer("metrics")
    def _written_out(self, metrics: list[Any]) -> list[Any]:
        """From Python, a job may hold metrics as objects. A rescore must build the same ones, or refuse."""
        return [
            each.recipe or f"{each.name} (a Python object)"
            if isinstance(each, Metric)
            else getattr(each, "id", each)  # a definition that was given uncalled
            for each in metrics
        ]

    @field_validator("path")
    @classmethod
    def _is_local(cls, path: str | None) -> str | None:
        if path and "://" in path:
            raise ValueError("should be a file on this machine, not an address; download it first")
        return path

    @field_validator("system", "prompt")
    @classmethod
    def _keeps_its_backslashes(cls, text: str | None) -> str | None:
        if text and set(text) & set("\a\b\f\v"):
            raise ValueError(r"holds a control character, as \boxed gives in double quotes; double the backslash")
        return text

    @field_validator("prompt")
    @classmethod
    def _asks_the_question(cls, prompt: str | None) -> str | None:
        if prompt is not None:
            used = placeholders(prompt)
            if unknown := [name for name in used if not cls.may_use(name)]:
                raise ValueError(
                    f"{{{unknown[0]}}} is not a placeholder; use {{input}}, or write {{{{{unknown[0]}}}}} for text"
                )
            if not used and (doubled := _DOUBLED.search(prompt)):
                name = doubled[1] if cls.may_use(doubled[1]) else "input"
                raise ValueError(f"{doubled[0]} is plain text; use single braces, as in {{{name}}}")
            if not used and "{input}" in prompt:
                raise ValueError(r"{input} is plain text right after \word; set it apart")
            if not used:
                raise ValueError("never shows the model the case; add {input}")
        return prompt

    @model_validator(mode="after")
    def _fills_in_the_input(self) -> Self:
        """Beside other placeholders, {{input}} would reach the model as text in place of the question."""
        inputs = {name for name, field in self.fields_by_column.items() if field == "input"}
        if self.prompt and inputs.isdisjoint(placeholders(self.prompt)):
            for doubled in (each for each in _DOUBLED.finditer(self.prompt) if each[1] in inputs):
                raise ValueError(f"its prompt's {doubled[0]} is plain text; use single braces, as in {{{doubled[1]}}}")
        return self

    @model_validator(mode="after")
    def _counted_one_way(self) -> Self:
        if self.samples and self.repeats:
            raise ValueError("has both samples and repeats; keep one")
        return self

    @classmethod
    def may_use(cls, placeholder: str) -> bool:
        return placeholder in cls.input_names

    @property
    def label(self) -> str:
        return self.name or self.suite

    def local_path(self, source: JobSource) -> Path | None:
        return source.path(self.path) if self.path and "://" not in self.path else None

    def expand(self, source: JobSource) -> list["Suite"]:
        """The suites that this entry stands for, each with a name of its own."""
        return [self]

    @abstractmethod
    def cases(self, path: Path | None) -> Iterator[Case]:
        """Yield the cases in the source's order, from `path` if the job names one. Raise InputError for a bad one."""

    def placed_cases(
        self, path: Path | None, answered: bool, on_bad_row: Callable[[InputError], None]
    ) -> Iterator[tuple[str, Case]]:
        """Each case after its place in the source. With `answered`, each must bring its `actual_output`.

        A suite that can go on past a row that makes no case gives its error to `on_bad_row`, which may raise it.
        """
        found = ((f"{path or self.label}: case {number}", case) for number, case in enumerate(self.cases(path), 1))
        for place, case in self.chosen_cases(found):
            if media := case.media:
                columns = MediaColumns({field: [field] for field in media})
                row, read = columns.taken(Row(place, {str(field): listed for field, listed in media.items()}))
                columns.add_to(case, read, row)
            if answered and case.actual_output is None:
                on_bad_row(InputError(f"{place} has no actual_output to score; add it, or add `models` to the job"))
            else:
                yield place, case

    def chosen_cases(self, found: Iterator[tuple[str, Case]]) -> Iterator[tuple[str, Case]]:
        """Those that `where` lets through."""
        return row_choice.chosen(found, self.where, self._columns_of) if self.where else found

    def _columns_of(self, placed_case: tuple[str, Case]) -> tuple[str, dict[str, Any]]:
        place, case = placed_case
        own = {"id": case.id, "input": case.input, "expected_output": case.expected_output, "tags": case.tags}
        return place, own | self.row_of(case)

    def row_of(self, case: Case) -> dict[str, Any]:
        """The columns that `where` may name, beside the case's own fields."""
        return case.metadata

    def selection(self) -> dict[str, Any]:
        """What the job leaves out of the data, which a reader of the report must know too."""
        return {"where": row_choice.spelt(self.where)} if self.where else {}

    @abstractmethod
    def scorers(self, source: JobSource) -> list[Metric]:
        """The metrics for each reply, the headline one first. `source` resolves the paths that the job names."""

    @property
    def generates(self) -> bool:
        """Whether the model writes a reply. Otherwise the options' likelihoods are scored."""
        return True

    @property
    def varies(self) -> bool:
        """Whether `vary` does anything."""
        return False

    def vary(self, case: Case, repeat: int, seed: int) -> Case:
        """The case as one repeat asks it, such as with its options shuffled. Its id and length must stay the same."""
        return case

    def vote(self, case: Case, answer: str) -> str | None:
        """What the answer stands for in every repeat, where `vary` gives it another meaning in each."""
        return None

    def length_of(self, case: Case) -> int | None:
        """Raises ValueError if `by_length` leads to none."""
        if not self.by_length:
            return None
        try:
            if not 0 < (length := float(str(look_up(case.metadata, self.by_length)))) < 2**40:
                raise ValueError(f"it is {length:g}")
        except (NotThere, ValueError) as error:
            raise ValueError(f"`by_length` needs a number of tokens in {self.by_length!r}, but {error}") from None
        return round(length)

    def prompt_size(self, case: Case) -> int | None:
        """The most bytes that `messages` gives, for a suite that makes long prompts only when they are asked."""
        return None

    def case_weight(self, case: Case) -> float:
        """What the case counts for in the suite's figures."""
        return 1.0

    def solver(self) -> Solver:
        """What each sample does, unless the job names a `solver`."""
        return OneReply()

    def around(self, chosen: Solver) -> Solver:
        """What each sample does when the job names this solver."""
        if chosen.needs_a_container:
            raise InputError("it acts in a task's container, which only the suite `harbor` has; use another solver")
        if not self.generates:
            raise InputError(f"{self.label} scores likelihoods, so no reply is written; remove this key")
        return chosen

    def description(self) -> dict[str, Any]:
        """What a reader of the report must know beside the suite's name, such as the split."""
        return {}

    def asked(self) -> dict[str, Any]:
        """Further keys that decide what is asked, which a resume holds to. None stands for a key's default."""
        if not (isinstance(self.shots, Shots) and self.shots.wanted):
            return {}
        return {"shots": self.shots.count or len(self.shots.cases or ()) or "all"}

    @property
    def needs_a_judge(self) -> bool:
        """Whether a job without one is refused. Otherwise judge metrics are skipped."""
        return False

    @property
    def template(self) -> str:
        return self.default_prompt if self.prompt is None else self.prompt

    def turns(self, case: Case) -> list[Message]:
        """The case as the prompt words it."""
        if isinstance(case.input, str):
            text = fill(self.template, dict.fromkeys(self.input_names, case.input))
            return [{"role": "user", "content": text}]
        return case.input

    def shown(self, case: Case) -> list[Message]:
        """Its turns, with its pictures and documents in place."""
        return placed(self.turns(case), case.media) if case.images or case.documents else self.turns(case)

    def after_its_shots(self, case: Case) -> list[Message]:
        return after_shots(case.shots, self.shown(case)) if case.shots else self.shown(case)

    def messages(self, case: Case) -> list[Message]:
        turns = self.after_its_shots(case)
        return [{"role": "system", "content": self.system_for(case)}, *turns] if self.system else turns

    def refuse_columns_in_system(self, case: Case, remedy: str) -> None:
        """For a suite that sends `system` as it is written."""
        for name in placeholders(self.system or ""):
            if filled(written := f"{{{name}}}", case, {}) != written:
                raise InputError(f"`system` names the column {written}, which this suite does not fill in; {remedy}")

    def system_for(self, case: Case) -> str:
        return filled(self.system or "", case, self.fields_by_column)

    @property
    def fields_by_column(self) -> dict[str, str]:
        """The field of a case that each of these names stands for."""
        return dict.fromkeys(self.input_names, "input")

    def end_of_a_plain_reply(self) -> list[str]:
        """After shots, a base model goes on to invent a further case, whose answer would be taken for its own."""
        if not (isinstance(self.shots, Shots) and self.shots.wanted):
            return []
        stop = start_of_the_next(self.template, reasoned=bool(self.shots.reply))
        return [stop] if stop else []

    def shot_cases(self, shots: Shots, source: JobSource) -> Iterator[Case]:
        """Those to pick shots from. With `shots.reply`, each has that column as its `actual_output`."""
        if not (shots.path or shots.cases or shots.split):
            return self.cases(self.local_path(source))
        return map(Columns({"actual_output": shots.reply} if shots.reply else {}).case, self.shot_rows(shots, source))

    def shot_rows(self, shots: Shots, source: JobSource) -> Iterator[Row]:
        if shots.cases:
            written = as_written(source, shots.cases, "shots")
            return (given_row(f"shots[{index}]", case) for index, case in enumerate(written))
        if shots.path:
            return read_rows(source.path(shots.path))
        raise InputError(f"{self.label} has no splits; name the shots' file with `path`")

    def shot_reply(self, case: Case) -> str | None:
        """The right reply, as a shot shows it."""
        return next(iter(case.right_answers), None)

    def shot_group(self, case: Case, column: str) -> Hashable:
        try:
            return ", ".join(case.tags) if column == "tags" else as_text(look_up(case.metadata, column))
        except NotThere as error:
            raise InputError(f"`same` names {column!r}, but {error}") from None

    def shots_as(self, shots: Shots, examples: list[Example]) -> str | list[Message]:
        return as_turns(examples) if shots.layout == "turns" else as_inline(examples, None)
