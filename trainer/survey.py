"""The little that is remembered of each run's signal while the campaign is read."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats
from crankwise.trainer.cutting import Run
from crankwise.trainer.polarity import Excerpt, excerpt_of

FINGERPRINT_BITS = 256  # at most
FEWEST_FINGERPRINT_BITS = 48  # with fewer, different records could match by chance
PROFILE_SEGMENTS = 36  # 20 degrees each, about as long as a valve rings


@dataclass
class Survey:
    """The lists of arrays have one for each run, with a row for each of its records."""

    first: Run | None = None
    """The first run, without its samples."""
    extremes: list[Floats] = field(default_factory=list)
    """Shaped (record, lowest or highest, channel)."""
    levels: list[Floats] = field(default_factory=list)
    """Standard deviations, shaped (record, channel)."""
    profiles: list[Floats] = field(default_factory=list)
    """The log envelope over the record, shaped (record, segment, channel)."""
    originals: list[int] = field(default_factory=list)
    """For each run, the first run with the same records, which is most often itself."""
    excerpts: list[Excerpt] = field(default_factory=list)
    """Of the runs that have pressure."""
    _first_holders: dict[bytes, int] = field(default_factory=dict)

    def add(self, run: Run, pressure: np.ndarray | None) -> None:
        """`pressure` has each record's curve, as `augmentation.pressure` defines it."""
        excerpt = excerpt_of(run, pressure, first_row=sum(map(len, self.levels)))
        if excerpt:
            self.excerpts.append(excerpt)
        self.first = self.first or replace(run, signal=None, pressure_bar=None, in_time=None)
        if len(run.angles) != len(self.first.angles):
            raise InputError(
                f"{run.source.path} has {len(run.angles)} samples a record, and "
                f"{self.first.source.path} has {len(self.first.angles)}. "
                "One model needs records of one length."
            )
        signal = np.zeros((run.count, len(run.angles), 0)) if run.signal is None else run.signal
        self.extremes.append(np.stack([signal.min(axis=1), signal.max(axis=1)], axis=1))
        self.levels.append(signal.std(axis=1))
        self.profiles.append(_log_envelopes(signal))
        self._find_original(signal)

    def _find_original(self, signal: Floats) -> None:
        number = len(self.originals)
        fingerprints = _fingerprints(signal)
        shared = Counter(
            self._first_holders[each] for each in fingerprints if each in self._first_holders
        )
        original = number
        for other, count in sorted(shared.items()):
            if 2 * count > min(len(signal), len(self.levels[other])):
                original = self.originals[other]
                break
        self.originals.append(original)
        for fingerprint in fingerprints:
            self._first_holders.setdefault(fingerprint, number)


def _fingerprints(signal: Floats) -> set[bytes]:
    """Where a record rises and falls, which survives another format, gain or offset."""
    if not signal.shape[2]:
        return set()
    step = 1 + signal.shape[1] // (FINGERPRINT_BITS + 1)
    rises = np.diff(signal[:, ::step, 0], axis=1) > 0
    if rises.shape[1] <= FEWEST_FINGERPRINT_BITS:
        return set()
    return {row.tobytes() for row in np.packbits(rises[rises.any(axis=1)], axis=1)}


def _log_envelopes(signal: Floats) -> Floats:
    records, samples, channels = signal.shape
    count = min(PROFILE_SEGMENTS, samples // 2)
    length = samples // count
    segments = signal[:, : count * length].reshape(records, count, length, channels)
    return np.log(segments.std(axis=2) + 1e-30).astype(np.float32)
