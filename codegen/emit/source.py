"""The pieces of `<name>.c` that differ from program to program, as lines of C."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from crankwise.codegen.c_text import comment, indented, literal
from crankwise.codegen.emit.memory import has_limits, plan_layout
from crankwise.codegen.emit.sweep import sweep_of
from crankwise.codegen.ir.layout import ARRAYS, HISTORY, Slot
from crankwise.codegen.ir.names import FEATURES
from crankwise.codegen.ir.program import ProgramData
from crankwise.codegen.ir.proof import prove
from crankwise.codegen.ir.stage import Stage, StatefulStage
from crankwise.codegen.ir.stage_code import PHASES, Constants, StageCode, function_name

COMMENT_COLUMNS = 110


@dataclass(frozen=True)
class Function:
    """One stage's C for one phase."""

    name: str
    signature: str
    call: str
    body: list[str]


@dataclass(frozen=True)
class Array:
    """One of the state's arrays."""

    bits: int
    name: str
    length: int
    slots: list[Slot]

    @property
    def ctype(self) -> str:
        return f"int{self.bits}_t"


class Source:
    """Every stage's C, and the calls that put it in order. The overflow proof runs first."""

    def __init__(self, program: ProgramData) -> None:
        self.program = program
        self.bounds = prove(program).bounds
        self.sweep = sweep_of(program)
        self.layout = plan_layout(program, self.bounds, self.sweep)
        self.constants = Constants()
        self.codes = {
            stage.name: StageCode(
                stage.name, stage.inputs, step, self.layout, self.bounds, self.constants
            )
            for step, stage in enumerate(program.stages)
        }
        self.table_bytes: dict[str, int] = {}
        for stage in program.stages:
            earlier_bytes = self.constants.table_bytes
            self._emit(stage)
            self.table_bytes[stage.name] = self.constants.table_bytes - earlier_bytes
        self.layout.pack()
        # These are named now, so that the macros they need are known before any C is written.
        self.fields = {
            output.field: self.layout.slots[output.stage].at(output.index, "cylinder")
            for output in program.outputs + program.readouts
        }

    def _emit(self, stage: Stage) -> None:
        code = self.codes[stage.name]
        if stage.in_place and not self.layout.slots[stage.name].host:
            code.on_finish(f"cw_copy({code.output}, {code.input()}, {len(code.input_bounds())}u);")
        if not (self.sweep and stage.name in self.sweep.names):
            stage.emit(code)
        elif stage is self.sweep.adc:
            self.sweep.emit(self.codes)

    def state_bytes(self, stage: Stage) -> int:
        """The stage's part of the state, some of which it shares with others."""
        slot = self.layout.slots[stage.name]
        return slot.size * slot.copies * stage.word // 8 + self.codes[stage.name].scratch_bytes

    @property
    def arrays(self) -> list[Array]:
        """Smallest first, since a CPU reaches the start of a struct with shorter instructions."""
        words = {name: bits for bits, name in ARRAYS.items()} | {HISTORY: 32}
        arrays = []
        for name, bits in words.items():
            slots = self.layout.in_array(name)
            slots += [slot for slot in self.layout.slots.values() if slot.host in slots]
            slots.sort(key=lambda slot: slot.first)
            if slots:
                arrays.append(Array(bits, name, self.layout.length_of(name), slots))
        return sorted(arrays, key=lambda array: array.bits * array.length)

    @property
    def pads_records(self) -> bool:
        """Whether the calibration's angle can shift the frames' span past an end of the record."""
        signal = self.program.signal
        shift = self.program.widest_shift
        start, stop = self.layout.span
        return signal is not None and (start < shift or stop + shift > signal.samples)

    def description(self, stage: Stage) -> list[str]:
        """The lines of the comment that stands over a stage."""
        bounds = self.bounds[stage.name]
        values = "1 value" if len(bounds) == 1 else f"{len(bounds)} values"
        sentences = [f"{stage.name}: {stage.describe()}", stage.note]
        if self.sweep and stage is self.sweep.adc:
            sentences.append(self.sweep.describe())
        if stage.only_for:
            sentences.append(f"For cylinder {stage.only_for} only.")
        if isinstance(stage, StatefulStage):
            sentences.append("It lasts from cycle to cycle.")
        flow = f"From {', '.join(stage.inputs)}; gives {values}"
        # The features' own range gives way to the wider one that `predict` admits.
        if stage.name != FEATURES:
            flow += f", proved to lie from {bounds.low.min()} to {bounds.high.max()}"
        paragraphs = [" ".join(sentences), f"{flow}."]
        return [
            line
            for paragraph in paragraphs
            for line in textwrap.wrap(comment(re.sub(r"\s+", " ", paragraph)), COMMENT_COLUMNS)
        ]

    def function(self, stage: Stage, phase: str) -> Function | None:
        body = self.codes[stage.name].statements.get(phase)
        if not body:
            return None
        parameters = {"state": "cw_state *"}
        if phase == "feed":
            parameters |= {"block": "const int16_t *", "first": "int32_t ", "count": "uint32_t "}
        if phase == "block":
            parameters |= {"block": "const int16_t *", "count": "uint32_t "}
        if FEATURES in stage.inputs and any(re.search(rf"\b{FEATURES}\b", line) for line in body):
            parameters[FEATURES] = "const int32_t *"
        name = function_name(stage.name, phase)
        declared = ", ".join(ctype + parameter for parameter, ctype in parameters.items())
        return Function(name, f"{name}({declared})", f"{name}({', '.join(parameters)});", body)

    def functions(self, stage: Stage) -> list[Function]:
        functions = (self.function(stage, phase) for phase in PHASES)
        return [function for function in functions if function]

    def calls(self, phase: str, stages: Sequence[Stage] | None = None) -> list[str]:
        """The calls for a phase other than `finish`: of these stages, or else of all."""
        if stages is None:
            stages = self.program.stages
        functions = (self.function(stage, phase) for stage in stages)
        return [function.call for function in functions if function]

    def frame_statements(self) -> list[str]:
        """What is done with a frame of samples."""
        channels = [self.codes[name] for name in self.layout.overlap]
        lines = [f"CW_PROBE({code.step}u, {code.output}, state->filled);" for code in channels]
        lines += self.calls("frame")
        for code in channels:
            overlap = self.layout.overlap[code.name]
            if overlap:
                kept = code.frame_at(code.name, -overlap)
                lines.append(f"cw_adc_slide({kept}, {overlap}u, {code.count});")
        return lines

    def begin_statements(self) -> list[str]:
        """What is done as a record begins."""
        lines = []
        for port in self.program.ports:
            slot = self.layout.slots[port.name]
            if port.size == 1:
                lines.append(f"{slot.at()} = {literal(port.default)};")
            else:
                lines += [
                    f"for (uint32_t i = 0u; i < {port.size}u; i++) {{",
                    f"    ((volatile int32_t *)&{slot.at()})[i] = {literal(port.default)};",
                    "}",
                ]
        for name, overlap in self.layout.overlap.items():
            if overlap:
                lines.append(f"cw_adc_clear(&{self.layout.slots[name].at()}, {overlap}u);")
        return lines + self.calls("begin")

    def finish_statements(self, stages: Sequence[Stage]) -> list[str]:
        """The last phase of these stages. Those of one cylinder stand in an `if`."""
        lines = []
        for cylinder, group in groupby(stages, lambda stage: stage.only_for):
            steps = [line for stage in group for line in self._finish(stage)]
            if cylinder:
                steps = [f"if (state->cylinder == {cylinder}) {{", *indented(steps), "}"]
            lines += steps
        return lines

    def _finish(self, stage: Stage) -> list[str]:
        if stage.word == 16:
            return []  # its samples have all gone by
        code = self.codes[stage.name]
        probe = f"CW_PROBE({code.step}u, {code.output}, {code.size}u);"
        function = self.function(stage, "finish")
        return [function.call, probe] if function else [probe]

    def calibration_conditions(self) -> list[str]:
        """What must hold of a calibration, besides its model's identifier."""
        conditions = []
        for parameter in self.program.parameters:
            values = f"calibration->{parameter.name}"
            count = len(parameter.values)
            if has_limits(parameter):
                limits = f"{literal(parameter.low)}, {literal(parameter.high)}"
                conditions.append(f"cw_is_within({values}, {count}u, {limits})")
            if parameter.rising:
                conditions += [f"({values}[{n}] > {values}[{n - 1}])" for n in range(1, count)]
        return conditions

    def has_no_model(self) -> str:
        """The condition that the record's cylinder is one of those without a model."""
        return " || ".join(f"(state->cylinder == {number})" for number in self.program.unmodelled)
