"""The stage that looks for electrical faults in a channel's samples. `cw_scan.h` has its C."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.c_text import if_block
from crankwise.codegen.fixed import INT32_MAX, Ints, round_shift
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Count, Position, Stage, StageCode
from crankwise.codegen.stages.gain import Power, ScalesWithGain
from crankwise.codegen.stages.ratios import quotient
from crankwise.codegen.stages.samples import MAX_FRAME, Adc

MEASURES = ("spike", "roughness", "railed", "swing", "quiet_moment", "quiet_stretch")
SCAN_BITS = 12  # a wider ADC's steps and bends are rounded to this, so that their sums fit 32 bits
STEPS = 6  # in a block, from probe to probe; each half of them is a moment
RAIL_TESTS = 3  # in a block
FEWEST_BLOCKS = 3  # so that the last two have one before them
SHORTEST_BLOCK = 4  # samples
LONGEST_DENSE_BLOCK = 62  # samples; the bends of more could overflow
USUAL_RING_DOWN = 4  # few resonances lose more than 15/16 of their energy within two blocks
FASTEST_RING_DOWN = 7
MEAN_FRACTION = 4  # mean squares are Q4
RECIPROCAL_FRACTION = 24
RATIO_FRACTION = 6  # the spike and the roughness are Q6
HIGHEST_RATIO = 2**26
LOUD = 2**29  # what the C starts its least moment and stretch from
RECENT_VALUES = 4  # that the C keeps of the last blocks


def _mean(energies: Ints, reciprocal: int) -> Ints:
    """The Q4 mean of the squares that each row's energies are sums of."""
    return round_shift(energies.sum(axis=1) * reciprocal, RECIPROCAL_FRACTION - MEAN_FRACTION)


class SignalScan(Stage, ScalesWithGain):
    """The MEASURES of samples `start` to `stop`, which are taken in blocks of `length`.

    `cw_scan.h` defines probes, steps, bends and each measure. The inputs are the ADC stage, and
    its gain and offset if it trims.
    """

    kind: Literal["signal_scan"] = "signal_scan"
    input_word: ClassVar[int] = 16

    adc: Adc
    """Which says where the ends of the range are."""
    start: Position
    stop: Count
    length: Annotated[int, Field(ge=SHORTEST_BLOCK, le=MAX_FRAME, multiple_of=2)]
    dense: bool
    """Every sample goes into a bend. If not, the spike and the roughness are 0."""
    ring_down: Annotated[int, Field(ge=USUAL_RING_DOWN, le=FASTEST_RING_DOWN)] = USUAL_RING_DOWN
    """The energy of the engine's resonances halves at most so often within two blocks."""

    @property
    def granule(self) -> int:
        return self.length

    @property
    def history(self) -> int:
        return 4 if self.dense else 0

    @property
    def element_names(self) -> tuple[str, ...]:
        return MEASURES

    @property
    def gain_powers(self) -> tuple[Power, ...]:
        return (Power.NONE,) * 3 + (Power.SQUARE,) * 3

    @property
    def blocks(self) -> int:
        """The whole ones. Any samples after them count for the spike alone."""
        return (self.stop - self.start) // self.length

    @property
    def rail_tests(self) -> int:
        """How many samples are compared with the ends of the range."""
        return self.blocks * RAIL_TESTS

    @property
    def _shift(self) -> int:
        return max(self.adc.bits - SCAN_BITS, 0)

    @property
    def _per_step(self) -> int:
        """The factor that takes a sum over all steps to their mean."""
        return 2**RECIPROCAL_FRACTION // (self.blocks * 2 * STEPS)

    @property
    def _per_bend(self) -> int:
        return 2**RECIPROCAL_FRACTION // (self.blocks * self.length // 2)

    def describe(self) -> str:
        samples = "every sample" if self.dense else "probes"
        return (
            f"The sensor's health, from {samples} of {self.blocks} blocks of {self.length}: "
            f"{', '.join(MEASURES)}. The first two are Q6 ratios, the third is a count, "
            "and the others are in counts^2, the swing in Q4."
        )

    def _rails(self, trim: list[Ints]) -> tuple[Ints, Ints]:
        """The lowest and the highest sample that each record can hold."""
        ends = np.array([[self.adc.lowest, self.adc.highest]])
        if trim:
            ends = np.sort(self.adc.trimmed(ends, *trim), axis=1)
        return ends[:, [0]], ends[:, [1]]

    def _bend_energies(self, samples: Ints) -> tuple[Ints, Ints]:
        """The sum of the squared bends of each whole block, and of the samples that those miss."""
        # A bend stands at its last sample. The record's first lacks two, and mirrors the next.
        bends = np.pad(np.diff(samples[:, : self.stop], n=2), ((0, 0), (2, 0)))
        bends[:, 0] = bends[:, 2]
        squares = round_shift(bends, self._shift) ** 2
        end = self.start + self.blocks * self.length
        in_blocks = squares[:, self.start : end : 2].reshape(-1, self.blocks, self.length // 2)
        left_over = squares[:, self.stop - 1 : end - 2 : -2]
        return in_blocks.sum(axis=2), left_over.sum(axis=1)

    def _spike_and_roughness(self, samples: Ints, swing: Ints) -> Ints:
        energies, left_over = self._bend_energies(samples)
        # A resonance rings on, and a spike or an edge does not. The last two blocks and the
        # samples left over have no block two after them, and take the one before them all.
        two_blocks_away = np.hstack([energies[:, 2:], energies[:, [-3, -3, -3]]])
        all_energies = np.column_stack([energies, left_over])
        excess = (all_energies >> self.ring_down) - two_blocks_away
        spike = np.maximum(excess.max(axis=1), 0) << MEAN_FRACTION
        both = np.column_stack([spike, _mean(energies, self._per_bend)])
        return quotient(both, swing[:, None], RATIO_FRACTION, HIGHEST_RATIO)

    def reference(self, *inputs: Ints) -> Ints:
        samples, *trim = inputs
        records = len(samples)
        window = samples[:, self.start : self.start + self.blocks * self.length]
        pairs = window.reshape(records, self.blocks, self.length // 2, 2)
        probes = pairs[:, :, np.arange(STEPS + 1) * (self.length // 2 - 1) // STEPS]
        steps = round_shift(np.diff(probes, axis=2), self._shift)
        moments = (steps * steps).reshape(records, 2 * self.blocks, STEPS).sum(axis=2)
        blocks = moments[:, 0::2] + moments[:, 1::2]
        stretches = blocks[:, :-1] + blocks[:, 1:]
        swing = _mean(moments, self._per_step)

        lowest, highest = self._rails(trim)
        tested = probes[:, :, 2::2, 1].reshape(records, self.rail_tests)
        railed = np.count_nonzero((tested <= lowest) | (tested >= highest), axis=1)
        ratios = np.zeros((records, 2), dtype=np.int64)
        if self.dense:
            ratios = self._spike_and_roughness(samples, swing)
        return np.column_stack([ratios, railed, swing, moments.min(axis=1), stretches.min(axis=1)])

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        proof.require(self.inputs == (self.adc.name, *self.adc.inputs[1:]), "its ADC's inputs")
        proof.require(proof.stages.get(self.adc.name) == self.adc, "its own ADC")
        proof.require(self.start % self.length == 0, "a start on a block's boundary")
        proof.require(
            self.blocks >= FEWEST_BLOCKS and self.stop <= len(inputs[0]),
            f"at least {FEWEST_BLOCKS} blocks within the record",
        )
        full_range = self.adc.highest - self.adc.lowest
        squared_step = round_shift(full_range, self._shift) ** 2
        moment = STEPS * squared_step
        proof.require(4 * moment < LOUD, "stretches below where their least starts")
        proof.fits("the first stretch", LOUD + 2 * moment, 32)
        proof.fits("the scaled sum of steps", 2 * self.blocks * moment * self._per_step, 63)
        if self.dense:
            block_bends = self.length // 2 * round_shift(2 * full_range, self._shift) ** 2
            proof.fits("the bends of a block", block_bends, 32)
            proof.fits("the scaled sum of bends", self.blocks * block_bends * self._per_bend, 63)
            proof.fits("a product", (INT32_MAX << 30) + 2**60, 64)
        highest = {
            "spike": HIGHEST_RATIO,
            "roughness": HIGHEST_RATIO,
            "railed": self.rail_tests,
            "swing": squared_step << MEAN_FRACTION,
            "quiet_moment": moment,
            "quiet_stretch": 4 * moment,
        }
        return Bounds.of(*((0, highest[measure]) for measure in MEASURES))

    def declare(self, code: StageCode) -> str:
        """Declare its `cw_scan`, and give the name."""
        code.use("scan")
        fields = {
            "start": f"{self.start}u",
            "stop": f"{self.stop}u",
            "length": f"{self.length}u",
            "blocks": f"{self.blocks}u",
            "shift": f"{self._shift}u",
            "ring_down": f"{self.ring_down}u",
            "dense": int(self.dense),
            "per_step": self._per_step,
            "per_bend": self._per_bend,
        }
        return code.constant("cw_scan", "blocks", fields)

    def emit(self, code: StageCode) -> None:
        scan = self.declare(code)
        recent = code.lasting(RECENT_VALUES if self.dense else 1, name="recent").at()
        totals = code.lasting(2 if self.dense else 1, 64, name="totals").at()
        state = f"{code.output}, &{recent}, &{totals}"
        bottom = str(self.adc.lowest)
        top = str(self.adc.highest)
        if self.adc.trims:
            trim = self.adc.trim_arguments(code)
            bottom = f"cw_adc_trimmed({bottom}, {trim})"
            top = f"cw_adc_trimmed({top}, {trim})"
        frame = f"{code.input()}, {code.position}, {code.count}"
        code.on_begin(f"cw_scan_begin({state}, &{scan});")
        statements = [
            f"const cw_rails rails = cw_rails_at({bottom}, {top});",
            f"cw_scan_frame({state}, {frame}, rails, &{scan});",
        ]
        if self.start > 0:  # most frames then have nothing to scan, and one test tells that soonest
            first_frame = self.start - self.start % code.frame_length
            is_wanted = f"({code.position} - {first_frame}u) < {self.stop - first_frame}u"
            statements = if_block(is_wanted, statements)
        code.on_frame(*statements)
        code.on_finish(f"cw_scan_finish({state}, &{scan});")
