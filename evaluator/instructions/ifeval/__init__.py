"""The 25 rules of Zhou et al., "Instruction-Following Evaluation for Large Language Models", 2023.

Where a rule and the wording of its prompts disagree, the rule is kept, since published scores come from it.
"""

from evaluator.instructions.ifeval import detectable, framing, keywords, language, lengths

RULES = {**detectable.RULES, **framing.RULES, **keywords.RULES, **language.RULES, **lengths.RULES}
