"""Runs that training never saw: reading them, and running the generated firmware on them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.ir.graph import Parameters
from crankwise.codegen.ir.names import ANGLE, RPM, STATUS
from crankwise.codegen.program import Program, Signal
from crankwise.project.campaign import Campaign
from crankwise.project.outputs import Outputs
from crankwise.sim.equivalence import edited_files
from crankwise.sim.targets.host import Host
from crankwise.trainer.cutting import Run
from crankwise.trainer.cutting.wheels.bench_wheel import BENCH_WHEEL, BenchWheel, ToothErrors
from crankwise.trainer.sources import Source
from crankwise.trainer.units import is_blank, same_unit

COUNT_UNITS = ("count", "counts", "cnt", "lsb", "digit", "digits", "adc counts")


def read_new_run(
    campaign: Campaign,
    program: Program,
    source: Source,
    in_counts: bool = False,
    needs_pressure: bool = False,
) -> Run:
    """A recording, ready for the firmware, with `notes` on how it was taken.

    Its signal is in the unit of the training runs, or else it is an ECU's log in ADC counts: where
    `in_counts` says so, or the channel's unit does.
    """
    signal = program.signal
    assert signal
    run = campaign.new_run(program, source, needs_pressure)
    if run.rpm is None and any(RPM in stage.inputs for stage in program.front):
        raise InputError(
            f"{source.path} has no speed, and the model needs it. "
            f"Add the channel {campaign.config.data.speed!r}."
        )
    if len(run.angles) != signal.samples:
        raise InputError(
            f"{source.path} has {len(run.angles)} samples a record, and the model takes "
            f"{signal.samples}. Give it the columns that the training files have."
        )

    notes = [*run.notes, *_check_wheel(program, run)]
    if run.realigned:
        notes.append(
            "the engine fires one revolution away from [data] tdc_deg, so the cycles were "
            "realigned. An ECU that passed them on as they are would be a revolution off"
        )
    if signal.channels:
        is_counted = _channels_in_counts(run, signal, in_counts)
        if is_counted.any():
            run = _in_bench_units(run, signal, is_counted)
        elif _may_be_counts(run, signal):
            notes.append(
                "the signal is whole numbers without a unit, which are taken to be in the unit of "
                "the training runs. If they are an ECU's ADC counts, give --counts"
            )
    return replace(run, notes=tuple(notes))


def _check_wheel(program: Program, run: Run) -> list[str]:
    """Refuses teeth that a model of the crank's speed would misread, and notes another wheel."""
    if BENCH_WHEEL not in program.origin or run.teeth is None:
        return []
    bench = BenchWheel.model_validate(program.origin[BENCH_WHEEL])
    errors = ToothErrors.of(run.teeth.crank)
    if errors is None:
        return []
    refusal = bench.refusal(errors)
    if refusal:
        raise InputError(f"{run.source.path}: {refusal}")
    if not bench.is_another_wheel(errors):
        return []
    return [
        "the teeth err otherwise than the bench's, so this is another wheel. The answers are "
        "those of an ECU that has not yet learnt it, and may err by many times their deviations"
    ]


def _channels_in_counts(run: Run, signal: Signal, in_counts: bool) -> np.ndarray:
    is_counted = []
    for (name, unit), trained_unit in zip(run.channels, signal.units, strict=True):
        # A bench that logs counts has an ADC of its own, whose gain training has allowed for.
        says_counts = unit.lower() in COUNT_UNITS and trained_unit.lower() not in COUNT_UNITS
        is_counted.append(in_counts or says_counts)
        if not is_counted[-1] and not same_unit(unit, trained_unit):
            raise InputError(
                f"{run.source.path}: {name!r} is in {unit}, and the model was trained on "
                f"{trained_unit}. Convert it, or give --counts if it is an ECU's log in ADC counts."
            )
    return np.array(is_counted)


def _in_bench_units(run: Run, signal: Signal, is_counted: np.ndarray) -> Run:
    """The run with the values from which the firmware's ADC would read these very counts."""
    assert run.signal is not None
    lowest, highest = signal.limits
    counts = run.signal[..., is_counted]
    if np.nanmin(counts) < lowest - 0.5 or np.nanmax(counts) > highest + 0.5:
        raise InputError(
            f"{run.source.path} holds counts from {np.nanmin(counts):.0f} to "
            f"{np.nanmax(counts):.0f}, and the firmware's ADC gives {lowest} to {highest}. "
            "Set [data] counts_at_zero and adc_bits as they are on the ECU."
        )

    def converted(values: Floats) -> Floats:
        physical = (values - float(signal.counts_at_zero)) / np.array(signal.counts_per_unit)
        return np.where(is_counted, physical, values)

    run = replace(run, signal=converted(run.signal))
    if run.in_time:
        run = replace(run, in_time=replace(run.in_time, values=converted(run.in_time.values)))
    return run


def _may_be_counts(run: Run, signal: Signal) -> bool:
    assert run.signal is not None
    _, unit = run.channels[0]
    lacks_its_unit = is_blank(unit) and not is_blank(signal.units[0])
    values = run.in_time.values if run.in_time else run.signal[0]
    is_whole = np.ptp(values) > 0 and np.all(values == np.round(values))
    return lacks_its_unit and bool(is_whole)


@dataclass(frozen=True)
class Firmware:
    """The C in build/firmware, compiled for this machine."""

    campaign: Campaign
    host: Host
    calibration: Parameters
    """Changes to the generated one."""

    def answer(self, run: Run) -> dict[str, Ints]:
        """One run's statuses, result fields and readouts, as `Program.run` gives them.

        `init` comes first, and history builds up from record to record as it would on the ECU.
        """
        program = self.host.program
        (angle_centideg,) = self.calibration.get(ANGLE, (0,))
        records = self.campaign.records_of(program, run, angle_centideg)
        self.host.calibrate(self.calibration)
        values = self.host.run(records.inputs, refused=records.refused)
        result = {STATUS: values[STATUS][:, 0]}
        for output in program.outputs + program.readouts:
            result[output.field] = values[f"result.{output.field}"][:, 0]
        return result


@contextmanager
def generated_firmware(
    campaign: Campaign, program: Program, calibration: Parameters
) -> Iterator[Firmware]:
    folder = Outputs(campaign).current_firmware(program)
    edited = edited_files(program, folder)
    if edited:
        raise InputError(
            f"{folder / edited[0]} is not as generated. Run `crankwise generate` to restore it."
        )
    with Host(program, folder) as host:
        yield Firmware(campaign, host, calibration)
