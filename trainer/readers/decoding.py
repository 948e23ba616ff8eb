"""Bytes as text. A byte-order mark wins, and otherwise the stated encoding holds."""

import webencodings

ENCODING_ADVICE = (
    'Set [data] encoding, or --encoding, to that of the file, such as "windows-1252". '
    "Or save it as UTF-8."
)


def decode(data: bytes, encoding: str) -> str:
    return webencodings.decode(data, encoding)[0]


def did_not_decode(text: str) -> bool:
    """Decoding leaves a replacement character for each byte that the encoding does not have."""
    return "\N{REPLACEMENT CHARACTER}" in text


def undecoded_message(text: str) -> str:
    return f"{text!r} has bytes that its encoding does not have. {ENCODING_ADVICE}"
