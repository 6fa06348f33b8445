"""Fills a prompt in with a case that was made of a row."""

from evaluator.datasets.chat import with_last_question
from evaluator.datasets.columns import Columns
from evaluator.datasets.nested import name_key
from evaluator.datasets.template import fill, placeholders
from evaluator.records.case import Case
from evaluator.records.message import Message
from evaluator.suites.choices import ASKS_FOR_ONE, ASKS_FOR_SEVERAL, SEVERAL, Choices, lettered, options_of, question_of


class Wording:
    def __init__(self, mapping: dict[str, str], template: str, choices: Choices | None, generates: bool) -> None:
        used = placeholders(template)
        self._template, self._choices = template, choices
        self._listings = [name for name in used if choices and name in choices.placeholders]
        others = [name for name in used if name not in self._listings]
        self.columns = Columns(mapping, " ".join(f"{{{name}}}" for name in others))
        sources = [mapping.get(name, name) for name in self.columns.extras]
        self.names_an_option = choices is not None and any(_within(name, choices) for name in sources)
        """Whether the prompt takes options straight from their columns, as `{choices[0]}` does."""
        self.shows_options = bool(self._listings) or self.names_an_option
        self._adds_options = bool(choices) and generates and not self.shows_options
        self._only_the_input = set(used) == {"input"} and (self._adds_options or not choices)
        if self._adds_options and not self.columns.shows_the_input:
            self._template, self._listings, self._adds_options = f"{template}\n\n{{choices}}", ["choices"], False

    def turns(self, case: Case) -> list[Message]:
        asks_for_several = self._template == ASKS_FOR_ONE and case.metadata.get(SEVERAL)
        template = ASKS_FOR_SEVERAL if asks_for_several else self._template
        if self._only_the_input and isinstance(case.input, str):  # the usual case, and the one that must be quick
            return [{"role": "user", "content": fill(template, {"input": case.input})}]
        asked = question_of(case) if self._choices and not self._adds_options else case.input
        turns = [{"role": "user", "content": asked}] if isinstance(asked, str) else asked
        if self._template == "{input}":
            return turns
        listings = {name: lettered(options_of(case)) for name in self._listings}
        return with_last_question(turns, lambda text: fill(template, self.columns.values(case, text) | listings))


def _within(name: str, choices: Choices) -> bool:
    starts = tuple(name_key(column) + step for column in choices.column for step in ".[")
    return f"{name_key(name)}.".startswith(starts)
