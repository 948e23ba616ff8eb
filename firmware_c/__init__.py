"""The C99 kernels. Each is a header, so that the compiler can specialise it to one program."""

import re
from collections.abc import Iterable
from importlib.resources import files

_INCLUDE = re.compile(r'#include "cw_(\w+)\.h"')


def kernel_sources(kernels: Iterable[str]) -> dict[str, str]:
    """The text of these kernels and of all that they include, by kernel name."""
    sources: dict[str, str] = {}
    pending = list(kernels)
    while pending:
        kernel = pending.pop()
        if kernel not in sources:
            sources[kernel] = files(__name__).joinpath(f"cw_{kernel}.h").read_text(encoding="ascii")
            pending += _INCLUDE.findall(sources[kernel])
    return sources
