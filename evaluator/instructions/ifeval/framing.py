"""How a response starts and ends, and what it is made of."""

from evaluator.instructions.arguments import Trimmed
from evaluator.instructions.ifeval.lengths import divided
from evaluator.instructions.rules import Family
from evaluator.instructions.text import Text

RULES = Family()


@RULES.add("combination:two_responses")
def two_responses(text: Text) -> bool:
    responses = divided(text, "******")
    return responses is not None and len(responses) == 2 and responses[0] != responses[1]


@RULES.add("combination:repeat_prompt")
def repeat_prompt(text: Text, prompt_to_repeat: Trimmed) -> bool:
    return text.strip().lower().startswith(prompt_to_repeat.lower())


@RULES.add("startend:end_checker")
def end_checker(text: Text, end_phrase: Trimmed) -> bool:
    return text.strip().strip('"').lower().endswith(end_phrase.lower())


@RULES.add("startend:quotation")
def quotation(text: Text) -> bool:
    trimmed = text.strip()
    return len(trimmed) > 1 and trimmed[0] == trimmed[-1] == '"'
