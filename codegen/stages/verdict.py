"""Stages that turn scores into a verdict."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import INT16_MAX, Ints, round_shift, shift_to_fit
from crankwise.codegen.ir.ranges import Bounds, Proof, exact
from crankwise.codegen.stages.base import Stage, Vector

if TYPE_CHECKING:
    from crankwise.codegen.emit.stage_code import StageCode

CERTAIN = 10000
MAX_FRACTION = 26
NO_CA50 = -(2**15)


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
        proof.require(
            (self.classes >= 0) & (self.classes <= INT16_MAX), "class indices that fit 16 bits"
        )
        if self.confidence == "share":
            shift, multiplier = self._share_scaling
            proof.fits("a rounded score", scores.peak + (1 << shift), 32)
            proof.fits("the share", (round_shift(scores.peak, shift) + 1) * multiplier + 2**15, 32)
        else:
            proof.require(
                self.unit.bit_count() == 1 and self.unit <= 2**MAX_FRACTION,
                "a power of two as unit",
            )
            proof.fits("a gap between scores", int(scores.high.max() - scores.low.min()), 32)
            proof.fits("the total odds", (len(scores) + CERTAIN) * 32768, 32)
        return Bounds(
            np.array([0, 0], dtype=object),
            np.array([int(self.classes.max()), CERTAIN], dtype=object),
        )

    def emit(self, code: "StageCode") -> None:
        code.use("decide")
        count = len(self.classes)
        in_order = np.array_equal(self.classes, np.arange(count))
        verdict = (
            "(int32_t)best" if in_order else f"{code.table('classes', self.classes, 16)}[best]"
        )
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
        leads[:, first, second], leads[:, second, first] = (
            np.maximum(margins, 1),
            np.maximum(-margins, 1),
        )
        return -leads[rows, votes.argmax(axis=1)]

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (margins,) = inputs
        proof.require(
            2 * len(margins) == self.classes * (self.classes - 1),
            "a margin for each pair of classes",
        )
        proof.fits("a negated margin", margins.peak, 32)
        return Bounds.each(-max(margins.peak, 1), 0, self.classes)

    def emit(self, code: "StageCode") -> None:
        code.use("duels")
        code.on_finish(f"cw_duels({code.output}, {code.input()}, {self.classes}u);")


class Phase(Stage):
    """The class of an estimate of CA50, its confidence, and the estimate, as `cw_phase.h` describes.

    The inputs are the estimate and the limits in hundredths of a degree, and perhaps a verdict on misfire. If that
    is 1, the class is the one after the latest, with that verdict's confidence and NO_CA50.
    """

    kind: Literal["phase"] = "phase"

    halving: Annotated[int, Field(ge=1, lt=2**19)]

    def reference(self, *inputs: Ints) -> Ints:
        estimate, limits, *misfire = inputs
        nearest = np.minimum(np.abs(estimate - limits).min(axis=1), 4095)
        total = 32768 + odds(nearest * self.halving, 16)
        found = np.stack(
            [
                (estimate > limits).sum(axis=1),
                (CERTAIN * 32768 + total // 2) // total,
                estimate[:, 0],
            ],
            1,
        )
        for verdict in misfire:
            found = np.where(
                verdict[:, :1] == 1,
                [limits.shape[1] + 1, 0, NO_CA50] + verdict[:, 1:] * [0, 1, 0],
                found,
            )
        return found

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        estimate, limits, *misfire = inputs
        proof.require(
            len(estimate) == 1 and [len(verdict) for verdict in misfire] in ([], [2]),
            "an estimate and a verdict",
        )
        proof.require(
            all(v.low.min() >= 0 and v.peak <= CERTAIN for v in misfire),
            "a verdict with a confidence",
        )
        proof.fits("an angle", max(estimate.peak, limits.peak), 16)
        return Bounds(
            exact([0, 0, NO_CA50]), exact([len(limits) + len(misfire), CERTAIN, estimate.peak])
        )

    def emit(self, code: "StageCode") -> None:
        code.use("phase")
        count = len(code.input_bounds(1))
        code.on_finish(
            f"cw_phase({code.output}, *{code.input(0)}, {code.input(1)}, {count}u, {self.halving});"
        )
        if len(self.inputs) > 2:
            verdict = [count + 1, "misfire[1]", NO_CA50]
            lines = (
                f"    {code.output_at(place)} = {value};" for place, value in enumerate(verdict)
            )
            code.on_finish(
                f"const int32_t *misfire = {code.input(2)};", "if (misfire[0] == 1) {", *lines, "}"
            )


class Choose(Stage):
    """The verdict of the cylinder's own model. The first input is the cylinder; one with no model gets zeros."""

    kind: Literal["choose"] = "choose"

    cylinders: tuple[int, ...]

    def reference(self, *inputs: Ints) -> Ints:
        return np.select([inputs[0] == cylinder for cylinder in self.cylinders], inputs[1:])

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        proof.require(len({len(own) for own in inputs[1:]}) == 1, "verdicts of one length")
        proof.require(len(set(self.cylinders)) == len(self.cylinders), "one model a cylinder")
        low, high = (
            np.min([own.low for own in inputs[1:]], axis=0),
            np.max([own.high for own in inputs[1:]], axis=0),
        )
        return Bounds(np.minimum(low, 0), np.maximum(high, 0))

    def emit(self, code: "StageCode") -> None:
        code.on_finish(f"cw_zero({code.output}, {code.size}u);")
        for number, cylinder in enumerate(self.cylinders, 1):
            copy = f"    cw_copy({code.output}, {code.input(number)}, {code.size}u);"
            code.on_finish(f"if (state->cylinder == {cylinder}) {{", copy, "}")
