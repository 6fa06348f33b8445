"""The 58 rules of Pyatkin et al., "Generalizing Verifiable Instruction Following", 2025, as of commit db69a6f.

Several pass text that ignores the instruction, or differ from their prompts. That is kept, so that scores compare.
"""

from evaluator.instructions.ifbench import counts, custom, formats, ratios, repeats, sentences, tables, words

RULES = {
    rule.id: rule
    for family in (counts, custom, formats, ratios, repeats, sentences, tables, words)
    for rule in family.RULES.values()
}
