"""The report as Markdown, in which no name or message can become markup."""

import re

from evaluator.report.model import Report
from evaluator.report.terminal import bill_lines, headline, note_lines, report_tables
from evaluator.report.text_table import Table, printable

# An underscore inside a word is no markup. A dollar sign opens a formula on GitHub.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def to_markdown(report: Report) -> str:
    notes = [f"- {escaped(line.strip())}" for line in (*bill_lines(report), *note_lines(report))]
    blocks = [[f"# {escaped(headline(report))}"], *map(markdown_table, report_tables(report)), notes]
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def markdown_table(table: Table) -> list[str]:
    rule = ["---" if column < table.text_columns else "--:" for column in range(len(table.header))]
    header, *rows = ([escaped(cell) for cell in cells] for cells in (table.header, *table.rows))
    return [f"| {' | '.join(cells)} |" for cells in (header, rule, *rows)]
