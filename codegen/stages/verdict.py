"""Stages that turn scores into a verdict."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.c_text import if_block, literal
from crankwise.codegen.fixed import INT16_MAX, Ints, round_shift, shift_to_fit
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Int32, Stage, StageCode, Vector

CERTAIN = 10000
EVEN_ODDS = 2**15
MAX_FRACTION = 26  # bits of a score below the step that doubles the odds
FURTHEST_LIMIT = 4095  # steps of an estimate; a limit further off is as good as this far


def odds(gap: Ints, fraction: int) -> Ints:
    """EVEN_ODDS * 2**(-gap / 2**fraction), with the cubic of `cw_odds` between whole powers."""
    halvings = gap >> fraction
    rest = gap & ((1 << fraction) - 1)
    x = round_shift(rest, fraction - 15) if fraction > 15 else rest << (15 - fraction)
    slope = round_shift((7556 - round_shift(1283 * x, 15)) * x, 15) - 22657
    return round_shift(EVEN_ODDS + round_shift(slope * x, 15), np.minimum(halvings, 17))


def confidence_from(total_odds: Ints) -> Ints:
    """From 0 to CERTAIN, for a winner whose own odds are EVEN_ODDS."""
    return (CERTAIN * EVEN_ODDS + total_odds // 2) // total_odds


class Decide(Stage):
    """The class of the first highest score, and a confidence from 0 to 10000."""

    kind: Literal["decide"] = "decide"

    classes: Vector
    """The class index that each score stands for."""
    confidence: Literal["share", "softmax"]
    unit: Annotated[int, Field(ge=1, lt=2**31)]
    """For a share, the total of all scores. For softmax, the power of two that doubles the odds."""

    @property
    def element_names(self) -> tuple[str, ...]:
        return ("class", "confidence")

    @property
    def _share_shift(self) -> int:
        return shift_to_fit(self.unit, INT16_MAX)

    @property
    def _share_multiplier(self) -> int:
        return (CERTAIN << (16 + self._share_shift)) // self.unit

    @property
    def _fraction(self) -> int:
        return self.unit.bit_length() - 1

    def reference(self, *inputs: Ints) -> Ints:
        (scores,) = inputs
        highest = scores.max(axis=1)
        if self.confidence == "share":
            share = round_shift(highest, self._share_shift) * self._share_multiplier
            confidence = np.clip(round_shift(share, 16), 0, CERTAIN)
        else:
            gaps = highest[:, None] - scores
            confidence = confidence_from(odds(gaps, self._fraction).sum(axis=1))
        return np.column_stack([self.classes[scores.argmax(axis=1)], confidence])

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (scores,) = inputs
        proof.require(len(self.classes) == len(scores), "a class for each score")
        proof.require(
            (self.classes >= 0) & (self.classes <= INT16_MAX), "class indices that fit 16 bits"
        )
        if self.confidence == "share":
            proof.fits("a rounded score", scores.peak + (1 << self._share_shift), 32)
            rounded = round_shift(scores.peak, self._share_shift) + 1
            proof.fits("the share", rounded * self._share_multiplier + 2**15, 32)
        else:
            is_power_of_two = self.unit.bit_count() == 1
            proof.require(
                is_power_of_two and self._fraction <= MAX_FRACTION, "a power of two as unit"
            )
            proof.fits("a gap between scores", int(scores.high.max() - scores.low.min()), 32)
            proof.fits("the total odds", (len(scores) + CERTAIN) * EVEN_ODDS, 32)
        return Bounds.of((0, self.classes.max()), (0, CERTAIN))

    def emit(self, code: StageCode) -> None:
        code.use("decide")
        count = len(self.classes)
        if np.array_equal(self.classes, np.arange(count)):
            class_index = "(int32_t)best"
        else:
            class_index = f"{code.table('classes', self.classes, 16)}[best]"
        if self.confidence == "share":
            confidence = f"cw_share(scores[best], {self._share_shift}u, {self._share_multiplier})"
        else:
            confidence = f"cw_softmax_top(scores, {count}u, best, {self._fraction}u)"
        code.on_finish(
            f"const int32_t *scores = {code.input()};",
            f"const uint32_t best = cw_highest(scores, {count}u);",
            f"{code.output_at(0)} = {class_index};",
            f"{code.output_at(1)} = {confidence};",
        )


class OneVsOneVote(Stage):
    """Scores from the margins of every pair of classes.

    The class with the most votes scores 0, and each other one minus the winner's lead over it.
    """

    kind: Literal["one_vs_one_vote"] = "one_vs_one_vote"

    classes: Annotated[int, Field(ge=2, le=256)]

    def reference(self, *inputs: Ints) -> Ints:
        (margins,) = inputs
        rows = np.arange(len(margins))
        first, second = np.triu_indices(self.classes, 1)
        votes = np.zeros((len(margins), self.classes), dtype=np.int64)
        np.add.at(votes, (rows[:, None], np.where(margins > 0, first, second)), 1)
        leads = np.zeros((len(margins), self.classes, self.classes), dtype=np.int64)
        leads[:, first, second] = np.maximum(margins, 1)
        leads[:, second, first] = np.maximum(-margins, 1)
        return -leads[rows, votes.argmax(axis=1)]

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        (margins,) = inputs
        pairs = self.classes * (self.classes - 1) // 2
        proof.require(len(margins) == pairs, "a margin for each pair of classes")
        proof.fits("a negated margin", margins.peak, 32)
        return Bounds.each(-max(margins.peak, 1), 0, self.classes)

    def emit(self, code: StageCode) -> None:
        code.use("duels")
        code.on_finish(f"cw_duels({code.output}, {code.input()}, {self.classes}u);")


class ClassFromLimits(Stage):
    """The class that the limits give an estimate, a confidence from 0 to 10000, and the estimate.

    The inputs are the estimate, rising limits in the same unit, and perhaps a verdict on whether
    the quantity exists at all, as a burn's angle does not in a misfire. If that verdict is 1, the
    class is the one after the highest, with that verdict's confidence and no estimate. The
    estimate may be followed by its standard deviation.
    """

    kind: Literal["class_from_limits"] = "class_from_limits"

    halving: Annotated[int, Field(ge=1, lt=2**19)]
    """How often the odds of an error halve with each deviation from the limit, in 2**-16.

    An estimate that comes without a deviation has one of a single step.
    """
    absent: Int32 = -(2**15)
    """What stands for no estimate."""

    @property
    def element_names(self) -> tuple[str, ...]:
        return ("class", "confidence", "estimate")

    def reference(self, *inputs: Ints) -> Ints:
        estimate = inputs[0][:, :1]
        limits = inputs[1]
        deviation = np.maximum(inputs[0][:, 1], 1) if inputs[0].shape[1] > 1 else 1
        distance = np.minimum(np.abs(estimate - limits).min(axis=1), FURTHEST_LIMIT)
        confidence = confidence_from(EVEN_ODDS + odds(distance * (self.halving // deviation), 16))
        verdicts = np.column_stack([(estimate > limits).sum(axis=1), confidence, estimate])
        if len(inputs) > 2:
            absence = inputs[2]
            is_absent = absence[:, 0] == 1
            verdicts[is_absent, 0] = limits.shape[1] + 1
            verdicts[is_absent, 1] = absence[is_absent, 1]
            verdicts[is_absent, 2] = self.absent
        return verdicts

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        proof.require(len(inputs) in (2, 3), "an estimate and limits")
        estimate = inputs[0][:1]
        limits = inputs[1]
        proof.fits("the gap to a limit", estimate.peak + limits.peak, 32)
        highest_class = len(limits)
        if len(inputs) > 2:
            highest_class += 1
            any_verdict = Bounds.each(0, CERTAIN, 2)
            proof.require(any_verdict.contains(inputs[2]), "a verdict with a confidence")
        estimates = (min(self.absent, -estimate.peak), max(self.absent, estimate.peak))
        return Bounds.of((0, highest_class), (0, CERTAIN), estimates)

    def emit(self, code: StageCode) -> None:
        code.use("limits")
        count = len(code.input_bounds(1))
        halving = str(self.halving)
        if len(code.input_bounds(0)) > 1:
            code.on_finish(
                f"const int32_t deviation = cw_clamp32({code.input_at(0, 1)}, 1, INT32_MAX);"
            )
            halving += " / deviation"
        code.on_finish(
            f"cw_class_from_limits({code.output}, {code.input_at(0)}, {code.input(1)}, "
            f"{count}u, {halving});"
        )
        if len(self.inputs) > 2:
            without_estimate = [
                f"{code.output_at(0)} = {count + 1};",
                f"{code.output_at(1)} = {code.input_at(2, 1)};",
                f"{code.output_at(2)} = {literal(self.absent)}; /* there is nothing to estimate */",
            ]
            code.on_finish(*if_block(f"{code.input_at(2, 0)} == 1", without_estimate))


class Overrule(Stage):
    """A class of its own where a test says so, and else the verdict so far; and a confidence.

    Both inputs are verdicts: the test, and then the verdict so far. Without the second, that is
    class 0. It stands only if the test is right too, so their confidences are multiplied.
    """

    kind: Literal["overrule"] = "overrule"

    when: Annotated[int, Field(ge=0, le=INT16_MAX)]
    """The test's class at which it overrules."""
    class_index: Annotated[int, Field(ge=0, le=INT16_MAX)]

    @property
    def code_bytes(self) -> int:
        return 60

    @property
    def element_names(self) -> tuple[str, ...]:
        return ("class", "confidence")

    def describe(self) -> str:
        otherwise = f"the verdict of {self.inputs[1]}" if len(self.inputs) > 1 else "class 0"
        return (
            f"Class {self.class_index} if {self.inputs[0]} gives {self.when}, and else "
            f"{otherwise}. Then the confidence, from 0 to {CERTAIN}."
        )

    def reference(self, *inputs: Ints) -> Ints:
        test = inputs[0]
        classes = np.zeros(len(test), dtype=np.int64)
        confidences = test[:, 1]
        if len(inputs) > 1:
            classes = inputs[1][:, 0]
            confidences = (test[:, 1] * inputs[1][:, 1] + CERTAIN // 2) // CERTAIN
        overrules = test[:, 0] == self.when
        return np.column_stack(
            [
                np.where(overrules, self.class_index, classes),
                np.where(overrules, test[:, 1], confidences),
            ]
        )

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        proof.require(len(inputs) in (1, 2), "a test, and perhaps a verdict")
        any_verdict = Bounds.of((0, INT16_MAX), (0, CERTAIN))
        for verdict in inputs:
            is_verdict = len(verdict) >= 2 and any_verdict.contains(verdict[:2])
            proof.require(is_verdict, "verdicts with a confidence")
        highest_class = max([self.class_index, *(int(each.high[0]) for each in inputs[1:])])
        return Bounds.of((0, highest_class), (0, CERTAIN))

    def emit(self, code: StageCode) -> None:
        class_index = "0"
        confidence = code.input_at(0, 1)
        if len(self.inputs) > 1:
            class_index = code.input_at(1, 0)
            confidence = f"(({confidence} * {code.input_at(1, 1)}) + {CERTAIN // 2}) / {CERTAIN}"
        overruled = [
            f"{code.output_at(0)} = {self.class_index};",
            f"{code.output_at(1)} = {code.input_at(0, 1)};",
        ]
        code.on_finish(
            f"{code.output_at(0)} = {class_index};",
            f"{code.output_at(1)} = {confidence};",
            *if_block(f"{code.input_at(0, 0)} == {self.when}", overruled),
        )


class Choose(Stage):
    """The values of the cylinder's own model, or `otherwise` for a cylinder that has none.

    The first input is the cylinder.
    """

    kind: Literal["choose"] = "choose"

    cylinders: Annotated[tuple[int, ...], Field(min_length=1)]
    otherwise: Annotated[int, Field(ge=-(2**15), lt=2**15)] = 0

    @property
    def chooses_among(self) -> tuple[int, ...]:
        return self.cylinders

    def describe(self) -> str:
        return f"The values of the cylinder's own model, or {self.otherwise} where it has none."

    def reference(self, *inputs: Ints) -> Ints:
        is_cylinder = [inputs[0] == cylinder for cylinder in self.cylinders]
        return np.select(is_cylinder, inputs[1:], self.otherwise)

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        choices = inputs[1:]
        proof.require(len({len(choice) for choice in choices}) == 1, "verdicts of one length")
        proof.require(len(set(self.cylinders)) == len(self.cylinders), "one model a cylinder")
        low = np.min([choice.low for choice in choices], axis=0)
        high = np.max([choice.high for choice in choices], axis=0)
        return Bounds(np.minimum(low, self.otherwise), np.maximum(high, self.otherwise))

    def emit(self, code: StageCode) -> None:
        for number, cylinder in enumerate(self.cylinders, 1):
            keyword = "if" if number == 1 else "} else if"
            code.on_finish(
                f"{keyword} (state->cylinder == {cylinder}) {{",
                f"    cw_copy({code.output}, {code.input(number)}, {code.size}u);",
            )
        fill = [f"    cw_zero({code.output}, {code.size}u);"]
        if self.otherwise:
            fill = [f"    {code.output_at(i)} = {self.otherwise};" for i in range(code.size)]
        code.on_finish("} else {", *fill, "}")
