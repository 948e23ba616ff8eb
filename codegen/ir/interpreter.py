"""The reference for a whole program: what the C must give, bit for bit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Ints, round_shift
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import Inputs, Parameters
from crankwise.codegen.ir.history import History, Timeline
from crankwise.codegen.ir.names import ANGLE, CYLINDER, FEATURES, SAMPLES, STATUS
from crankwise.codegen.ir.program import ProgramData
from crankwise.codegen.ir.stage import Stage
from crankwise.codegen.ir.status import Status


@dataclass
class Interpreter:
    """The firmware after `init`. Records advance its history from call to call."""

    program: ProgramData
    changes: Parameters | None = None
    """To the program's own calibration."""
    history: History = field(default_factory=History)

    def trace(
        self, inputs: Inputs, whole: bool, timeline: Timeline | None = None
    ) -> dict[str, Ints]:
        """The inputs, every stage's output and the status, each with a row for each record.

        With `whole`, this is `<name>_run`; a stage whose output is among the inputs is taken as
        given. Without, it is `<name>_predict`: the model alone.
        """
        if STATUS in inputs:
            raise TypeError("the acquisition's statuses are no input: pass them as `refused`")
        program = self.program
        timeline = timeline or Timeline.of(graph.record_count(inputs))
        shared = {CYLINDER: (1,), **program.calibration, **(self.changes or {})}
        shared |= {port.name: (port.default,) * port.size for port in program.ports}
        if SAMPLES in inputs and program.samples_a_centideg:
            inputs = {**inputs, SAMPLES: aligned(program, inputs[SAMPLES], shared[ANGLE][0])}
        stages = self._stages_before_status(inputs) if whole else program.model
        values = graph.trace(stages, inputs, shared, self.history, timeline)
        values[STATUS] = self._status(values, whole, timeline)[:, None]
        if whole:
            values = graph.trace(program.monitors, values, None, self.history, timeline)
        return values

    def _stages_before_status(self, inputs: Inputs) -> Sequence[Stage]:
        program = self.program
        stages = program.front + program.model + program.checks
        if not any(stage.name in inputs for stage in stages):
            return stages
        wanted = [output.stage for output in program.outputs + program.readouts]
        wanted += [stage.name for stage in program.checks[-1:]]
        wanted += [name for stage in program.monitors for name in stage.inputs]
        return graph.needed(stages, wanted, given=inputs)

    def _status(self, values: Mapping[str, Ints], whole: bool, timeline: Timeline) -> Ints:
        """The acquisition's word comes first, and then that of the checks."""
        has_no_model = np.isin(values[CYLINDER][:, 0], self.program.unmodelled)
        status = np.where(has_no_model, Status.NO_MODEL, Status.OK)
        if whole and self.program.checks:
            checked = values[self.program.checks[-1].name][:, 0]
            status = np.where(checked, checked, status)
        return np.where(timeline.refused, timeline.refused, status)

    def result_of(self, values: Mapping[str, Ints], whole: bool) -> dict[str, Ints]:
        """The status, the result's fields and the readouts, as vectors, from a trace."""
        status = values[STATUS][:, 0]
        result = {STATUS: status}
        for output in self.program.outputs:
            computed = values[output.stage][:, output.index]
            result[output.field] = np.where(status, output.without_verdict, computed)
        if whole:
            for readout in self.program.readouts:
                result[readout.field] = values[readout.stage][:, readout.index].copy()
        return result

    def run(
        self,
        inputs: Inputs,
        whole: bool,
        refused: Any = None,
        runs: Any = None,
        also: Iterable[str] = (),
    ) -> dict[str, Ints]:
        """`result_of` any number of records, in bounded memory, and `also` some stages' outputs."""
        timeline = Timeline.of(graph.record_count(inputs), runs, refused)
        parts = []
        for rows in graph.batch_rows(inputs):
            batch = {name: values[rows] for name, values in inputs.items()}
            traced = self.trace(batch, whole, timeline[rows])
            parts.append(self.result_of(traced, whole) | {name: traced[name] for name in also})
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def answers(self, inputs: Inputs, refused: Any = None) -> Ints:
        """A row for each record: the status, the result's fields, and any reported features."""
        features = [FEATURES] if self.program.reports_features else []
        result = self.run(inputs, is_whole(inputs), refused, also=features)
        fields = [output.field for output in self.program.outputs]
        return np.column_stack([result[name] for name in (STATUS, *fields, *features)])


def aligned(program: ProgramData, samples: np.ndarray, angle_centideg: int) -> np.ndarray:
    """The ECU's records with their events where the bench had them, to the nearest sample.

    What would come from past either end of a record is its first or its last sample again.
    """
    shift = round_shift(angle_centideg * program.samples_a_centideg, 16)
    if not (shift and program.signal):
        return samples
    length = program.signal.samples
    places = np.clip(np.arange(length) + shift, 0, length - 1)
    by_channel = np.reshape(samples, (len(samples), length, len(program.signal.channels)))
    return by_channel[:, places].reshape(np.shape(samples))


def is_whole(inputs: Inputs) -> bool:
    """Whether these are records for `<name>_run`, and not features for `<name>_predict`."""
    return FEATURES not in inputs
