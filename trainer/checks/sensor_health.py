"""Checks for the electrical faults of a sensor: flat, clipped, stuck, dropping out or spiking."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from crankwise.codegen.acquisition.timed import ROUGHNESS
from crankwise.codegen.emit.memory import frame_length
from crankwise.codegen.fixed import INT32_MAX, Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import SAMPLES
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Program, Quantity
from crankwise.codegen.stages import Stage
from crankwise.codegen.stages.checks import Rule
from crankwise.codegen.stages.records import Store
from crankwise.codegen.stages.samples import Adc
from crankwise.codegen.stages.scan import (
    FEWEST_BLOCKS,
    LONGEST_DENSE_BLOCK,
    MEASURES,
    SHORTEST_BLOCK,
    SignalScan,
)
from crankwise.codegen.trimming import with_gain
from crankwise.trainer.checks.guard import Guard, Subject, limit_parameter
from crankwise.trainer.checks.scan_limits import (
    TOO_HIGH,
    UPPER_MARGINS,
    fitted_ring_down,
    scan_limits,
)
from crankwise.trainer.features.channel import Span

BLOCKS_A_WINDOW = 19  # so that a dropout of 6 % of a window always covers a whole moment
SHORT_BLOCK = 14  # samples; a shorter block has probes that coincide
LONG_BLOCK = 36  # samples; a longer one dilutes a spike
LONGEST_DENSE_SPAN = 2048  # samples; past this, bends would cost as much as most features do
QUIET_RECORDS = 400  # in which other parts of the cycle are scanned too
CYCLE_PARTS = 8
RING_DOWN_RECORDS = 3000
SMALLEST_CLASS = 10  # cycles; fewer cannot show what their class looks like

# The margin and the tightest limit of a timed front end's roughness, in which white noise has 111.
TIMED_MARGIN = 1.15
TIMED_NOT_NOISE = 55


class Limit(NamedTuple):
    measure: str
    parameter: str
    meaning: Quantity
    status: Status
    needs_bends: bool = False


LIMITS = (
    Limit(
        measure="swing",
        parameter="least_swing",
        meaning=Quantity(name="the least mean square of the steps", unit="counts^2", scale=1 / 16),
        status=Status.FLAT_SIGNAL,
    ),
    Limit(
        measure="railed",
        parameter="most_railed",
        meaning=Quantity(name="the most tested samples at an end of the ADC's range"),
        status=Status.CLIPPED_SIGNAL,
    ),
    Limit(
        measure="quiet_stretch",
        parameter="least_in_stretch",
        meaning=Quantity(name="the least energy of the steps in two blocks", unit="counts^2"),
        status=Status.STUCK_SIGNAL,
    ),
    Limit(
        measure="quiet_moment",
        parameter="least_in_moment",
        meaning=Quantity(name="the least energy of the steps in half a block", unit="counts^2"),
        status=Status.STUCK_SIGNAL,
    ),
    Limit(
        measure="spike",
        parameter="most_spike",
        meaning=Quantity(name="the highest spike, over the swing", scale=1 / 64),
        status=Status.SPIKE_IN_SIGNAL,
        needs_bends=True,
    ),
    Limit(
        measure="roughness",
        parameter="most_roughness",
        meaning=Quantity(name="the most roughness", scale=1 / 64),
        status=Status.NOISY_SIGNAL,
        needs_bends=True,
    ),
)


class _Watched(NamedTuple):
    """One value that a limit applies to."""

    source: str
    index_in_source: int
    limit: float


def sensor_health(subject: Subject) -> Guard:
    window = subject.task.features.window(subject.signal.samples)
    scans = list(_scans(subject.program, window))
    if not scans:
        return Guard()
    key = ("sensor health", *(scan.model_dump_json() for scan in scans))
    return subject.study.once(key, lambda: _fitted(subject, scans))


def _scans(program: Program, window: Span) -> Iterator[SignalScan]:
    """Each channel's scans. Where scanning every sample costs too much, only the window's are."""
    granules = [stage.granule for stage in program.front]
    for adc in program.front:
        if not isinstance(adc, Adc):
            continue
        samples = adc.stop - adc.start
        if samples < FEWEST_BLOCKS * SHORTEST_BLOCK:
            continue
        frame = frame_length(samples, granules)
        watched = Span(0, samples)
        is_stored = any(isinstance(s, Store) and adc.name in s.inputs for s in program.front)
        if samples > LONGEST_DENSE_SPAN and not is_stored:
            yield _scan("record_health", adc, watched, frame, dense=False)
            watched = Span(window.start - adc.start, window.stop - adc.start)
        length = _block_length(watched.stop - watched.start, frame)
        yield _scan("health", adc, _in_blocks(watched, length, samples), length, dense=True)


def _in_blocks(span: Span, length: int, samples: int) -> Span:
    """The span widened to whole blocks, and to the fewest that a scan needs, within the record."""
    blocks_to_its_end = math.ceil(span.stop / length)
    stop = min(max(blocks_to_its_end, FEWEST_BLOCKS) * length, samples)
    latest_first_block = stop // length - FEWEST_BLOCKS
    first_block = min(span.start // length, latest_first_block)
    return Span(first_block * length, stop)


def _scan(stem: str, adc: Adc, span: Span, length: int, dense: bool) -> SignalScan:
    return SignalScan(
        name=f"{stem}_{adc.channel}",
        inputs=(adc.name, *adc.inputs[1:]),
        adc=adc,
        start=span.start,
        stop=span.stop,
        length=length,
        dense=dense,
    )


def _block_length(samples: int, frame: int) -> int:
    """The length that suits a window of so many samples best, among those that fill a frame."""
    longest = min(LONGEST_DENSE_BLOCK, samples // FEWEST_BLOCKS)
    lengths = [length for length in range(SHORTEST_BLOCK, longest + 1, 2) if frame % length == 0]
    ideal = np.clip(samples / BLOCKS_A_WINDOW, SHORT_BLOCK, LONG_BLOCK)
    return min(lengths, key=lambda length: abs(np.log(length / ideal)), default=SHORTEST_BLOCK)


def _fitted(subject: Subject, scans: list[SignalScan]) -> Guard:
    scans = [_with_ring_down(subject, scan) for scan in scans]
    stages: list[Stage] = [stage for scan in scans for stage in with_gain(scan, scan.adc)]
    limits = [scan_limits(scan, _sound_examples(subject, scan, stages)) for scan in scans]
    is_timed = any(port.name == ROUGHNESS for port in subject.program.ports)
    parameters = []
    rules = []
    for limit in LIMITS:
        watched = [
            _Watched(scan.name, MEASURES.index(limit.measure), its_limits[limit.measure])
            for scan, its_limits in zip(scans, limits, strict=True)
            if scan.dense or not limit.needs_bends
        ]
        if limit.measure == "roughness" and is_timed:
            watched = [_Watched(ROUGHNESS, 0, _timed_roughness_limit(subject))]
        values = [value.limit for value in watched]
        parameters.append(limit_parameter(limit.parameter, values, 0, INT32_MAX, limit.meaning))
        rules += [
            Rule(
                name=limit.meaning.name,
                source=value.source,
                index=value.index_in_source,
                limits=limit.parameter,
                limit_index=number,
                upper=limit.measure in UPPER_MARGINS,
                status=limit.status,
            )
            for number, value in enumerate(watched)
        ]
    return Guard(stages, parameters, rules)


def _with_ring_down(subject: Subject, scan: SignalScan) -> SignalScan:
    if not scan.dense:
        return scan
    data = subject.study.data
    records = data.records.inputs(data.training_sample(RING_DOWN_RECORDS))[SAMPLES]
    batches = graph.batches({SAMPLES: records})
    samples = [scan.adc.reference(batch[SAMPLES].astype(np.int64)) for batch in batches]
    return scan.model_copy(update={"ring_down": fitted_ring_down(scan, samples)})


def _sound_examples(subject: Subject, scan: SignalScan, stages: list[Stage]) -> list[Ints]:
    """The scan's measures for groups of records that are alike, and nearly all sound."""
    data = subject.study.data
    calibration = subject.program.calibration
    measures = subject.study.features.output_of(scan.name, [scan.adc, *stages], calibration)
    is_trained = data.train & (data.refused == 0)
    classes, counts = np.unique(data.cycles.classes[is_trained], return_counts=True)
    groups = [measures[is_trained]]
    for label in classes[counts >= SMALLEST_CLASS]:
        groups.append(measures[is_trained & (data.cycles.classes == label)])
    # A misfire is as quiet as the rest of the cycle, so all of that counts as sound too.
    if 2 * (scan.adc.stop - scan.adc.start) < subject.signal.samples:
        records = data.records.inputs(data.training_sample(QUIET_RECORDS))[SAMPLES]
        groups.append(_other_parts_of_cycle(scan, records))
    return groups


def _other_parts_of_cycle(scan: SignalScan, records: np.ndarray) -> Ints:
    span = scan.adc.stop - scan.adc.start
    last_start = records.shape[1] // scan.adc.channels - span
    measures = []
    for start in np.linspace(0, last_start, CYCLE_PARTS).astype(int).tolist():
        adc = scan.adc.model_copy(update={"start": start, "stop": start + span})
        for batch in graph.batches({SAMPLES: records}):
            measures.append(scan.reference(adc.reference(batch[SAMPLES].astype(np.int64))))
    return np.vstack(measures)


def _timed_roughness_limit(subject: Subject) -> float:
    """Resampling smooths white noise, so a timed front end measures its own samples."""
    study = subject.study
    measured = study.features.output_of(ROUGHNESS, [], subject.program.calibration)
    trained = measured[study.data.train & (study.data.refused == 0)]
    fence = TOO_HIGH["roughness"] * np.quantile(trained, 0.9)
    return max(TIMED_MARGIN * trained[trained <= fence].max(), TIMED_NOT_NOISE)
