"""How a recording or a label table is read."""

import codecs
from contextlib import suppress
from typing import Annotated, Literal

import webencodings
from pydantic import AfterValidator

from crankwise.codegen.errors import InputError
from crankwise.trainer import units
from crankwise.trainer.config.section import Section


def check_encoding(name: str) -> str:
    """The standard name of an encoding. Python's spellings, such as `latin_1`, count too."""
    spellings = [name]
    with suppress(LookupError, ValueError):
        spellings.append(codecs.lookup(name).name.removesuffix("-sig").replace("16-", "16"))
    for spelling in spellings:
        encoding = webencodings.lookup(spelling)
        if encoding and encoding.name != "replacement":
            return encoding.name
    raise InputError(
        f"{name!r} is no encoding that crankwise knows. "
        'Usual ones are "utf-8", "windows-1252", "windows-1251", "shift_jis" and "gbk".'
    )


def check_time_unit(unit: str) -> str:
    if units.size_of(unit, units.TIME) is None:
        raise InputError(f'{unit!r} is no unit of time. Use "s", "ms", "us", "ns" or "min".')
    return unit


Encoding = Annotated[str, AfterValidator(check_encoding)]
TimeUnit = Annotated[str, AfterValidator(check_time_unit)]


class ReadOptions(Section):
    """What a file does not say about itself."""

    decimal: Literal[".", ","] | None = None
    encoding: Encoding = "utf-8"
    """Of text with no byte-order mark."""
    time_unit: TimeUnit | None = None
    """Of time stamps whose unit is missing or unknown."""

    @classmethod
    def from_flags(
        cls, decimal: str | None = None, encoding: str | None = None, time_unit: str | None = None
    ) -> "ReadOptions":
        """For the commands that read no config. A bad value raises a plain `InputError`."""
        if decimal not in (None, ".", ","):
            raise InputError(f'{decimal!r} is no decimal mark. Use "." or ",".')
        return cls.model_validate(
            {
                "decimal": decimal,
                "encoding": check_encoding(encoding or "utf-8"),
                "time_unit": check_time_unit(time_unit) if time_unit else None,
            }
        )
