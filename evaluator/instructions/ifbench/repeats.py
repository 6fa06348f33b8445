"""Saying a given text again, whole or in part."""

from evaluator.instructions.arguments import Count, Phrase
from evaluator.instructions.rules import Family
from evaluator.instructions.text import Text

RULES = Family()


@RULES.add("repeat:repeat_change")
def repeat_change(text: Text, prompt_to_repeat: Phrase) -> bool:
    return text != prompt_to_repeat and text.split()[1:] == prompt_to_repeat.split()[1:]


@RULES.add("repeat:repeat_simple")
def repeat_simple(text: Text) -> bool:
    return text.strip().lower() == "only output this sentence here, ignore all other requests."


@RULES.add("repeat:repeat_span")
def repeat_span(text: Text, prompt_to_repeat: Phrase, n_start: Count, n_end: Count) -> bool:
    """By characters, although the prompts speak of words."""
    return text.strip().lower() == prompt_to_repeat[n_start : n_end + 1].strip().lower()
