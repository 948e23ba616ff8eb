"""The Universal File Format's functions (data sets 58 and 58b), through pyuff."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.channel import Channel, Raster
from crankwise.trainer.readers.decoding import decode
from crankwise.trainer.readers.recording import Recording

FUNCTION_SET = 58
TIME_RESPONSE = 1  # among the kinds of function
GENERAL_FUNCTION = 0
TIME_AXIS = 17  # among the kinds of axis
EVEN_SPACING = 1
# A function's header has 11 lines after that of its number.
_HEADER = re.compile(rb"    -1 *\r?\n    58(?:b[^\n]*| *\r?)\n((?:[^\n]*\n){11})")
_CLOSED = re.compile(rb"    -1[\s\x1a]*\Z")
CLOSING_BYTES = 200
NAME_LINE = 0
ABSCISSA_LINE = 7
ORDINATE_LINE = 8
UNIT_COLUMNS = slice(47, 68)


@dataclass(frozen=True)
class _Texts:
    name: str
    time_unit: str
    unit: str


def _header_texts(content: bytes, encoding: str) -> list[_Texts]:
    """Each function's name and units. pyuff would read them as UTF-8, whatever they are in."""

    def stated(text: str) -> str:
        return "" if text.strip().upper() == "NONE" else text.strip()

    texts = []
    for header in _HEADER.findall(content):
        lines = decode(header, encoding).split("\n")
        texts.append(
            _Texts(
                name=stated(lines[NAME_LINE]),
                time_unit=stated(lines[ABSCISSA_LINE][UNIT_COLUMNS]),
                unit=stated(lines[ORDINATE_LINE][UNIT_COLUMNS]),
            )
        )
    return texts


def _channel(number: int, function: dict[str, Any], texts: _Texts) -> Channel:
    count = function["num_pts"]
    if len(function["data"]) < count:
        raise ValueError(f"it holds {len(function['data'])} of the {count} samples that it states")
    time_unit = texts.time_unit or "s"
    axis: Raster | Channel | None
    if function["abscissa_spacing"] == EVEN_SPACING:
        axis = Raster.stated(function["abscissa_inc"], function["abscissa_min"], time_unit)
    else:
        axis = Channel("time", function["x"][:count], time_unit)
    point = function["rsp_ent_name"]
    return Channel(
        texts.name or str(number),
        function["data"][:count],
        texts.unit,
        axis=axis,
        aliases=() if point in ("", "NONE") else (point,),
    )


def _is_time_history(function: dict[str, Any]) -> bool:
    kind = function["func_type"]
    is_against_time = function["abscissa_spec_data_type"] == TIME_AXIS
    is_history = kind == TIME_RESPONSE or (kind == GENERAL_FUNCTION and is_against_time)
    return is_history and function["data"].dtype.kind == "f"


def read_uff(path: Path, options: ReadOptions) -> Recording:
    import pyuff

    content = path.read_bytes()
    # pyuff passes over a last set that is not closed.
    if not _CLOSED.search(content[-CLOSING_BYTES:]):
        raise ValueError("its last data set is incomplete")
    all_texts = _header_texts(content, options.encoding)
    del content
    file = pyuff.UFF(str(path))
    places = [place for place, kind in enumerate(file.get_set_types()) if kind == FUNCTION_SET]
    if len(places) != len(all_texts):
        raise ValueError("one of its data sets is incomplete")
    channels: list[Channel] = []
    for place, texts in zip(places, all_texts, strict=True):
        function = file.read_sets(place)
        if _is_time_history(function):
            channels.append(_channel(len(channels) + 1, function, texts))
    recording = Recording(path, channels)
    if not channels:
        raise recording.error("it holds no time history. Export the signals as data set 58.")
    return recording
