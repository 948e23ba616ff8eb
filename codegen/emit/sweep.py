"""One pass over the samples for three stages: the ADC's, its segments and its scan.

Each stage still gives exactly its reference. Only the C differs, and `cw_sweep.h` has it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from crankwise.codegen.ir.program import ProgramData
from crankwise.codegen.ir.stage_code import StageCode
from crankwise.codegen.stages.records import Segments
from crankwise.codegen.stages.samples import Adc
from crankwise.codegen.stages.scan import SCAN_BITS, SignalScan

# As `cw_sweep.h` lays out its notes.
NOTES_FOR_ALL_BLOCKS = 7
NOTES_A_BLOCK = 4


@dataclass(frozen=True)
class Sweep:
    adc: Adc
    segments: Segments
    scan: SignalScan

    @property
    def names(self) -> tuple[str, ...]:
        return (self.adc.name, self.segments.name, self.scan.name)

    def describe(self) -> str:
        return (
            f"They are not stored: the same pass adds them to the sums of {self.segments.name} "
            f"and {self.scan.name}."
        )

    def emit(self, codes: Mapping[str, StageCode]) -> None:
        """Write the C of all three stages. The pass itself belongs to the ADC's."""
        adc_code = codes[self.adc.name]
        segments_code = codes[self.segments.name]
        scan_code = codes[self.scan.name]

        adc_code.use("sweep")
        fields = {
            "adc": "&" + self.adc.declare(adc_code),
            "segments": "&" + self.segments.declare(segments_code),
            "scan": "&" + self.scan.declare(scan_code),
        }
        sweep = "&" + adc_code.constant("cw_sweep", "sweep", fields)
        # The scan is the last to read them.
        note_count = NOTES_FOR_ALL_BLOCKS + NOTES_A_BLOCK * self.scan.blocks
        notes = "&" + scan_code.lasting(note_count, name="notes").at()

        adc_code.on_begin(f"cw_sweep_begin({notes});")
        adc_code.on_block(
            f"{adc_code.position} += cw_sweep_blocks({notes}, block, count, {sweep});"
        )
        segments_code.on_finish(f"cw_sweep_segments({segments_code.output}, {notes}, {sweep});")
        scan_code.on_finish(f"cw_sweep_measures({scan_code.output}, {notes}, {sweep});")


def sweep_of(program: ProgramData) -> Sweep | None:
    """None unless the only channel's samples go to segments and a scan with the same blocks."""
    adcs = [stage for stage in program.stages if isinstance(stage, Adc)]
    if len(adcs) != 1 or adcs[0].channels > 1 or adcs[0].trims:
        return None
    (adc,) = adcs
    readers = [stage for stage in program.stages if adc.name in stage.inputs]
    if len(readers) != 2:
        return None
    segments, scan = readers
    if not (isinstance(segments, Segments) and isinstance(scan, SignalScan)):
        return None

    span = adc.stop - adc.start
    conditions = (
        scan.dense and not segments.envelopes,
        segments.length == scan.length,
        segments.count * segments.length == scan.blocks * scan.length == span,
        segments.length % (2 * segments.steps) == 0,  # a step is made of whole pairs
        adc.bits <= SCAN_BITS,
        span * adc.lowest**2 < 2**32,  # the sum of the squares
    )
    if not all(conditions):
        return None
    return Sweep(adc, segments, scan)
