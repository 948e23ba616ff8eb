"""How much a file may hold. Each is checked before reading, since a small file can expand."""

from pathlib import Path

import numpy as np

from crankwise.codegen.errors import InputError

MB = 10**6
# A table with a record in each row has a column for each sample.
MAX_CHANNELS = 70_000
# Of what is read in pieces: 14 hours of two channels at 100 kHz.
MAX_VALUES = 10_000_000_000
# Of what its library can only read whole: 3.2 GB as float64.
MAX_VALUES_AT_ONCE = 400_000_000
MAX_BYTES_AT_ONCE = 8 * MAX_VALUES_AT_ONCE
# What polars takes for one block of text or piece of Parquet, with its threads.
HEADROOM_BYTES = 150 * MB


def check_headroom() -> None:
    """Raise MemoryError now if a cap leaves polars no room, since it would end the process."""
    np.empty(HEADROOM_BYTES, dtype=np.uint8)  # never touched, so it costs nothing


def check_size(path: Path, values: int, channels: int, limit: int = MAX_VALUES) -> None:
    if channels > MAX_CHANNELS:
        raise InputError(
            f"{path} has {channels} channels, and the limit is {MAX_CHANNELS}. Export fewer."
        )
    if values > limit:
        raise InputError(f"{path} holds {values:,} values, and the limit is {limit:,}. Split it.")


def check_expanded(path: Path, expanded_bytes: int, limit: int = MAX_BYTES_AT_ONCE) -> None:
    """For an archive, with the size that its directory states."""
    if expanded_bytes > limit:
        raise InputError(
            f"{path} expands to {expanded_bytes // MB} MB, "
            f"and the limit for its format is {limit // MB} MB. Split it."
        )
