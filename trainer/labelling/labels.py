"""Labels a whole campaign: gives every record its label, and accounts for those that get none."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import joblib
import polars as pl

from crankwise.codegen.errors import InputError
from crankwise.trainer.cutting import Run
from crankwise.trainer.cutting.revolution import Templates, learn_templates
from crankwise.trainer.labelling import notes
from crankwise.trainer.labelling.classes import in_one_spelling
from crankwise.trainer.labelling.labeller import Labeller
from crankwise.trainer.labelling.measuring import MeasuredRun, measure_run
from crankwise.trainer.labelling.plan import LabelPlan
from crankwise.trainer.labelling.pressure_survey import PressureSurvey
from crankwise.trainer.labelling.setup_checks import Setup, judge_setup
from crankwise.trainer.progress import Track, untracked
from crankwise.trainer.sources import Source

# Windows count as sampled at one rate within this share.
RATE_TOLERANCE = 1e-3
# Each worker gets so many files at a time, which bounds the runs that wait in memory.
FILES_PER_WORKER = 4
# Files are read side by side only up to this size in all, so that cores do not multiply memory.
BYTES_AT_ONCE = 256 * 2**20


@dataclass
class Labelled:
    """A labelled campaign."""

    sources: list[Source]
    table: pl.DataFrame
    """The rows of `labels.csv`: one for each record, in the order of `sources`."""
    notes: list[str] = field(default_factory=list)
    templates: dict[str, list[float]] | None = None
    """For finding the firing revolution without pressure. None where the config settles it."""
    setup: Setup = field(default_factory=Setup)
    """Where the pressure puts TDC. Its notes are among `notes`."""
    mean_curves: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The rows of `curves.csv`, where they were asked for."""
    channels: tuple[tuple[str, str], ...] = ()
    """The name and unit of each signal channel, where any was read."""


def label_all(
    plan: LabelPlan,
    sources: list[Source],
    track: Track = untracked,
    on_run: Callable[[Run, pl.DataFrame], None] | None = None,
    jobs: int = 1,
    with_curves: bool = False,
) -> Labelled:
    """Label the recordings, `jobs` at a time. The result does not depend on `jobs`.

    With `on_run`, the signal is read too. It is called in this thread, once for each source and
    in their order, with the run and its rows. Only a class's spelling may change afterwards.
    """
    labeller = Labeller(plan, sources)
    runs: list[MeasuredRun] = []
    measured_runs = _measure_all(plan, sources, jobs, on_run is not None, with_curves)
    for measured in track(measured_runs, "Labelling", len(sources)):
        if runs:
            _check_same_rate(measured, runs[0])
        rows = labeller.with_labels(measured.source, measured.rows)
        if on_run:
            on_run(measured.run, rows)
        runs.append(replace(measured, rows=rows, run=None))

    setup = Setup()
    if plan.pressure:
        setup = judge_setup(plan.pressure, [item for run in runs for item in run.evidence])
    table = pl.concat([run.rows for run in runs])
    if table["excluded"].null_count() == 0:
        raise InputError(
            f"{sources[0].path}: no cycle can be used, since {table['excluded'][0]}. Check it."
        )
    if not plan.by_limits:
        table = in_one_spelling(table)

    cutting_notes_by_run = {run.source.name: run.cutting_notes for run in runs}
    all_notes = [
        *notes.exclusion_notes(table),
        *notes.notes_on(cutting_notes_by_run),
        *notes.revolution_notes(plan, runs[0]),
        *labeller.notes(),
        *setup.notes,
        *notes.unfinished_burn_notes(table),
        *notes.knock_notes(runs),
    ]
    return Labelled(
        sources=sources,
        table=table,
        notes=all_notes,
        templates=learn_templates([run.profiles for run in runs]),
        setup=setup,
        mean_curves=pl.concat([run.mean_curves for run in runs], how="diagonal"),
        channels=max((run.channels for run in runs), key=len),
    )


class SetupCheck:
    """Checks the pressure of runs that are cut for another purpose, such as `predict`."""

    def __init__(self, plan: LabelPlan) -> None:
        self._plan = plan.pressure
        self._surveys: dict[str, PressureSurvey] = {}

    def add(self, run: Run) -> None:
        """Takes a run, or its next piece. One without pressure says nothing."""
        if self._plan and run.pressure_bar is not None:
            survey = PressureSurvey(self._plan, run.source)
            self._surveys.setdefault(run.source.name, survey).add(run)

    def judge(self) -> Setup:
        """Weighs all the runs together, and raises `InputError` where `label` would."""
        if not self._plan:
            return Setup()
        evidence = [item for survey in self._surveys.values() for item in survey.evidence()]
        return judge_setup(self._plan, evidence)


def _measure_all(
    plan: LabelPlan, sources: list[Source], jobs: int, keep_runs: bool, with_curves: bool
) -> Iterator[MeasuredRun]:
    templates = None
    if plan.follows_first_run:
        first = measure_run(plan, sources[0], None, keep_runs, with_curves)
        yield first
        templates = first.profiles or None
        sources = sources[1:]

    # Reading and NumPy free the interpreter's lock, and threads need no copy of each run.
    measure = joblib.delayed(_measured_or_error)
    with joblib.Parallel(n_jobs=jobs, prefer="threads") as parallel:
        for batch in _batches(sources, FILES_PER_WORKER * joblib.effective_n_jobs(jobs)):
            tasks = (measure(plan, source, templates, keep_runs, with_curves) for source in batch)
            for outcome in parallel(tasks):
                if isinstance(outcome, InputError):
                    raise outcome
                yield outcome


def _measured_or_error(
    plan: LabelPlan, source: Source, templates: Templates | None, keep_run: bool, with_curves: bool
) -> MeasuredRun | InputError:
    """The error is returned, so that the first bad file is named whichever worker is quickest."""
    try:
        return measure_run(plan, source, templates, keep_run, with_curves)
    except InputError as error:
        return error


def _batches(sources: Iterable[Source], most_files: int) -> Iterator[list[Source]]:
    batch: list[Source] = []
    batch_bytes = 0
    for source in sources:
        size = _bytes_of(source)
        if batch and (len(batch) == most_files or batch_bytes + size > BYTES_AT_ONCE):
            yield batch
            batch = []
            batch_bytes = 0
        batch.append(source)
        batch_bytes += size
    if batch:
        yield batch


def _bytes_of(source: Source) -> int:
    if source.arrays is not None:
        return sum(array.nbytes for array in source.arrays.values())
    return source.path.stat().st_size


def _check_same_rate(run: MeasuredRun, first: MeasuredRun) -> None:
    if not run.sample_rate_hz or not first.sample_rate_hz:
        return
    if abs(run.sample_rate_hz / first.sample_rate_hz - 1) > RATE_TOLERANCE:
        raise InputError(
            f"{run.source.path} is sampled at {run.sample_rate_hz:.6g} Hz, and "
            f"{first.source.path} at {first.sample_rate_hz:.6g} Hz. "
            "Set [data] resample_hz to bring all files to one rate."
        )
