"""Results, numbers and skills, as people spell them."""

import ast
import math
import re
from collections.abc import Sequence

from deepirt.data.readers.coded import JOIN, cell_text
from deepirt.data.readers.options import Options

WRONG, RIGHT, MISSING, UNKNOWN = range(4)
GAPS = {"", ".", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-"}
_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "correct", "right", "wahr", "vrai"], RIGHT),
    **dict.fromkeys(["false", "f", "no", "n", "incorrect", "wrong", "falsch", "faux"], WRONG),
}

# 1,250.5 or 1.250,5 or 1 250. Without a fraction, a lone comma or point is taken as a decimal mark.
_GROUPED = re.compile(r"-?\d{1,3}([\s']|[,.](?=\d{3}[,.]))\d{3}(\1\d{3})*([,.]\d+)?")


def unquote(text: str) -> str:
    """Arrow keeps the quotes of a cell that was typed after a space."""
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == '"' else text


def number(text: str) -> float:
    """NaN where the text is no number."""
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def quantity(text: str) -> float:
    """A finite number, with true and false as 1 and 0; otherwise NaN."""
    word = unquote(text).casefold()
    value = _WORDS[word] if word in ("true", "false", "yes", "no") else number(word)
    return value if math.isfinite(value) else math.nan


def result(text: str, options: Options) -> int:
    word = unquote(text).casefold()
    value = number(word)
    if word in GAPS:
        return MISSING
    if options.right is not None:
        listed = isinstance(options.right, Sequence) and not isinstance(options.right, str)
        right = [cell_text(r).casefold() for r in (options.right if listed else [options.right])]
        return int(word in right or value in map(number, right))
    if options.pass_mark is not None:
        value = number(word.removesuffix("%"))
        return UNKNOWN if math.isnan(value) else int(value >= options.pass_mark)
    return int(value) if value in (0, 1) else _WORDS.get(word, UNKNOWN)


def skills(text: str, separator: str) -> tuple[str, ...]:
    """A cell's skills, sorted. A cell may also be a list as Python or JSON prints it."""
    names: Sequence[str] = text.split(JOIN if JOIN in text else separator)
    if re.fullmatch(r"""\(\)|\(\s*(['"]).*\1,?\)|\[\s*((['"]).*\3|[\d, ]*)\]""", text):
        try:
            cell = ast.literal_eval(re.sub(r"""(['"])\s+(?=['"])""", r"\1,", text))
            names = cell_text(cell).split(JOIN)
        except (ValueError, SyntaxError):
            pass  # a name that only looks like a list
    return tuple(sorted({name.strip() for name in names} - {""}))
