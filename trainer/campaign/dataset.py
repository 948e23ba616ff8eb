"""A campaign's labelled cycles, split into training and test, as the ECU will see them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from crankwise.codegen.acquisition.timed import CRANK_SPEED
from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.ir.graph import RPM
from crankwise.codegen.program import Signal
from crankwise.codegen.stages.landmark import Landmark
from crankwise.trainer.acquisition import firmware_records, fitted_signal, with_acquisition
from crankwise.trainer.augmentation.pressure import pressure_curves
from crankwise.trainer.campaign.fuel_cut import teeth_in_fuel_cut, with_fuel_cut_profile
from crankwise.trainer.campaign.landmark_place import place_landmark, serving
from crankwise.trainer.campaign.limit_coverage import check_limit_coverage
from crankwise.trainer.campaign.record_store import RecordStore, Spool
from crankwise.trainer.campaign.screening import implausible_cycles
from crankwise.trainer.campaign.truth import truth_of
from crankwise.trainer.config import SettingError
from crankwise.trainer.config.labels import MISFIRE
from crankwise.trainer.cutting import Run
from crankwise.trainer.cutting.wheels.bench_wheel import BenchWheel, ToothErrors
from crankwise.trainer.labelling.classes import class_names, misfires_in
from crankwise.trainer.labelling.labels import Labelled, label_all
from crankwise.trainer.learning.examples import NO_CLASS, Examples
from crankwise.trainer.learning.fitting import groups_to_tell_apart
from crankwise.trainer.learning.split import hold_out
from crankwise.trainer.plans import Plans
from crankwise.trainer.polarity import REVERSED, reversed_runs
from crankwise.trainer.progress import Track
from crankwise.trainer.sources import Source
from crankwise.trainer.survey import Survey
from crankwise.trainer.targets import QuantityTarget, quantity_target
from crankwise.trainer.targets.choice import FIRED

FEWEST_MISFIRES = 10  # for a class of their own
SAMPLES_IN_MEMORY = 80_000_000  # of training records at a time; past this, a random part of them


@dataclass(frozen=True)
class Dataset:
    """Arrays have an entry for each row of `labelled.table`."""

    labelled: Labelled
    signal: Signal
    landmark: Landmark | None
    """Where a steady mechanical event lies. The records hold its samples too."""
    wheel: BenchWheel | None
    """Where the features come from the crank's speed."""
    records: RecordStore
    classes: list[str]
    """Empty where the model only estimates."""
    quantities: list[QuantityTarget]
    cycles: Examples
    """Every cycle's labels, as yet without features."""
    refused: Ints
    """The acquisition's status for each record."""
    train: np.ndarray
    test: np.ndarray
    held_out: str
    """What the test set is made of, in words."""
    notes: list[str]

    def with_split(self, train: np.ndarray, test: np.ndarray) -> Self:
        return replace(self, train=train, test=test)

    def training_sample(self, most: int | None = None, cylinder: int | None = None) -> Ints:
        """Rising rows of training cycles whose records fit in memory together, or `most` do."""
        is_wanted = self.train & (self.refused == 0)
        if cylinder is not None:
            is_wanted &= self.cycles.cylinders == cylinder
        record_size = self.signal.samples * max(len(self.signal.channels), 1)
        room = max(SAMPLES_IN_MEMORY // record_size, 100)
        shuffled = np.random.default_rng(0).permutation(np.flatnonzero(is_wanted))
        return np.sort(shuffled[: min(room, most or room)])

    def column(self, name: str) -> Floats:
        """A numeric column of the labels, with NaN for its gaps."""
        return self.labelled.table[name].cast(float).to_numpy()


def load_dataset(plans: Plans, sources: list[Source], track: Track, jobs: int) -> Dataset:
    """Read each recording once: label it, and keep its records."""
    _check_what_training_needs(plans)
    survey = Survey()
    waiting: Spool[tuple[Run, np.ndarray | None]] = Spool()

    def keep(run: Run, labels: pl.DataFrame) -> None:
        pressure = None
        if plans.labelling.pressure and run.pressure_bar is not None:
            pressure = pressure_curves(plans.labelling.pressure, run.pressure_bar, run.angles)
        survey.add(run, pressure)
        # The ADC's gain is known only once every run has been seen.
        waiting.append((replace(run, pressure_bar=None), pressure))

    labelled = label_all(plans.labelling, sources, track, keep, jobs, with_curves=True)
    table = labelled.table
    notes = list(labelled.notes)
    source_numbers = {source.name: number for number, source in enumerate(labelled.sources)}
    source_of_row = table["file"].replace_strict(source_numbers, return_dtype=pl.Int64).to_numpy()
    in_test_files = np.array([source.held_out for source in labelled.sources])[source_of_row]
    notes += _notes_on_copies(labelled.sources, survey.originals)
    runs = np.array(survey.originals)[source_of_row]

    training_labels = table.filter(~in_test_files)
    classes = _learnable_classes(plans, table, training_labels, notes)
    quantities = [quantity_target(name, training_labels) for name in plans.model.estimates]
    cycles = truth_of(table, classes, quantities, runs)
    train, test, held_out = _split(plans, cycles, classes, in_test_files, notes)

    reasons = _screen(plans, survey, cycles, train)
    train &= np.equal(reasons, np.array(None))
    notes += _notes_on_screening(table, reasons)
    excluded = table["excluded"].fill_null(pl.Series(reasons.tolist(), dtype=pl.String))
    labelled = replace(labelled, table=table.with_columns(excluded))
    notes += check_limit_coverage(plans, table.filter(train), cycles.cylinders[train])

    speeds = table["rpm"].cast(float).to_numpy()[train]
    signal = fitted_signal(plans.acquisition, plans.counts_at_zero, survey, train, notes)
    signal = with_acquisition(signal, plans.acquisition, plans.features, speeds)
    landmark = None
    recorded_signal = signal
    if plans.checks and signal.channels:
        window = plans.features.span(signal.samples)
        landmark = place_landmark(signal, window, (run for run, _ in waiting), train, len(waiting))
        recorded_signal = (landmark and serving(signal, window, landmark)) or signal
    store = RecordStore()
    rpm = []
    refused = []
    fuel_cuts = []
    tooth_errors = []
    has_no_burn = train & misfires_in(table)
    for run, pressure in track(waiting, "Digitising", len(waiting)):
        records = firmware_records(run, recorded_signal)
        rows = slice(store.row_count, store.row_count + run.count)
        if records.stream and CRANK_SPEED in records.inputs and has_no_burn[rows].any():
            fuel_cuts.append(teeth_in_fuel_cut(records.stream, run, has_no_burn[rows]))
        if run.teeth and CRANK_SPEED in records.inputs and train[rows].any():
            tooth_errors.append(ToothErrors.of(run.teeth.crank))
        store.append(run.source.name, records, pressure)
        rpm.append(records.inputs[RPM][:, 0])
        refused.append(records.refused)
    signal = with_fuel_cut_profile(signal, fuel_cuts, notes)
    return Dataset(
        labelled=labelled,
        signal=signal,
        landmark=landmark,
        wheel=BenchWheel.of([errors for errors in tooth_errors if errors]),
        records=store,
        classes=classes,
        quantities=quantities,
        cycles=replace(cycles, rpm=np.concatenate(rpm)),
        refused=np.concatenate(refused),
        train=train,
        test=test,
        held_out=held_out,
        notes=notes,
    )


def _check_what_training_needs(plans: Plans) -> None:
    labels = plans.labelling.labels
    if labels.source == "ca50" and plans.model.needs_classes and not labels.gradings:
        raise SettingError(
            "training needs [labels] classes and ca50_limits_deg, or else [model] estimate. Run "
            "`crankwise label`, and choose limits for your engine from IMEP against CA50."
        )
    data = plans.labelling.cutting.data
    # A file of rows or columns with nothing else in it is all signal.
    is_implied = data.window_samples or (data.layout != "continuous" and labels.source != "ca50")
    if plans.features.needs_signal and not data.signal and not is_implied:
        way_out = "Name its channel as [data] signal"
        if data.crank:
            way_out += ', or learn from the crank wheel alone with [features] set = "crank"'
        raise SettingError(f"training needs the vibration. {way_out}.")


def _notes_on_copies(sources: list[Source], originals: list[int]) -> list[str]:
    copies = [
        (source, sources[original])
        for source, original in zip(sources, originals, strict=True)
        if sources[original] != source
    ]
    for copy, original in copies:
        if copy.held_out != original.held_out:
            raise InputError(
                f"{copy.path} holds the same cycles as {original.path}, so the test would be on "
                "training data. Leave one of them out."
            )
    if not copies:
        return []
    copy, original = copies[0]
    return [
        f"{len(copies)} files repeat another's cycles, as {copy.name} does {original.name}. Each "
        "counts as the same run, so it is never on both sides of the split."
    ]


def _learnable_classes(
    plans: Plans, table: pl.DataFrame, training_labels: pl.DataFrame, notes: list[str]
) -> list[str]:
    classes = class_names(plans.labelling, table)
    labels = training_labels["label"]
    has_enough_misfires = misfires_in(training_labels).sum() >= FEWEST_MISFIRES
    has_other_classes = any(name.lower() != MISFIRE for name in classes)
    if not (plans.model.needs_classes or has_other_classes):
        if classes and not has_enough_misfires:
            notes.append(f"The firmware names no misfires: that needs {FEWEST_MISFIRES} to learn.")
        return [FIRED, MISFIRE] if has_enough_misfires else []

    if plans.labelling.by_limits and MISFIRE in classes and not has_enough_misfires:
        classes.remove(MISFIRE)
        count = misfires_in(table).sum()
        notes.append(
            f"{count} misfires are left out: a class of their own needs {FEWEST_MISFIRES} to "
            "learn from."
        )
    unlabelled = (table["label"].is_null() & table["excluded"].is_null()).sum()
    if unlabelled:
        notes.append(f"{unlabelled} cycles have no label and are left out; labels.csv lists them.")

    present = [name for name in classes if (labels == name).any()]
    if len(present) < 2:
        problem = f"only one class ({present[0]!r})" if present else "no class"
        advice = "Check [labels]"
        if plans.labelling.labels.source == "ca50":
            advice = "Check ca50_limits_deg against labels.csv"
        if plans.labelling.labels.limits:
            advice = "Check [labels] limits against labels.csv"
        raise SettingError(
            f"the recordings hold {problem}, and training needs two. {advice}, or add recordings."
        )
    return classes


def _split(
    plans: Plans, cycles: Examples, classes: list[str], in_test_files: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, str]:
    """The training cycles, the test cycles, and what the latter are in words."""
    is_used = cycles.classes != NO_CLASS
    test = in_test_files & is_used
    held_out = "the test files"
    if is_used.any() and not in_test_files.any():
        used = cycles[is_used]
        training = plans.training
        groups = groups_to_tell_apart(used)
        split = hold_out(used.runs, used.classes, training.test_share, training.seed, groups)
        test[is_used] = split.test
        held_out = "unseen runs"
        if split.in_blocks:
            held_out = "contiguous blocks of runs that training also saw"
            names = ", ".join(classes[index] for index in split.in_blocks) if classes else "labels"
            notes.append(
                f"Too few runs hold {names} to hold out whole runs, so the scores may flatter. "
                "Record more runs."
            )
    train = is_used & ~test

    trained_classes = set(cycles.classes[train])
    if len(trained_classes) < (2 if classes else 1) or not test.any():
        raise SettingError(
            f"{is_used.sum()} labelled cycles are too few for a training and a test set. "
            "Record more."
        )
    for index, name in enumerate(classes):
        if index not in trained_classes:
            notes.append(f"No training cycle is {name}, so the model may never give that verdict.")
    return train, test, held_out


def _screen(plans: Plans, survey: Survey, cycles: Examples, train: np.ndarray) -> np.ndarray:
    """For each cycle, why its signal is unfit for training, or None. Test cycles all stay."""
    trained = cycles[train]
    # A class that the user named may be a sound of its own, such as that of a stopped engine.
    kinds = np.zeros(len(trained)) if plans.labelling.by_limits else trained.classes
    _, groups = np.unique([kinds, trained.cylinders], axis=1, return_inverse=True)
    _, sequences = np.unique([trained.runs, trained.cylinders], axis=1, return_inverse=True)
    reasons = np.full(len(cycles), None, dtype=object)
    levels = np.concatenate(survey.levels)[train]
    profiles = np.concatenate(survey.profiles)[train]
    reasons[train] = implausible_cycles(levels, profiles, groups, sequences)
    is_sound = train & np.equal(reasons, np.array(None))
    is_reversed = np.isin(cycles.runs, reversed_runs(survey.excerpts, cycles.runs, is_sound))
    reasons[is_sound & is_reversed] = REVERSED
    return reasons


def _notes_on_screening(table: pl.DataFrame, reasons: np.ndarray) -> list[str]:
    notes = []
    for reason in dict.fromkeys(reasons[np.not_equal(reasons, np.array(None))]):
        files = table["file"].filter(reasons == reason)
        names = files.unique(maintain_order=True).to_list()
        listed = ", ".join(names[:3]) + (" and more" if len(names) > 3 else "")
        notes.append(
            f"{len(files)} cycles are left out of training, since {reason}: {listed}. "
            "labels.csv lists them. Check the sensor and its wiring."
        )
    return notes
