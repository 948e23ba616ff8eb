"""`model.json`: a line for each field or stage, so that it diffs well, and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from crankwise.codegen.errors import InputError
from crankwise.codegen.ir.migration import from_format_1

FORMAT_VERSION = 2
REMEDY = "Restore it, or train again."

Stored = TypeVar("Stored", bound=BaseModel)


def _checksum(fields: dict[str, Any]) -> str:
    """Of the values and not the text, so that another layout or line ending is no damage."""
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]


def text_of(fields: dict[str, Any]) -> str:
    lines = []
    for key, value in (fields | {"checksum": _checksum(fields)}).items():
        if key != "classes" and isinstance(value, list) and value:
            items = ",\n".join(f"  {json.dumps(item, separators=(',', ':'))}" for item in value)
            text = f"[\n{items}\n ]"
        else:
            text = json.dumps(value)
        lines.append(f' "{key}": {text}')
    return "{\n" + ",\n".join(lines) + "\n}\n"


def load(path: Path, kind: type[Stored]) -> Stored:
    """Read a stored program of any released format."""
    try:
        stored = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). {REMEDY}") from None
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if version not in (1, FORMAT_VERSION):
        raise InputError(
            f"{path} has format_version {version}, and this crankwise reads 1 to {FORMAT_VERSION}. "
            "Upgrade crankwise if the file comes from a newer one; otherwise train again."
        )
    if stored.pop("checksum", None) != _checksum(stored):
        raise InputError(
            f"{path} has changed since it was written, as its checksum shows. {REMEDY}"
        )
    if version == 1:
        try:
            stored = from_format_1(stored)
        except (LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged ({error!r}). {REMEDY}") from None
    try:
        return kind.model_validate(stored)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "the program"
        cause = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"{path} is damaged at {where}: {cause}. {REMEDY}") from None
