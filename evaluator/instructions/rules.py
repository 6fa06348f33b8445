"""A rule is a function of a text and its annotated arguments. An instruction is a rule with its arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from evaluator.errors import suggest
from evaluator.instructions.english.resources import Resource
from evaluator.instructions.text import Text

_Check = TypeVar("_Check", bound=Callable[..., bool])


@dataclass(frozen=True)
class Rule:
    id: str
    check: Callable[..., bool]
    readers: dict[str, Callable[[object], object]]
    """By the argument's name."""
    needs: tuple[Resource, ...]

    def given(self, kwargs: Mapping[str, Any]) -> "Instruction":
        """Null entries are padding. Raises ValueError for any other that is not right."""
        for name, value in kwargs.items():
            if value is not None and name not in self.readers:
                remedy = suggest(name, self.readers) if self.readers else "remove it"
                raise ValueError(f"{self.id} takes no '{name}'; {remedy}")
        return Instruction(self, {name: self._read(name, kwargs.get(name)) for name in self.readers})

    def _read(self, name: str, value: object) -> object:
        try:
            return self.readers[name](value)
        except ValueError as valid:
            found = "is missing" if value is None else f"is {value!r:.60}"
            raise ValueError(f"'{name}' of {self.id} {found}; it should be {valid}") from None


@dataclass(slots=True)
class Instruction:
    rule: Rule
    arguments: dict[str, object]

    @property
    def id(self) -> str:
        return self.rule.id

    def passes(self, text: Text) -> bool:
        return self.rule.check(text, **self.arguments)


class Family(dict[str, Rule]):
    """The rules of one module, by id."""

    def add(self, rule_id: str, *needs: Resource) -> Callable[[_Check], _Check]:
        def register(check: _Check) -> _Check:
            kinds = {name: kind for name, kind in check.__annotations__.items() if name not in ("text", "return")}
            self[rule_id] = Rule(rule_id, check, {name: kind.__metadata__[0] for name, kind in kinds.items()}, needs)
            return check

        return register
