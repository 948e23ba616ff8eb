"""Several layers as one stage, so that what passes between them can stay in 16 bits.

A fused stage gives exactly what its parts would give one after another. Only its C differs.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import INT16_MAX, Ints
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.ir.stage import AnyStage
from crankwise.codegen.stages.base import Stage, StageCode
from crankwise.codegen.stages.dense import Affine, new_vector
from crankwise.codegen.stages.linear import Join, Rescale
from crankwise.codegen.stages.lookup import Lookup
from crankwise.codegen.stages.mix import Mix
from crankwise.codegen.stages.sliding import STREAM_CODE_BYTES, Conv, ConvLink, Pool, WholePoolLink
from crankwise.codegen.stages.streaming import Intake, Link, MixLink, Stream
from crankwise.codegen.stages.window import Window


def _activation_after(parts: Sequence[Stage], number: int) -> Lookup | None:
    """The next part, if it is a table that a layer's output step can apply."""
    following = parts[number + 1] if number + 1 < len(parts) else None
    if isinstance(following, Lookup) and len(following.tables) == 1 and following.knot_bits == 16:
        return following
    return None


def _fits_16_bits(bounds: Bounds) -> bool:
    return bounds.peak <= INT16_MAX


class Fused(Stage):
    """Each part reads the one before it, and the first reads the stage's input."""

    parts: Annotated[tuple[AnyStage, ...], Field(min_length=2)]

    @classmethod
    def can_fuse(cls, parts: Sequence[Stage], sources: Sequence[Bounds]) -> int:
        """How many parts, from the first on, this kind can do. `sources` are their inputs."""
        raise NotImplementedError

    def describe(self) -> str:
        return " ".join(f"{part.name}: {part.describe()}" for part in self.parts)

    def reference(self, *inputs: Ints) -> Ints:
        (values,) = inputs
        for part in self.parts:
            values = part.reference(values)
        return values

    def _all_bounds(self, proof: Proof, source: Bounds) -> list[Bounds]:
        """Of each part's input, and then of the output."""
        bounds = [source]
        for part in self.parts:
            bounds.append(part.bounds(proof, bounds[-1]))
            proof.fits(f"the output of {part.name}", bounds[-1], 32)
        return bounds

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        kinds = (Affine, Conv, Join, Lookup, Mix, Pool, Rescale)
        proof.require(len(inputs) == 1, "one input")
        for part in self.parts:
            proof.require(isinstance(part, kinds) and len(part.inputs) == 1, "layers as its parts")
        proof.require(len({part.name for part in self.parts}) == len(self.parts), "distinct parts")
        *sources, output = self._all_bounds(proof, inputs[0])
        proof.require(self.can_fuse(self.parts, sources) == len(self.parts), "parts that fuse")
        return output

    def _sources(self, code: StageCode) -> list[Bounds]:
        return self._all_bounds(Proof(), code.input_bounds())[:-1]


class DenseLayers(Fused):
    """Perhaps a change of scale, and then dense layers, each perhaps with a table after it."""

    kind: Literal["dense_layers"] = "dense_layers"

    @classmethod
    def can_fuse(cls, parts: Sequence[Stage], sources: Sequence[Bounds]) -> int:
        number = 1 if isinstance(parts[0], Rescale | Mix) else 0
        count = 0
        while number < len(parts):
            part = parts[number]
            if not isinstance(part, Affine) or part.weight_bits(sources[number]) == 32:
                break
            number += 2 if _activation_after(parts, number) else 1
            count = number
        return count

    @property
    def code_bytes(self) -> int:
        return sum(part.code_bytes if isinstance(part, Affine) else 150 for part in self.parts)

    def _first_vector(self, code: StageCode, vector: str, count: int) -> list[str]:
        """C that declares and fills the first layer's inputs."""
        first = self.parts[0]
        if not isinstance(first, Rescale | Mix):
            narrowing = f"cw_narrow({vector}, {code.input()}, {count}u);"
            return [*new_vector(code, vector, count), narrowing]

        # Networks that read the same values often scale them alike.
        content = (self.inputs, self.only_for, first.model_dump_json(exclude={"name", "inputs"}))
        shared = code.shared_scratch(content)
        if shared:
            return [f"const int16_t *{vector} = {shared}; /* as an earlier stage scaled them */"]
        declaration = new_vector(code, vector, count, content)
        return [*declaration, first.call(code, f"cw_to16({vector})", f"{first.name}_")]

    def emit(self, code: StageCode) -> None:
        sources = self._sources(code)
        layers = {n: part for n, part in enumerate(self.parts) if isinstance(part, Affine)}
        vectors = [f"{layer.name}_inputs" for layer in layers.values()]
        first_count, *hidden_counts = [len(sources[number]) for number in layers]
        for vector, count in zip(vectors[1:], hidden_counts, strict=True):
            code.on_finish(*new_vector(code, vector, count))
        code.on_finish(*self._first_vector(code, vectors[0], first_count))

        targets = [f"cw_to16({vector})" for vector in vectors[1:]] + [f"cw_to32({code.output})"]
        for (number, layer), vector, target in zip(layers.items(), vectors, targets, strict=True):
            activation = _activation_after(self.parts, number)
            declared = layer.declare(code, sources[number], f"{layer.name}_", activation)
            code.on_finish(f"cw_dense({target}, {vector}, &{declared});")


def _intake_of(parts: Sequence[Stage], window: Window) -> Intake | None:
    """What the parts before the first window do: perhaps a transposition, and perhaps a mix."""
    intake = Intake.plain(window)
    rest = list(parts)
    if rest and isinstance(rest[0], Join) and rest[0].columns is not None:
        columns = rest[0].columns.reshape(window.length, window.channels)
        start = int(columns[0, 0])
        step_pitch = int(columns[min(1, window.length - 1), 0]) - start
        channel_pitch = int(columns[0, min(1, window.channels - 1)]) - start
        steps, channels = np.indices(columns.shape)
        if (columns != start + steps * step_pitch + channels * channel_pitch).any():
            return None
        intake = Intake(window.channels, step_pitch, channel_pitch, start)
        rest.pop(0)
    if rest and isinstance(rest[0], Mix) and window.channels % rest[0].period == 0:
        intake = replace(intake, mix=rest[0])
        rest.pop(0)
    return None if rest else intake


def _stream_of(parts: Sequence[Stage], sources: Sequence[Bounds]) -> tuple[Stream | None, int]:
    """The longest stream that the parts start with, and how many of them it does."""
    sliding = [(n, part) for n, part in enumerate(parts) if isinstance(part, Conv | Pool)]
    if not sliding:
        return None, 0
    number, first = sliding[0]
    intake = _intake_of(parts[:number], first.window)
    if intake is None:
        return None, 0

    links: list[Link] = []
    shape = Window.stepwise(first.window.length, first.window.channels)
    while number < len(parts) and _fits_16_bits(sources[number]):
        link = _link_of(parts, number, sources[number], shape)
        if link is None:
            break
        links.append(link)
        number += 2 if isinstance(link, ConvLink) and link.activation else 1
        if isinstance(link, WholePoolLink):
            break
        shape = Window.stepwise(link.window.places, link.out_channels)

    # A last mix is better done by whatever follows.
    while links and isinstance(links[-1], MixLink):
        links.pop()
        number -= 1
    return (Stream(intake, links), number) if links else (None, 0)


def _link_of(parts: Sequence[Stage], number: int, source: Bounds, shape: Window) -> Link | None:
    """For a part that reads a sequence of this shape."""
    part = parts[number]
    if isinstance(part, Mix) and shape.channels % part.period == 0:
        return MixLink(part.name, shape, part)
    if not isinstance(part, Conv | Pool) or part.window.channels != shape.channels:
        return None
    if isinstance(part, Pool):
        return part.link()
    return ConvLink(part.name, part.window, part, source, _activation_after(parts, number))


class SlidingLayers(Fused):
    """Convolutions and pooling that pass a sequence on a few steps at a time."""

    kind: Literal["sliding_layers"] = "sliding_layers"

    @classmethod
    def can_fuse(cls, parts: Sequence[Stage], sources: Sequence[Bounds]) -> int:
        _, count = _stream_of(parts, sources)
        return count

    @property
    def code_bytes(self) -> int:
        """The parts share one intake."""
        sliding = [part for part in self.parts if isinstance(part, Conv | Pool | Mix)]
        return STREAM_CODE_BYTES + sum(part.code_bytes - STREAM_CODE_BYTES for part in sliding)

    def emit(self, code: StageCode) -> None:
        stream, _ = _stream_of(self.parts, self._sources(code))
        assert stream, "the proof has checked that the parts fuse"
        stream.emit(code)
