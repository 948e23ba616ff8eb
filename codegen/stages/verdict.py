"""Stages that turn scores into a verdict."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import INT16_MAX, Ints, round_shift, shift_to_fit
from crankwise.codegen.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Stage, Vector

if TYPE_CHECKING:
    from crankwise.codegen.emit.stage_code import StageCode

CERTAIN = 10000
MAX_FRACTION = 26


def odds(gap: Ints, fraction: int) -> Ints:
    """2**15 * 2**(-gap / 2**fraction), as `cw_odds` approximates it."""
    whole, rest = gap >> fraction, gap & ((1 << fraction) - 1)
    x = round_shift(rest, fraction - 15) if fraction > 15 else rest << (15 - fraction)
    slope = round_shift((7556 - round_shift(1283 * x, 15)) * x, 15) - 22657
    return round_shift(32768 + round_shift(slope * x, 15), np.minimum(whole, 17))


class Decide(Stage):
    """The class of the first highest score, and a confidence from 0 to CERTAIN."""

    kind: Literal["decide"] = "decide"

    classes: Vector
    """The class index that each score stands for."""
    confidence: Literal["share", "softmax"]
    unit: Annotated[int, Field(ge=1, lt=2**31)]
    """For a share, the total of all scores. For softmax, the power of two that doubles the odds."""

    @property
    def _share_scaling(self) -> tuple[int, int]:
        shift = shift_to_fit(self.unit, INT16_MAX)
        return shift, (CERTAIN << (16 + shift)) // self.unit

    def reference(self, *inputs: Ints) -> Ints:
        (scores,) = inputs
        top = scores.max(axis=1)
        if self.confidence == "share":
            shift, multiplier = self._share_scaling
            confidence = np.clip(round_shift(round_shift(top, shift) * multiplier, 16), 0, CERTAIN)
        else:
            total = odds(top[:, None] - scores, self.unit.bit_length() - 1).sum(axis=1)
            confidence = (CERTAIN * 32768 + total // 2) // total
        return np.stack([self.classes[scores.argmax(axis=1)], confidence], axis=1)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (scores,) = inputs
        proof.require(len(self.classes) == len(scores), "a class for each score")
        proof.require((self.classes >= 0) & (self.classes <= INT16_MAX), "class indices that fit 16 bits")
        if self.confidence == "share":
            shift, multiplier = self._share_scaling
            proof.fits("a rounded score", scores.peak + (1 << shift), 32)
            proof.fits("the share", (round_shift(scores.peak, shift) + 1) * multiplier + 2**15, 32)
        else:
            proof.require(self.unit.bit_count() == 1 and self.unit <= 2**MAX_FRACTION, "a power of two as unit")
            proof.fits("a gap between scores", int(scores.high.max() - scores.low.min()), 32)
            proof.fits("the total odds", (len(scores) + CERTAIN) * 32768, 32)
        return Bounds(np.array([0, 0], dtype=object), np.array([int(self.classes.max()), CERTAIN], dtype=object))

    def emit(self, code: "StageCode") -> None:
        code.use("decide")
        count = len(self.classes)
        in_order = np.array_equal(self.classes, np.arange(count))
        verdict = "(int32_t)best" if in_order else f"{code.table('classes', self.classes, 16)}[best]"
        if self.confidence == "share":
            confidence = "cw_share(scores[best], {}u, {})".format(*self._share_scaling)
        else:
            confidence = f"cw_softmax_top(scores, {count}u, best, {self.unit.bit_length() - 1}u)"
        code.on_finish(
            f"const int32_t *scores = {code.input()};",
            f"const uint32_t best = cw_highest(scores, {count}u);",
            f"{code.output_at(0)} = {verdict};",
            f"{code.output_at(1)} = {confidence};",
        )


class Duels(Stage):
    """Scores from the margins of every pair of classes, as `cw_duels.h` describes."""

    kind: Literal["duels"] = "duels"

    classes: Annotated[int, Field(ge=2, le=256)]

    def reference(self, *inputs: Ints) -> Ints:
        (margins,) = inputs
        rows, (first, second) = np.arange(len(margins)), np.triu_indices(self.classes, 1)
        votes = np.zeros((len(margins), self.classes), dtype=np.int64)
        np.add.at(votes, (rows[:, None], np.where(margins > 0, first, second)), 1)
        leads = np.zeros((len(margins), self.classes, self.classes), dtype=np.int64)
        leads[:, first, second], leads[:, second, first] = np.maximum(margins, 1), np.maximum(-margins, 1)
        return -leads[rows, votes.argmax(axis=1)]

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (margins,) = inputs
        proof.require(2 * len(margins) == self.classes * (self.classes - 1), "a margin for each pair of classes")
        proof.fits("a negated margin", margins.peak, 32)
        return Bounds.each(-max(margins.peak, 1), 0, self.classes)

    def emit(self, code: "StageCode") -> None:
        code.use("duels")
        code.on_finish(f"cw_duels({code.output}, {code.input()}, {self.classes}u);")
