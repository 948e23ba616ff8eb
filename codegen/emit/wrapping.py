"""Breaks long lines of C. It runs last, since the model's name lengthens every symbol."""

import re
import textwrap

COLUMNS = 120
CONTINUATION = " " * 8
_TRAILING_COMMENT = re.compile(r"(?P<code>.*?\S) +(?P<comment>/\*.*\*/)")
# Where to break a line of code, best first. Each is searched for outside strings.
_BREAKS = (r"(?<=[,;]) | (?=&&|\|\||\? |: )", r"(?<==) ", r" ", r"(?<=[(\[])")


def wrapped(source: str) -> str:
    """The same C, with no line longer than COLUMNS."""
    lines: list[str] = []
    in_comment = False
    for line in source.split("\n"):
        in_macro = bool(lines) and lines[-1].endswith("\\")
        if len(line) <= COLUMNS:
            lines.append(line)
        elif in_comment or line.lstrip().startswith("/*"):
            lines += _comment_lines(line)
        else:
            lines += _code_lines(line, in_macro)
        if "/*" in line or "*/" in line:
            in_comment = line.rfind("/*") > line.rfind("*/")
    return "\n".join(lines)


def _indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _comment_lines(line: str) -> list[str]:
    indent = _indent_of(line)
    if line.lstrip().startswith("/*"):
        indent += " "
    is_closed = line.endswith("*/")
    lines = textwrap.wrap(
        line.removesuffix("*/"), COLUMNS, subsequent_indent=f"{indent}* ", break_on_hyphens=False
    )
    if is_closed:
        lines.append(f"{indent}*/")
    return lines


def _code_lines(line: str, in_macro: bool) -> list[str]:
    indent = _indent_of(line)
    commented = _TRAILING_COMMENT.fullmatch(line)
    if commented and not in_macro:
        return wrapped(f"{indent}{commented['comment']}\n{commented['code']}").split("\n")
    ending = " \\" if in_macro or line.lstrip().startswith("#") else ""
    lines = []
    while len(line) > COLUMNS:
        place = _best_break(line, len(indent + CONTINUATION), COLUMNS - len(ending))
        if place is None:
            break
        lines.append(line[:place].rstrip() + ending)
        line = indent + CONTINUATION + line[place:].lstrip()
    return [*lines, line]


def _best_break(line: str, first: int, last: int) -> int | None:
    masked = re.sub(r'"(\\.|[^"\\])*"', lambda string: "_" * len(string[0]), line)
    for pattern in _BREAKS:
        places = [match.start() for match in re.finditer(pattern, masked)]
        places = [place for place in places if first < place <= last]
        if places:
            return places[-1]
    return None
