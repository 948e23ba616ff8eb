"""Numbers, names and users' text as C."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError

MAX_NAME = 40  # characters, so that the longest symbol is still distinct to a C99 compiler
TABLE_COLUMNS = 100
LONGEST_TABLE_ROW = 24  # values; a longer row would not fit on a line
LONGEST_QUOTED = 250  # characters; some A2L and DBC readers stop at 255

_KEYWORDS = """auto break case char const continue default do double else enum extern float for goto
if inline int long register restrict return short signed sizeof static struct switch typedef union
unsigned void volatile while"""
_FURTHER_KEYWORDS = """and asm bool catch class delete explicit false friend mutable namespace new
not operator or private protected public template this throw true try typename using virtual xor"""
# `<name>.h` would hide these from a build that has the firmware folder on its include path.
_HEADERS = """assert complex ctype errno features fenv inttypes limits locale math setjmp signal
stdarg stdbool stddef stdint stdio stdlib string time wchar"""


def is_keyword(name: str) -> bool:
    """Whether a struct's field of this name would not compile, in C or in C++."""
    return name in _KEYWORDS.split() or name in _FURTHER_KEYWORDS.split()


def check_name(name: str) -> str:
    """The name, if it can start every symbol and file of a firmware folder."""
    is_identifier = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) and len(name) <= MAX_NAME
    if not is_identifier or name in _KEYWORDS.split():
        raise InputError(
            f"the name {name!r} is no C identifier. Start with a letter, use at most {MAX_NAME} "
            "letters, digits and underscores, and avoid C's keywords."
        )
    if name.lower() in _HEADERS.split():
        raise InputError(
            f"the name {name!r} would hide the C library's <{name.lower()}.h>. Choose another."
        )
    return name


def literal(value: Any) -> str:
    """An integer, or a piece of C that is already text."""
    # In C, -2147483648 is the negation of a number that does not fit an int.
    return "(-2147483647 - 1)" if value == -(2**31) else str(value)


def comment(text: Any) -> str:
    """Text that cannot end a comment, start one, continue a line or form a trigraph."""
    plain = str(text).encode("unicode_escape").decode("ascii")
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=[*/])|(?<=\?)(?=\?)|(?<=\\)$", " ", plain)


def constant_names(labels: Iterable[Any]) -> list[str]:
    """A distinct, upper-case identifier suffix for each label."""
    names: list[str] = []
    for label in labels:
        text = re.sub(r"^-(?=\d)", "minus_", str(label))
        text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
        name = re.sub(r"[^A-Z0-9]+", "_", text.upper()).strip("_")[:MAX_NAME]
        while not name or name in names:
            name = f"{name}_{len(names)}".lstrip("_")
        names.append(name)
    return names


def initialiser(values: np.ndarray, suffix: str = "") -> str:
    """The body of an array, with whole rows on each line where they fit."""
    has_short_rows = values.ndim > 1 and values.shape[-1] <= LONGEST_TABLE_ROW
    row_length = values.shape[-1] if has_short_rows else 1
    as_text = literal if (values == -(2**31)).any() else str  # which is several times as quick
    row_format = " ".join([f"%s{suffix},"] * row_length) + "\n"
    rows = row_format * (values.size // row_length) % tuple(map(as_text, values.ravel().tolist()))
    # A line takes as many rows as fit, and at least one.
    lines = re.findall(rf"(?s)(.{{1,{TABLE_COLUMNS + 1}}}|[^\n]+)\n", rows)
    return "\n".join("    " + line.replace("\n", " ") for line in lines)


def designated(fields: Mapping[str, Any]) -> str:
    """The body of a struct, with each field named on its own line."""
    return "\n".join(f"    .{name} = {literal(value)}," for name, value in fields.items())


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else line for line in lines]


def if_block(condition: str, body: Iterable[str]) -> list[str]:
    return [f"if ({condition}) {{", *indented(body), "}"]


def quoted(text: Any) -> str:
    """A string for an A2L or a DBC, whose readers agree on neither escapes nor encodings."""
    plain = str(text).replace("\\", "/").encode("unicode_escape").decode("ascii")
    plain = plain.replace("\\", "%").replace('"', "'").replace(";", ",")
    return f'"{comment(plain)[:LONGEST_QUOTED]}"'
