"""Bytes as text. A byte-order mark wins, and otherwise the stated encoding holds."""

import io
from collections.abc import Iterator
from pathlib import Path

import webencodings

from crankwise.codegen.errors import InputError
from crankwise.trainer.readers.limits import MB

# Parsing a block of short numbers takes some twenty times its size.
BLOCK_BYTES = 4 * MB
# A record of 70,000 samples in one line takes 2 MB.
MAX_LINE_BYTES = 16 * MB
DOS_END_OF_FILE = "\x1a"


def decode(data: bytes, encoding: str) -> str:
    return webencodings.decode(data, encoding)[0]


def text_blocks(path: Path, encoding: str) -> Iterator[str]:
    """The file as `decode` gives it, in blocks of whole lines that all end in a line feed."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    rest = ""
    with path.open("rb") as file:
        texts, _ = webencodings.iter_decode(iter(lambda: file.read(BLOCK_BYTES), b""), encoding)
        for text in texts:
            whole_lines, ending, rest = (rest + newlines.decode(text)).rpartition("\n")
            if len(rest) > MAX_LINE_BYTES:
                raise InputError(
                    f"{path} has a line of more than {MAX_LINE_BYTES // MB} MB. "
                    "Export it with a sample or a record in each line."
                )
            if ending:
                yield whole_lines + ending
    if rest.strip(DOS_END_OF_FILE):
        yield rest.rstrip(DOS_END_OF_FILE) + "\n"


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    for block in text_blocks(path, encoding):
        yield from io.StringIO(block)


def did_not_decode(text: str) -> bool:
    """Decoding leaves a replacement character for each byte that the encoding does not have."""
    return "\N{REPLACEMENT CHARACTER}" in text


def undecoded_message(text: str) -> str:
    return (
        f"{text!r} did not decode, so the file is in another encoding. Name it as [data] encoding "
        'or --encoding, such as "windows-1252", or save the file as UTF-8.'
    )
