"""What a broken sensor or driver does to ADC counts: to records, a row each, or to one stream."""

import numpy as np


def _clipped(counts, rng, used):
    peaks = np.abs(counts[:, used]).max(axis=1, keepdims=True)
    return np.clip(counts * (4 * 2048 / peaks), -2048, 2047)


def _stuck(counts, rng, used):
    """From somewhere in the first half of the samples that are used."""
    first = rng.integers(used.start, (used.start + used.stop) // 2, (len(counts), 1))
    return np.where(
        np.arange(counts.shape[1]) >= first, np.take_along_axis(counts, first, axis=1), counts
    )


FAULTS = {
    "unplugged": lambda counts, rng, used: rng.normal(7, 0.7, counts.shape),
    "stuck": _stuck,
    "stuck at a rail": lambda counts, rng, used: np.full(counts.shape, 2047),
    "clipped": _clipped,
    "pure noise": lambda counts, rng, used: (
        rng.normal(size=counts.shape) * counts[:, used].std(axis=1, keepdims=True)
    ),
}


def broken(name, counts, program):
    used = slice(program.front[0].start, program.front[0].stop)
    return (
        FAULTS[name](counts.astype(float), np.random.default_rng(0), used).round().astype(np.int16)
    )
