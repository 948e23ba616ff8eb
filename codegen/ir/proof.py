"""The proof that a whole program is well formed and cannot overflow."""

from crankwise.codegen.c_text import is_keyword
from crankwise.codegen.errors import InputError
from crankwise.codegen.ir.fields import Output
from crankwise.codegen.ir.graph import Graph, any_int32
from crankwise.codegen.ir.names import CLASS_INDEX, CYLINDER, FEATURES, RESERVED, STATUS
from crankwise.codegen.ir.program import ProgramData
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.ir.signal import Signal
from crankwise.codegen.ir.stage import StatefulStage
from crankwise.codegen.ir.status import Status

TAKEN_NAMES = {STATUS, CYLINDER, FEATURES, "fault"}  # in every CAN frame, or in the result
TAKEN_MACROS = {"NO_CLASS", "NO_MAIN"}


def prove(program: ProgramData) -> Proof:
    """The bounds of every value and the claims that they fit, or else an InputError."""
    signal = program.signal
    if signal:
        graph = signal.graph(program.parameters)
    else:
        graph = Graph({}, {parameter.name: parameter.bounds for parameter in program.parameters})
    proof = graph.proof
    _check_parts(program, proof)

    for stage in program.front:
        graph.add(stage)
    if signal:
        _check_front(program, proof)
    # The model is proved for any features, because `predict` accepts any.
    graph.assume(FEATURES, any_int32(len(program.features)))
    for stage in program.model + program.checks:
        graph.add(stage)
    graph.assume(STATUS, Bounds.each(0, max(Status)))
    for stage in program.monitors:
        graph.add(stage)

    _check_model(program, proof)
    _check_result(program, proof)
    if signal:
        _check_acquisition(program, signal, proof)
    return proof


def _check_parts(program: ProgramData, proof: Proof) -> None:
    proof.stage = "program"
    proof.require(
        bool(program.front) == (program.signal is not None),
        "a front end exactly where there is a signal",
    )
    if program.checks or program.monitors:
        proof.require(bool(program.front), "a front end before its checks")
    if program.checks:
        last = program.checks[-1]
        proof.require(bool(last.statuses) and not last.only_for, "checks that end in a status")
    names = [parameter.name for parameter in program.parameters]
    names += [port.name for port in program.ports]
    proof.require(len(set(names) - RESERVED) == len(names), "distinct parameters")
    stage_names = {stage.name for stage in program.stages}
    proof.require(stage_names & RESERVED <= {FEATURES}, "distinct stage names")
    for parameter in program.parameters:
        if parameter.features:
            proof.require(len(parameter.features) == len(parameter.values), "a feature a value")
            proof.require(max(parameter.features) < len(program.features), "features that exist")


def _check_front(program: ProgramData, proof: Proof) -> None:
    last = program.front[-1]
    proof.require(
        last.name == FEATURES and last.word == 32 and not last.only_for, "to end in the features"
    )
    proof.require(
        len(proof.bounds[FEATURES]) == len(program.features), "a description of each feature"
    )


def _check_model(program: ProgramData, proof: Proof) -> None:
    """`predict` runs the model alone, and must leave the history as it is."""
    available = {FEATURES, CYLINDER, *program.calibration}
    for stage in program.model:
        proof.stage = stage.name
        proof.require(set(stage.inputs) <= available, "inputs from the model's earlier stages")
        proof.require(not isinstance(stage, StatefulStage), "to hold no state in the model")
        available.add(stage.name)


def _check_result(program: ProgramData, proof: Proof) -> None:
    proof.stage = "result"
    fields = program.outputs + program.readouts
    proof.require(len({output.field for output in fields}) == len(fields), "distinct fields")
    proof.require(len({output.bus_name for output in fields}) == len(fields), "distinct fields")
    for output in program.outputs:
        _check_names(output)
    shared_stages = {stage.name for stage in program.model if not stage.only_for}
    for output in program.outputs:
        proof.require(output.stage in shared_stages, "fields that the model fills")
        bounds = _prove_field(output, proof)
        if output.field == CLASS_INDEX:
            named = Bounds.each(0, len(program.classes) - 1)
            proof.require(named.contains(bounds), "a name for each class")
    for readout in program.readouts:
        stage = proof.stages.get(readout.stage)
        proof.require(isinstance(stage, StatefulStage), "readouts of stages that hold state")
        _prove_field(readout, proof)


def _check_names(output: Output) -> None:
    """An estimate is named after a column of the user's, which may be called anything."""
    macro = f"NO_{output.bus_name.upper()}" if output.absent is not None else None
    is_taken = output.bus_name in TAKEN_NAMES or macro in {*Status.__members__, *TAKEN_MACROS}
    if is_taken or output.field in TAKEN_NAMES or is_keyword(output.field):
        raise InputError(
            f"the firmware cannot call a result {output.bus_name!r}: C or its own interface uses "
            "that name. Rename the column."
        )


def _prove_field(output: Output, proof: Proof) -> Bounds:
    proof.require(output.index < len(proof.bounds[output.stage]), "fields that a stage fills")
    bounds = proof.bounds[output.stage][output.index : output.index + 1]
    proof.fits(output.field, bounds, output.bits)
    half_range = 2 ** (output.bits - 1)
    proof.require(-half_range <= output.without_verdict < half_range, "an absent value that fits")
    return bounds


def _check_acquisition(program: ProgramData, signal: Signal, proof: Proof) -> None:
    proof.stage = "acquisition"
    entries = [stage.entry for stage in program.stages if stage.entry]
    formats = {(entry.channels, entry.middle, entry.bits) for entry in entries}
    expected = {(len(signal.channels), signal.middle, signal.adc_bits)}
    proof.require(formats == (expected if signal.channels else set()), "ADCs that match the signal")
    _check_spans(program, signal, proof)
    signal.acquisition.prove(proof, signal, program.spans)


def _check_spans(program: ProgramData, signal: Signal, proof: Proof) -> None:
    """One span passes through the frames, and decides when a record is ready."""
    entries = [(stage.entry, stage) for stage in program.stages if stage.entry]
    framed = {(entry.start, entry.stop) for entry, stage in entries if stage.word == 16}
    proof.require(len(framed) == (1 if entries else 0), "one span of samples for the frames")
    shift = program.widest_shift
    proof.fits("the shift", (shift + 1) << 16, 32)
    if program.late_stages:
        proof.require(signal.cylinders == 1, "one cylinder, for samples after the verdict")
    for entry, stage in entries:
        if stage.word != 16:
            is_in_time = stage.is_late or all(entry.stop <= stop for _, stop in framed)
            proof.require(is_in_time, "other samples that come before the record is ready")
            is_inside = shift <= entry.start and entry.stop + shift <= signal.samples
            proof.require(is_inside, "other samples that no angle shifts out of the record")
