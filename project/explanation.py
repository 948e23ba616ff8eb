"""`explain`: which features, or which stretches of the signal, drove one record's verdict."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.names import CLASS_INDEX, CYLINDER, FEATURES, SAMPLES, STATUS
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Program
from crankwise.codegen.stages.samples import Adc
from crankwise.project.campaign import Campaign, Inputs
from crankwise.project.estimates import estimates_of
from crankwise.project.new_runs import read_new_run
from crankwise.project.outputs import Outputs
from crankwise.project.plots import Trace, reasons
from crankwise.project.results import Explanation
from crankwise.project.staleness import current_program, has_recordings
from crankwise.trainer.cutting import Run
from crankwise.trainer.explanation import lime
from crankwise.trainer.sources import Source

DEFAULT_STRETCHES = 10
MIN_STRETCHES = 2
MAX_STRETCHES = 100
# The records that lend their parts to the explained one: enough to vary, and quick to read.
DONOR_RUNS = 24
DONORS_PER_RUN = 8


@dataclass(frozen=True)
class Parts:
    """What is weighed: the elements of one of the program's inputs, in groups."""

    input: str
    names: list[str]
    of_element: Ints
    """The part that each element belongs to, or -1."""


def explain(
    campaign: Campaign,
    source: Source | None,
    cycle: int | None,
    cylinder: int,
    stretches: int | None,
) -> Explanation:
    program = current_program(campaign)
    assert program.signal
    if not has_recordings(campaign, program):
        raise InputError(
            f"the recordings of {campaign.name} are not here, and `explain` sets a cycle against "
            "theirs. Restore them."
        )
    if stretches is not None and not MIN_STRETCHES <= stretches <= MAX_STRETCHES:
        raise InputError(f"--stretches must be from {MIN_STRETCHES} to {MAX_STRETCHES}.")
    run = read_new_run(campaign, program, source or _first_test_run(campaign, program))
    records = campaign.records_of(program, run)
    row = _chosen_row(run, cycle, cylinder, program.cylinders)
    record = {name: rows[[row]] for name, rows in records.inputs.items()}
    subject = f"cycle {run.cycles[row]} of {run.source.name}"

    answer = program.run(record, refused=records.refused[[row]])
    status = Status(answer[STATUS][0])
    if status != Status.OK:
        raise InputError(f"{subject} has no verdict: {status.meaning}. Choose another.")
    class_index, verdict = _verdict(program, answer)

    donors = _donors(campaign, program, cylinder)
    traces = []
    if stretches or not program.signal.summarised:
        parts = _stretches(program, stretches or DEFAULT_STRETCHES)
        channels = len(program.signal.channels)
        traces = [
            Trace(record[SAMPLES][0, channel::channels], parts.of_element[channel::channels])
            for channel in range(channels)
        ]
    else:
        names = [feature.name for feature in program.features]
        parts = Parts(FEATURES, names, np.arange(len(names)))
        record = _as_features(program, record)
        donors = _as_features(program, donors)
    weighed = lime(program, record, parts.input, donors[parts.input], parts.of_element, class_index)

    title = f"Why {subject} is {verdict}"
    if program.cylinders > 1:
        title += f" in cylinder {cylinder}"
    if campaign.config.data.simulated:
        title += " (simulated)"
    figure = reasons(f"{title}; R² {weighed.fit:.2f}", parts.names, weighed.weights, traces)
    path = Outputs(campaign).explanation
    write_files({path: figure.png()})

    ranked = np.argsort(-np.abs(weighed.weights), kind="stable")
    return Explanation.model_validate(
        {
            "title": title,
            "verdict": verdict,
            "parts": [{"name": parts.names[n], "weight": weighed.weights[n]} for n in ranked],
            "fit": weighed.fit,
            "plot": path,
            "figures": {"explanation": figure},
        }
    )


def _verdict(program: Program, answer: dict[str, Ints]) -> tuple[int, str]:
    """The class and its name. Without classes, what is weighed is a higher first estimate."""
    if program.classes:
        class_index = int(answer[CLASS_INDEX][0])
        return class_index, str(program.classes[class_index])
    output = program.estimates[0].value
    estimate = estimates_of(program)[0]
    value = output.physical(answer[output.field])[0]
    return 0, f"as high as {estimate.amount(value)} in {estimate.title}"


def _first_test_run(campaign: Campaign, program: Program) -> Source:
    name = program.origin["results"]["test"]["files"][0]
    return next(source for source in campaign.sources if source.name == name)


def _chosen_row(run: Run, cycle: int | None, cylinder: int, cylinders: int) -> int:
    is_chosen = run.cylinders == cylinder
    if cycle is not None:
        is_chosen &= run.cycles == cycle
    if not is_chosen.any():
        raise InputError(
            f"{run.source.path} has cycles {run.cycles.min()} to {run.cycles.max()}, and "
            f"cylinders 1 to {cylinders}. Choose --cycle and --cylinder among them."
        )
    return int(is_chosen.argmax())


def _donors(campaign: Campaign, program: Program, cylinder: int) -> Inputs:
    """Records of the same cylinder from all over the recordings."""
    parts = []
    for inputs in campaign.some_inputs(program, DONOR_RUNS):
        chosen = np.flatnonzero(inputs[CYLINDER][:, 0] == cylinder)[:DONORS_PER_RUN]
        parts.append({name: rows[chosen] for name, rows in inputs.items()})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _as_features(program: Program, records: Inputs) -> Inputs:
    return graph.evaluate(program.front, records, [FEATURES, CYLINDER], program.calibration)


def _stretches(program: Program, count: int) -> Parts:
    """Equal stretches of the samples that the model uses, in each channel."""
    signal = program.signal
    assert signal
    adc = next((stage for stage in program.front if isinstance(stage, Adc)), None)
    if adc is None:
        raise InputError(f"{program.name} takes no signal. Leave out --stretches.")
    edges = np.unique(np.linspace(adc.start, adc.stop, count + 1).round().astype(int))

    if signal.sample_rate_hz:
        places = 1000 * edges / signal.sample_rate_hz
        unit = " ms"
    else:
        places = (edges - signal.samples // 2) * signal.cycle_deg / signal.samples
        unit = "°"
    spans = [f"{first:.1f} to {last:.1f}{unit}" for first, last in pairwise(places)]
    names = spans
    if len(signal.channels) > 1:
        names = [f"{channel}, {span}" for channel in signal.channels for span in spans]

    # A row for each sample and a column for each channel, as the samples are interleaved.
    stretch = np.searchsorted(edges, np.arange(signal.samples), side="right")[:, None] - 1
    is_used = (stretch >= 0) & (stretch < len(spans))
    part = stretch + len(spans) * np.arange(len(signal.channels))
    return Parts(SAMPLES, names, np.where(is_used, part, -1).ravel())
