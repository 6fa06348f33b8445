"""Finds numbers written in digits, and gives each value one spelling."""

import re
from fractions import Fraction

SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_MAX_DIGITS = 200

NUMERAL = re.compile(
    r"""
    (?=[-.\d])(?<![\w^])(?<!\d\.)(?<!\^-)
    (?P<sign>(?<![)%-])(?<![\d)%]\ )-)?           # After a value, a hyphen is a subtraction or a range.
    (?:
        (?P<hour>\d\d?):(?P<minute>\d\d)(?!\d)
      | (?:(?P<whole>\d++)\ {1,2}(?=\d\d?/\d))?
        (?P<digits>
            (?:[1-9]\d{0,2}(?:(?:,\d\d)?(?:,\d{3})+|(?:\ \d{3})+)(?!\d)|\d++)(?:\.\d++)?
          | \.\d++
        )
        (?:\ ?/\ ?(?P<denominator>\d++(?:,\d{3})*(?:\.\d++)?))?
        (?:(?:e|\ {0,2}[*x]\ {0,2}10\^)(?P<exponent>[-+]?\d++))?
        (?:\ {0,2}(?P<scale>hundred|thousand|million|billion|trillion|(?<=\d)k)\b)?
    )
    """,
    re.VERBOSE | re.ASCII,
)
"""Expects plain, lower-case text."""


def value_of(numeral: re.Match[str]) -> str | None:
    """The canonical form, or None for a division by zero or an absurd size."""
    written = numeral[0]
    if len(written) > _MAX_DIGITS:
        return None
    sign, hour, minute, whole, digits, denominator, exponent, scale = numeral.groups()
    if hour:
        return str(int(hour)) if minute == "00" else f"{int(hour)}:{minute}"
    digits = digits.replace(",", "").replace(" ", "")
    before = numeral.string[: numeral.start()]
    negative = sign or before.endswith(("negative ", "is minus ")) or before.lstrip() == "minus "
    if not (denominator or exponent or scale):
        return _tidy(digits, negative=bool(negative))
    divisor = Fraction(denominator.replace(",", "")) if denominator else 1
    if not divisor or abs(int(exponent or 0)) > _MAX_DIGITS:
        return None
    value = (int(whole or 0) + Fraction(digits) / divisor) * Fraction(10) ** int(exponent or 0)
    value *= 1000 if scale == "k" else SCALES.get(scale, 1)
    return canonical(-value if negative else value)


def canonical(value: Fraction) -> str:
    """A decimal without needless zeros where one is exact, or else a fraction in lowest terms."""
    places = value.denominator.bit_length()
    scaled, remainder = divmod(abs(value.numerator) * 10**places, value.denominator)
    if remainder:
        return str(value)
    digits = str(scaled).zfill(places)
    return _tidy(f"{digits[:-places]}.{digits[-places:]}", negative=value < 0)


def _tidy(digits: str, *, negative: bool) -> str:
    whole, _, decimals = digits.partition(".")
    whole, decimals = whole.lstrip("0") or "0", decimals.rstrip("0")
    size = f"{whole}.{decimals}" if decimals else whole
    return f"-{size}" if negative and size != "0" else size
