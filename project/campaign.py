"""A config with its recordings. The steps reach the trainer through here."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from crankwise.codegen.ecu_settings import with_ecu_settings
from crankwise.codegen.errors import InputError
from crankwise.codegen.program import Program
from crankwise.project.documents import Document
from crankwise.sim.equivalence import Batch
from crankwise.sim.targets.cpus import cpu_named
from crankwise.trainer.acquisition import Records, firmware_records
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.cutting import Run, cut_run
from crankwise.trainer.features import feature_plan
from crankwise.trainer.labelling.classes import class_names
from crankwise.trainer.labelling.labeller import Labeller
from crankwise.trainer.labelling.labels import Labelled, label_all
from crankwise.trainer.learning.plan import model_plan
from crankwise.trainer.plans import NEEDS_NO_TRAINING, Plans, resolve
from crankwise.trainer.progress import Track
from crankwise.trainer.sources import Source, config_sources, label_table, named_files, source_at

if TYPE_CHECKING:
    from crankwise.trainer.campaign.feature_cache import FeatureCache
    from crankwise.trainer.trained import Trained

Inputs = dict[str, Any]
"""What the firmware takes, by name, with a row for each record."""


@dataclass(frozen=True)
class Campaign:
    """It lasts for one command, so that the next one sees the files as they are by then."""

    name: str
    """What messages call the config."""
    config: Config
    track: Track
    arrays: list[Source] | None = None
    """The runs, where they are in memory and not in the config's files."""
    storage: str | None = field(default=None, repr=False)
    """An Optuna URL in place of the config's. It may hold a password."""

    def __post_init__(self) -> None:
        try:
            cpu_named(self.config.target.cpu)
        except InputError as error:
            raise SettingError(f"[target] cpu: {error}") from None
        model_plan(self.config, feature_plan(self.config))  # these check their own settings

    @cached_property
    def sources(self) -> list[Source]:
        return config_sources(self.config) if self.arrays is None else self.arrays

    def sources_of_files(self, paths: list[Path]) -> list[Source]:
        """The runs that a command line names: files, folders or patterns."""
        return [source_at(self.config.path.parent, path) for path in named_files(paths)]

    def source_named(self, name: str) -> Source | None:
        """The run of this name, if it is at hand."""
        if self.arrays is not None:
            return next((source for source in self.arrays if source.name == name), None)
        path = self.config.path.parent / name
        return Source(name, path) if path.is_file() else None

    def label_table(self) -> Source | None:
        folder = self.config.path.parent
        return next((source_at(folder, path) for path in label_table(self.config)), None)

    @cached_property
    def plans(self) -> Plans:
        return resolve(self.config, self.storage)

    def model_plans(self) -> Document:
        """All the settings that shape the model, and no others."""
        patterns = self.config.data.model_dump(include={"files", "test_files"})
        return self.plans.model_dump(mode="json", exclude=NEEDS_NO_TRAINING) | {"data": patterns}

    def for_the_ecu(self, program: Program) -> Program:
        """The program with the settings that need no training, as the config has them now."""
        firmware = self.config.firmware
        try:
            return with_ecu_settings(
                program,
                can_id=firmware.can_id,
                debounce=firmware.debounce,
                healthy=firmware.healthy,
                counts_at_zero=self.config.data.counts_at_zero,
            )
        except InputError as error:
            raise SettingError(str(error)) from None

    def label(self, jobs: int = 1) -> tuple[Labelled, list[str]]:
        """The labels, and the names of their classes."""
        plan = self.plans.labelling
        labelled = label_all(plan, self.sources, self.track, jobs=jobs, with_curves=True)
        return labelled, class_names(plan, labelled.table)

    def train(
        self, jobs: int, fits_budgets: Callable[[Program], bool], earlier: "FeatureCache | None"
    ) -> "Trained":
        # The learning libraries take seconds to import.
        from crankwise.trainer.training import train

        def fits_on_the_ecu(program: Program) -> bool:
            return fits_budgets(self.for_the_ecu(program))

        trained = train(self.plans, self.sources, self.track, jobs, fits_on_the_ecu, earlier)
        return replace(trained, program=self.for_the_ecu(trained.program))

    def records(self, program: Program, every: int = 1) -> Iterator[tuple[Run, Records]]:
        """Each run, or each `every`-th, read again as the firmware takes it."""
        assert program.signal
        labeller = Labeller(self.plans.labelling, self.sources)
        for source in self.sources[::every]:
            run = labeller.cut(source, with_signal=True)
            yield run, firmware_records(run, program.signal)

    def batches(self, program: Program) -> Iterator[Batch]:
        """Every run, as `verify` takes it."""
        labeller = Labeller(self.plans.labelling, self.sources)
        for run, records in self.records(program):
            yield _batch(run.source.name, labeller.label(run), records)

    def some_inputs(self, program: Program, most_runs: int) -> list[Inputs]:
        """Those of runs from all over the campaign."""
        step = math.ceil(len(self.sources) / most_runs)
        return [records.inputs for _, records in self.records(program, step)]

    def new_run(self, program: Program, source: Source, needs_pressure: bool) -> Run:
        """A recording that training never saw, cut as training's were."""
        assert program.signal
        templates = program.origin.get("templates")
        plan = self.plans.labelling.cutting
        return cut_run(
            plan,
            source,
            with_signal=True,
            templates=templates,
            predicting=not needs_pressure,
            rate_hz=program.signal.sample_rate_hz,
        )

    def records_of(self, program: Program, run: Run, angle_centideg: int = 0) -> Records:
        assert program.signal
        return firmware_records(run, program.signal, angle_centideg)


def stored_batches(trained: "Trained") -> Iterator[Batch]:
    """Every run as `verify` takes it, with no need to read the recordings again."""
    data = trained.study.data
    for run in data.records:
        yield _batch(run.name, data.labelled.table[run.rows], run.records)


def some_stored_inputs(trained: "Trained", most_runs: int) -> list[Inputs]:
    store = trained.study.data.records
    step = math.ceil(len(store) / most_runs)
    return [store[number].records.inputs for number in range(0, len(store), step)]


def _batch(run_name: str, labels: pl.DataFrame, records: Records) -> Batch:
    names = [f"cycle {cycle} of {run_name}" for cycle in labels["cycle"]]
    return Batch(names, records.inputs, labels["label"].to_list(), records.stream)
