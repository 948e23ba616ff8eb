"""The integer program as plain data: everything that runs on the ECU."""

import hashlib
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field

from crankwise.codegen.c_text import check_name
from crankwise.codegen.ir.fields import Estimate, Output, Parameter
from crankwise.codegen.ir.names import ANGLE
from crankwise.codegen.ir.record import Quantity, Record
from crankwise.codegen.ir.signal import Port, Signal, Span
from crankwise.codegen.ir.stage import AnyStage, Stage

Label = bool | int | float | str


class ProgramData(Record):
    """Four lists of stages, which run in the order front, model, checks, monitors."""

    format_version: Literal[2] = 2
    name: Annotated[str, AfterValidator(check_name)]
    classes: tuple[Label, ...] = ()
    signal: Signal | None = None
    """A converted model has none, and starts from the caller's features."""
    features: Annotated[tuple[Quantity, ...], Field(min_length=1)]
    outputs: Annotated[tuple[Output, ...], Field(min_length=1)]
    """The result's fields, which the model fills."""
    readouts: tuple[Output, ...] = ()
    """Values of stateful stages, which `<name>_read_<field>` gives at any time."""
    parameters: tuple[Parameter, ...] = ()
    origin: dict[str, Any] = Field(default_factory=dict)
    """How the program came about. It has no effect on the C."""
    assumptions: tuple[str, ...] = ()
    """Paragraphs for the guide, on what training took for granted. They have no effect on the C."""
    can_id: Annotated[int, Field(ge=0, lt=2**29)] = 0x500
    front: tuple[AnyStage, ...] = ()
    """From the record to the features."""
    model: tuple[AnyStage, ...]
    """From the features to the result. It is all that `predict` runs, and holds no state."""
    checks: tuple[AnyStage, ...] = ()
    """They may read anything before them, and the last gives the status."""
    monitors: tuple[AnyStage, ...] = ()
    """They may also read the status, and follow the verdicts from cycle to cycle."""

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.front + self.model + self.checks + self.monitors

    @property
    def cylinders(self) -> int:
        return self.signal.cylinders if self.signal else 1

    @property
    def unmodelled(self) -> list[int]:
        """The cylinders that training had no labels for."""
        everyone = set(range(1, self.cylinders + 1))
        modelled = everyone.intersection(
            *(stage.chooses_among for stage in self.model if stage.chooses_among)
        )
        return sorted(everyone - modelled)

    @property
    def calibration(self) -> dict[str, tuple[int, ...]]:
        return {parameter.name: parameter.values for parameter in self.parameters}

    @property
    def ports(self) -> tuple[Port, ...]:
        return self.signal.acquisition.ports if self.signal else ()

    @property
    def spans(self) -> list[Span]:
        """The stretches of a record that the stages use, in order. No two overlap."""
        return self.spans_of(None)

    def spans_of(self, cylinder: int | None) -> list[Span]:
        """Those that matter in one cylinder's records, or with None in any."""
        entries = [stage.entry for stage in self.stages if stage.entry]
        if cylinder:
            entries = [entry for entry in entries if entry.cylinder in (None, cylinder)]
        spans: list[Span] = []
        for start, stop in sorted((entry.start, entry.stop) for entry in entries):
            if spans and start < spans[-1][1]:
                spans[-1] = (spans[-1][0], max(stop, spans[-1][1]))
            else:
                spans.append((start, stop))
        return spans

    @property
    def late_stages(self) -> list[Stage]:
        """Those that go on taking a record's samples after its verdict."""
        return [stage for stage in self.stages if stage.is_late]

    @property
    def samples_a_centideg(self) -> int:
        """In 2**-16, where `feed` shifts each record by the calibration's angle; else 0."""
        if self.signal and self.signal.channels and ANGLE in self.calibration:
            return self.signal.acquisition.samples_a_centideg(self.signal)
        return 0

    @property
    def widest_shift(self) -> int:
        """The most samples by which `feed` may shift a record, either way."""
        peaks = [parameter.bounds.peak for parameter in self.parameters if parameter.name == ANGLE]
        return -(-max(peaks, default=0) * self.samples_a_centideg // 2**16)

    @property
    def estimates(self) -> list[Estimate]:
        by_role = {(output.estimate, output.role): output for output in self.outputs}
        return [
            Estimate(name, output, by_role.get((name, "sd")), by_role.get((name, "bound")))
            for (name, role), output in by_role.items()
            if name is not None and role == "value"
        ]

    @property
    def reports_features(self) -> bool:
        """The result holds the features, unless they are the caller's own or mere samples."""
        return self.signal is not None and self.signal.summarised

    def reads(self, name: str) -> bool:
        """Whether any stage takes this input, such as the speed."""
        return any(name in stage.inputs for stage in self.stages)

    def __copy__(self) -> Self:
        """`model_copy` changes fields after this, so the copy must not keep the identifier."""
        copy = super().__copy__()
        vars(copy).pop("identifier", None)
        return copy

    @cached_property
    def identifier(self) -> int:
        """32 bits that change with anything that changes the C."""
        text = self.model_dump_json(exclude={"origin", "assumptions"})
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4])
