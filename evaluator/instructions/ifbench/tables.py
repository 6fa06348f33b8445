"""The custom rules that ask for CSV."""

import csv
import io
import re
from itertools import islice

from evaluator.instructions.rules import Family
from evaluator.instructions.text import (
    Text,
)

RULES = Family()

# The csv module's default. Its own limit is one for the whole process, and reading a data file raises it.
_LONGEST_FIELD = 131_072
_SPECIAL = re.compile(r"[^\w\s]")


@RULES.add("custom:csv_city")
def csv_city(text: Text) -> bool:
    records = _records(text, 8)
    return records[:1] == [["ID", "Country", "City", "Year", "Count"]] and all(len(record) == 5 for record in records)


@RULES.add("custom:csv_special_character")
def csv_special_character(text: Text) -> bool:
    if not _has_header(text, ["ProductID", "Category", "Brand", "Price", "Stock"], r",[ \t]*"):
        return False
    for record in _records(_keeping_quotes(text), 15)[1:]:
        if len(record) != 5:
            return False
        if any(map(_quotes_a_special_character, record)):
            return True
    return False


@RULES.add("custom:csv_quotes")
def csv_quotes(text: Text) -> bool:
    if not _has_header(text, ["StudentID", "Subject", "Grade", "Semester", "Score"], r"\t *"):
        return False
    records = _records(_keeping_quotes(text), 4, "\t")
    fields = (field.strip() for record in records for field in record)
    return {len(record) for record in records} == {5} and all(field[:1] == field[-1:] == '"' for field in fields)


def _records(text: str, count: int, delimiter: str = ",") -> list[list[str]]:
    """Empty unless the text is readable and has exactly `count` of them."""
    try:
        records = list(islice(csv.reader(io.StringIO(text), delimiter=delimiter), count + 1))
    except csv.Error:
        return []
    readable = all(len(field) <= _LONGEST_FIELD for record in records for field in record)
    return records if readable and len(records) == count else []


def _has_header(text: str, names: list[str], separator: str) -> bool:
    header = separator.join(f'(?:{name}|"{name}")' for name in names)
    return re.fullmatch(header, text.partition("\n")[0].strip()) is not None


def _keeping_quotes(text: str) -> str:
    """Tripled, the quotes around a field come out of the reader as part of it."""
    return text.replace('"', '"""')


def _quotes_a_special_character(field: str) -> bool:
    line = field.partition("\n")[0]
    return line.startswith('"') and _SPECIAL.search(line[1 : line.rfind('"')]) is not None
