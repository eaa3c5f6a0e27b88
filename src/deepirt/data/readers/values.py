"""Results, numbers and skills, as people spell them."""

import ast
import math
import re
import unicodedata
from collections.abc import Sequence

from deepirt.data.readers.coded import JOIN, cell_text
from deepirt.data.readers.options import Options

WRONG = 0
RIGHT = 1
MISSING = 2
UNKNOWN = 3
GAPS = {"", ".", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-"}
_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "correct", "right", "wahr", "vrai"], RIGHT),
    **dict.fromkeys(["false", "f", "no", "n", "incorrect", "wrong", "falsch", "faux"], WRONG),
}

# 1,250.5 or 1.250,5 or 1 250. Without a fraction, a lone comma or point is taken as a decimal mark.
_GROUPED = re.compile(r"-?\d{1,3}([\s']|[,.](?=\d{3}[,.]))\d{3}(\1\d{3})*([,.]\d+)?")
_CLOCK_SPAN = re.compile(r"()(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")  # 1:02:03 or 2:03
_ISO_SPAN = re.compile(r"P(?:(\d+)D)?T(?:([\d.]+)H)?(?:([\d.]+)M)?(?:([\d.]+)S)?")  # PT2M3S
_PRINTED_LIST = re.compile(r"""\(\)|\(\s*(['"]).*\1,?\)|\[\s*((['"]).*\3|[\d, ]*)\]""")


def unquote(text: str) -> str:
    """Arrow keeps the quotes of a cell that was typed after a space."""
    quoted = len(text) > 1 and text[0] == text[-1] == '"'
    return text[1:-1].strip() if quoted else text


def is_gap(text: str) -> bool:
    return unquote(text).casefold() in GAPS


def number(text: str) -> float:
    """NaN where the text is no number."""
    if not text.isascii():  # full-width digits, or a typeset minus
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    grouped = _GROUPED.fullmatch(text)
    if grouped:
        text = text.replace(grouped[1], "")
    if "_" in text:  # which Python would skip
        return math.nan
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def quantity(text: str) -> float:
    """A finite number, true or false as 1 or 0, or a span of time in seconds; otherwise NaN."""
    text = unquote(text)
    if text.casefold() in ("true", "false", "yes", "no"):
        return _WORDS[text.casefold()]
    span = _CLOCK_SPAN.fullmatch(text) or _ISO_SPAN.fullmatch(text)
    if span:
        days, hours, minutes, seconds = (number(amount or "0") for amount in span.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    value = number(text)
    return value if math.isfinite(value) else math.nan


def result(text: str, options: Options) -> int:
    """WRONG, RIGHT, MISSING or UNKNOWN."""
    word = unquote(text).casefold()
    if word in GAPS:
        return MISSING
    value = number(word)
    if options.right is not None:
        several = isinstance(options.right, Sequence) and not isinstance(options.right, str)
        right = [cell_text(r).casefold() for r in (options.right if several else [options.right])]
        return int(word in right or any(value == number(r) for r in right))
    if options.pass_mark is not None:
        score = number(word.removesuffix("%"))
        return UNKNOWN if math.isnan(score) else int(score >= options.pass_mark)
    return int(value) if value in (0, 1) else _WORDS.get(word, UNKNOWN)


def is_result(text: str) -> bool:
    """Whether the text says right or wrong, with no setting."""
    return result(text, Options()) in (WRONG, RIGHT)


def is_sequence(text: str) -> bool:
    """Whether a cell was a list, or is one as Python or JSON prints it."""
    return JOIN in text or bool(_PRINTED_LIST.fullmatch(text))


def skills(text: str, separator: str) -> tuple[str, ...]:
    """A cell's skills, sorted."""
    names = text.split(JOIN if JOIN in text else separator)
    if _PRINTED_LIST.fullmatch(text):
        with_commas = re.sub(r"""(['"])\s+(?=['"])""", r"\1,", text)  # NumPy prints none
        try:
            names = cell_text(ast.literal_eval(with_commas)).split(JOIN)
        except (ValueError, SyntaxError):
            names = text.split(separator)  # a name that only looks like a list
    return tuple(sorted({name.strip() for name in names} - {""}))
