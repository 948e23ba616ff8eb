"""A config with its recordings. The steps reach the trainer through here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crankwise.codegen.acquisition.timed import timed_of
from crankwise.codegen.errors import InputError
from crankwise.codegen.program import Program
from crankwise.project.documents import Document
from crankwise.sim.equivalence import Batch
from crankwise.sim.targets.cpus import cpu_named
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.cutting import Run, cut_run, cutting_plan
from crankwise.trainer.dataset import firmware_inputs, records, stream_of
from crankwise.trainer.labelling.labels import Labelled, Labeller, class_names, label_all
from crankwise.trainer.labelling.plan import label_plan
from crankwise.trainer.progress import Track
from crankwise.trainer.sources import Source, config_sources, label_table, named_files, source_at

if TYPE_CHECKING:
    from crankwise.trainer.training import Trained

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

    def __post_init__(self) -> None:
        try:
            cpu_named(self.config.target.cpu)
        except InputError as error:
            raise SettingError(f"[target] cpu: {error}") from None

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

    def model_plans(self) -> Document:
        """All the settings that shape the model, and no others."""
        plans = self.config.model_dump(mode="json", exclude={"target", "compare", "report"})
        plans["features"] = self.config.features.model_dump(mode="json", exclude_unset=True)
        if self.config.target.wheel:
            keys = {"sample_rate_hz", "wheel", "timer_hz", "tdc_deg", "block_samples"}
            plans["target"] = self.config.target.model_dump(mode="json", include=keys)
        return plans

    def reopened(self, stored_plans: Document) -> Document:
        """Stored plans, with the defaults of any settings that came after them."""
        return stored_plans

    def label(self, jobs: int = 1) -> tuple[Labelled, list[str]]:
        """The labels, and the names of their classes."""
        plan = label_plan(self.config)
        labelled = label_all(plan, self.sources, self.track, jobs=jobs, with_curves=True)
        return labelled, class_names(plan, labelled.table)

    def train(self, jobs: int, fits_budgets: Callable[[Program], bool]) -> "Trained":
        # The learning libraries take seconds to import.
        from crankwise.trainer.training import train

        return train(self.config, self.track, jobs, fits_budgets)

    def batches(self, program: Program) -> Iterator[Batch]:
        """Every run, as `verify` takes it."""
        assert program.signal
        labeller = Labeller(label_plan(self.config), self.sources)
        for run, inputs in records(self.config, program.signal):
            names = [f"cycle {cycle} of {run.source.name}" for cycle in run.cycles]
            stream = stream_of(run, program.signal) if timed_of(program.signal) else None
            yield Batch(names, inputs, labeller.label(run)["label"].to_list(), stream)

    def some_inputs(self, program: Program, most_runs: int) -> list[Inputs]:
        """Those of runs from all over the campaign."""
        assert program.signal
        step = -(-len(self.sources) // most_runs)
        return [inputs for _, inputs in records(self.config, program.signal, step)]

    def new_run(self, program: Program, source: Source) -> Run:
        """A recording that needs no pressure or labels, cut as training's were."""
        assert program.signal
        templates = program.origin.get("templates")
        plan = cutting_plan(self.config)
        return cut_run(plan, source, True, templates, True, program.signal.sample_rate_hz)

    def inputs_of(self, program: Program, run: Run) -> Inputs:
        assert program.signal
        return firmware_inputs(run, program.signal)
