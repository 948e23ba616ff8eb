"""A trigger wheel, as `[data]` and `[target]` describe it."""

import re
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
)


def _wheel(text: Any) -> Any:
    if isinstance(text, tuple | list):
        text = "-".join(map(str, text))
    found = re.fullmatch(r"(\d+)(?: *[-–−] *(\d+))?", str(text).strip())
    if not found or not 4 <= int(found[1]) <= 7200 or 4 * int(found[2] or 0) > int(found[1]):
        raise ValueError(
            'write a wheel as "60-2", its positions less its missing teeth, and an encoder as "360"'
        )
    return int(found[1]), int(found[2] or 0)


Wheel = Annotated[tuple[int, int], BeforeValidator(_wheel)]
