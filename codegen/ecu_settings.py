"""What belongs to the ECU and not to the model, and so can change with no training."""

from collections.abc import Sequence
from typing import Any

from crankwise.codegen.errors import InputError
from crankwise.codegen.ir.names import CLASS_INDEX, STATUS
from crankwise.codegen.program import Output, Parameter, Program, Quantity
from crankwise.codegen.stages import Stage
from crankwise.codegen.stages.debounce import Debounce

HEALTHY_NAMES = ("normal", "healthy", "ok", "good", "fired")
MAX_DEBOUNCE = 2**16 - 1  # verdicts
MAX_UNSIGNED_BITS = 15  # the firmware takes counts as int16_t
DEBOUNCE = "debounce"
DEBOUNCE_COUNTS = {"set_count": "set", "clear_count": "clear"}


def with_ecu_settings(
    program: Program,
    *,
    can_id: int,
    debounce: tuple[int, int] | None = None,
    healthy: Sequence[str] | None = None,
    counts_at_zero: int | None = None,
) -> Program:
    """The same model for an ECU with these settings, whatever settings it had before.

    `debounce` is how many verdicts in a row set the fault, and how many clear it. `healthy` names
    the classes that are no fault; by default, those called normal or the like. `counts_at_zero` is
    the ADC's reading of no signal, and is above 0 for an unsigned ADC; None leaves it as it is.
    """
    program = _without_debouncing(program).changed(can_id=can_id)
    if counts_at_zero is not None:
        program = _with_adc_zero(program, counts_at_zero)
    if debounce:
        program = _with_debouncing(program, debounce, healthy)
    return program


def _without_debouncing(program: Program) -> Program:
    update = {
        "monitors": tuple(stage for stage in program.monitors if stage.name != DEBOUNCE),
        "readouts": tuple(readout for readout in program.readouts if readout.stage != DEBOUNCE),
        "parameters": tuple(p for p in program.parameters if p.name not in DEBOUNCE_COUNTS),
    }
    return program.model_copy(update=update)


def _with_debouncing(
    program: Program, counts: tuple[int, int], healthy: Sequence[str] | None
) -> Program:
    if not program.classes:
        raise InputError("[firmware] debounce needs classes, and this model has none. Remove it.")
    verdict = next(output for output in program.outputs if output.field == CLASS_INDEX)
    stage = Debounce(
        name=DEBOUNCE,
        inputs=(STATUS, verdict.stage, *DEBOUNCE_COUNTS),
        per_cylinder=True,
        class_at=verdict.index,
        healthy=_healthy_indices(program, healthy),
    )
    meaning = Quantity(name="1 while the debounced fault is set")
    fault = Output(field="fault", stage=DEBOUNCE, index=Debounce.ACTIVE, bits=16, meaning=meaning)
    parameters = list(program.parameters)
    for (name, verb), count in zip(DEBOUNCE_COUNTS.items(), counts, strict=True):
        meaning = Quantity(name=f"verdicts in a row that {verb} the fault")
        parameters.append(
            Parameter(name=name, values=(count,), low=1, high=MAX_DEBOUNCE, meaning=meaning)
        )
    return program.changed(
        monitors=(*program.monitors, stage),
        readouts=(*program.readouts, fault),
        parameters=tuple(parameters),
    )


def _healthy_indices(program: Program, healthy: Sequence[str] | None) -> tuple[int, ...]:
    classes = [str(label) for label in program.classes]
    names = healthy or [name for name in classes if name.lower() in HEALTHY_NAMES]
    if not names or not set(names) < set(classes):
        raise InputError(
            "[firmware] healthy must name the classes that are no fault, "
            f"among {', '.join(classes)}."
        )
    return tuple(classes.index(name) for name in names)


def _with_adc_zero(program: Program, counts_at_zero: int) -> Program:
    """The calibration's `offset` takes the new zero back to the one that the model knows."""
    if not program.signal or counts_at_zero == program.signal.counts_at_zero:
        return program
    signal = program.signal.model_copy(update={"counts_at_zero": counts_at_zero})
    low, high = signal.limits
    is_too_wide = counts_at_zero > 0 and signal.adc_bits > MAX_UNSIGNED_BITS
    if is_too_wide or not low <= counts_at_zero <= high:
        raise InputError(
            f"[data] counts_at_zero = {counts_at_zero} does not suit {signal.adc_bits} bits."
        )
    if signal.channels and "offset" not in program.calibration:
        raise InputError(f"{program.name} has no offset in its calibration. Train it again.")
    offset = {"values": (counts_at_zero,) * len(signal.channels), "low": low, "high": high}
    parameters = tuple(
        parameter.model_copy(update=offset) if parameter.name == "offset" else parameter
        for parameter in program.parameters
    )
    return program.changed(
        signal=signal,
        parameters=parameters,
        front=tuple(_with_middle(stage, signal.middle) for stage in program.front),
        checks=tuple(_with_middle(stage, signal.middle) for stage in program.checks),
    )


def _with_middle(stage: Stage, middle: int) -> Stage:
    """The stage for another mid-scale, if it reads the ADC or describes a stage that does."""
    if stage.entry:
        return stage.model_copy(update={"middle": middle})
    held: dict[str, Any] = {
        name: _with_middle(value, middle) for name, value in stage if isinstance(value, Stage)
    }
    return stage.model_copy(update=held)
