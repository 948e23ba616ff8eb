"""CMSIS-DSP pipelines for the six spectral features. Its sources are downloaded, not committed."""

import hashlib
import io
import math
import os
import re
import tarfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen

import numpy as np
from scipy.signal import firwin

from benchmarks.common import WORK, MissingData
from benchmarks.foreign import Foreign
from crankwise.sim.targets.cpus import Cpu

RELEASE = "cmsisdsp-1.10.3"
SHA256 = "307d32298faa7c58db912851027fce35f886fec7eb1a27c4b309ce1a97f47519"
FUNCTIONS = """common_tables const_structs mean_q15 power_q15 sqrt_q31 offset_q15 shift_q15 fill_q15
rfft_q15 rfft_init_q15 cfft_q15 cfft_init_q15 cfft_radix4_q15 bitreversal bitreversal2 cmplx_mag_q15
fir_decimate_init_q15 fir_decimate_fast_q15"""
TAPS = 16
TAP_GAIN = 4  # uses the bits that a 12-bit sample leaves free
USABLE_BAND = 0.3  # of the decimated rate, which is about what 16 taps keep free of aliases
WINDOW_DEG = (-10, 50)
LONGEST_BLOCK = 720  # samples that the decimator takes at a time

_PAIRWISE = (
    "qadd16 qsub16 shadd16 shsub16 qasx qsax shasx shsax smuad smuadx smusd smusdx qadd qsub"
)
_ACCUMULATING = "smlad smladx smlsdx smlald"
# What CMSIS-Core would supply, on the compiler's own intrinsics.
CORE_HEADER = (
    """#pragma once
#define __STATIC_FORCEINLINE static inline __attribute__((always_inline))
#define __STATIC_INLINE static inline
#define __ALIGNED(x) __attribute__((aligned(x)))
#define __WEAK
#define __CLZ(x) ((x) ? __builtin_clz(x) : 32)
#ifdef __ARM_FEATURE_DSP
#define __SSAT __builtin_arm_ssat
#define __PKHBT(a, b, n) (((uint32_t)(a) & 0xFFFFu) | (((uint32_t)(b) << (n)) & 0xFFFF0000u))
#define __PKHTB(a, b, n) (((uint32_t)(a) & 0xFFFF0000u) | (((uint32_t)(b) >> (n)) & 0xFFFFu))
"""
    + "".join(
        f"#define __{op.upper()} __builtin_arm_{op}\n"
        for op in f"{_PAIRWISE} {_ACCUMULATING}".split()
    )
    + """#else
static inline int32_t __SSAT(int32_t x, uint32_t bits)
{
    const int32_t top = (1 << (bits - 1)) - 1;
    return x > top ? top : x < -1 - top ? -1 - top : x;
}
#endif
"""
)


def _downloaded() -> bytes:
    index = os.environ.get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/")
    page = f"{index}/cmsisdsp/"
    try:
        links = re.findall(rf'href="([^"]*{RELEASE}\.tar\.gz[^"]*)"', urlopen(page).read().decode())
        return urlopen(urljoin(page, links[0])).read()
    except OSError as error:
        raise MissingData(f"{RELEASE} cannot be downloaded: {error}") from None


@cache
def sources() -> Path:
    if not (WORK / RELEASE).is_dir():
        archive = _downloaded()
        assert hashlib.sha256(archive).hexdigest() == SHA256
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            tar.extractall(WORK, filter="data")
    return WORK / RELEASE


@dataclass(frozen=True)
class Pipeline:
    samples: int
    peak_bins: int
    low_bins: int
    factor: int

    @classmethod
    def decimating(cls, samples: int, peak_bins: int, low_bins: int) -> "Pipeline":
        """The pipeline that decimates as far as its bins allow."""
        factors = [
            factor
            for factor in (2, 4, 8)
            if samples % factor == 0 and peak_bins <= USABLE_BAND * samples / factor
        ]
        return cls(samples, peak_bins, low_bins, max(factors, default=1))

    @property
    def points(self) -> int:
        return 2 ** math.ceil(math.log2(self.samples / self.factor))

    def _stretched(self, bins: int) -> int:
        """Where a bin of the record lies once that is padded to a power of two."""
        return min(round(bins * self.points * self.factor / self.samples), self.points // 2 - 1)

    def _settings(self) -> dict[str, object]:
        """The macros of cmsis_pipeline.c."""
        taps = firwin(TAPS, 0.8 / self.factor)
        response = np.abs(np.fft.fft(taps, self.points * self.factor))
        droop = [0]
        if self.factor > 1:
            gains = response[: self._stretched(self.peak_bins) + 2]
            droop = [round(256 / gain**2) for gain in gains]
        start, stop = (
            self.samples // 2 + math.ceil(angle * self.samples / 720) for angle in WINDOW_DEG
        )
        blocks = range(self.factor, LONGEST_BLOCK + 1, self.factor)
        return {
            "SAMPLES": self.samples,
            "FACTOR": self.factor,
            "POINTS": self.points,
            "RFFT_INIT": f"arm_rfft_init_{self.points}_q15",
            "PEAK_BINS": self._stretched(self.peak_bins),
            "LOW_BINS": self._stretched(self.low_bins),
            "WINDOW_START": start,
            "WINDOW_LENGTH": stop - start,
            "SQUARES_SHIFT": 4,
            "BLOCK": max(block for block in blocks if self.samples % block == 0),
            "TAP_COUNT": TAPS,
            "TAP_GAIN": self._tap_gain,
            "TAPS": ",".join(str(round(tap)) for tap in taps * self._tap_gain * 32767),
            "DROOP": ",".join(map(str, droop)),
        }

    def build(self, cpu: Cpu) -> Foreign:
        root = sources()
        files = [next(root.glob(f"Source/*/arm_{function}.c")) for function in FUNCTIONS.split()]
        includes = ["-I", root / "Include", "-I", root / "PrivateInclude"]
        macros = "".join(f"#define {name} {value}\n" for name, value in self._settings().items())
        return Foreign(
            cpu,
            source=Path(__file__).with_name("cmsis_pipeline.c").read_text(),
            arguments=["-DARM_MATH_LOOPUNROLL", *includes, *files],
            headers={"cmsis_compiler.h": CORE_HEADER, "settings.h": macros},
        )

    @property
    def _tap_gain(self) -> int:
        return min(TAP_GAIN, self.factor)

    def physical(self, features: np.ndarray) -> np.ndarray:
        """Its integers in the units of `float_features`."""
        magnitude = self.points * self.factor / (16 if self.factor == 1 else self._tap_gain)
        peak = magnitude / 2**15
        low = 2 * magnitude * self.low_bins / self._stretched(self.low_bins)
        return features * [peak, peak, peak, 4 / math.sqrt(2**31 * self.samples), 4, low]
