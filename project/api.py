"""`Project`: every command as a method.

Modules that need matplotlib or the learning libraries are imported late, as those take seconds.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from crankwise.codegen.errors import InputError
from crankwise.project import labelling, prediction, results, steps
from crankwise.project.campaign import Campaign
from crankwise.project.errors import clear_errors
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.config.loading import CONFIG_FILE, config_of, load_config
from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.labelling.curves import CycleCurves
from crankwise.trainer.progress import Track, untracked
from crankwise.trainer.sources import Source, natural_order, sources_of_arrays

if TYPE_CHECKING:
    from pandas import DataFrame

PathLike = str | os.PathLike[str]
Files = PathLike | Iterable[PathLike]
"""Files, folders or patterns."""
Arrays = Mapping[str, Any]
"""By each run's name, its channels: a dict of arrays, or a pandas or polars data frame."""
Runs = Arrays | Files

ARRAYS_CONFIG = "the config"  # in messages, in place of a path
EVERY_CORE = -1


class Project:
    """A config, its recordings, and the `build/` folder that the steps write to.

    Make one with `open` or `from_arrays`:

        project = Project.open("study")
        labels = project.label()
        result = project.build()
        predictions = project.predict("later/*.csv")

    Each method writes the same files as its command. Bad input raises `ValueError` with the
    command's message. A check that fails raises nothing, and is listed in the result's `failures`.
    """

    def __init__(
        self,
        name: str,
        read_config: Callable[[], Config],
        arrays: list[Source] | None,
        progress: Track,
    ) -> None:
        self._name = name
        self._read_config = read_config
        self._arrays = arrays
        self._progress = progress
        with self._campaign():
            pass  # a bad config is refused now, and not by the first method

    @classmethod
    def open(cls, path: PathLike = CONFIG_FILE, *, progress: Track = untracked) -> Self:
        """Open a crankwise.toml, or its folder. Each method reads it anew, so edits take effect.

        `progress(items, what, total)` may show progress while it yields the items, as tqdm does.
        """
        file = _path(path)
        if file.is_dir():
            file = file / CONFIG_FILE
        return cls(str(file), lambda: load_config(file), None, progress)

    @classmethod
    def from_arrays(
        cls,
        config: Mapping[str, Any],
        runs: Arrays,
        folder: PathLike = ".",
        *,
        progress: Track = untracked,
    ) -> Self:
        """A project whose recordings are in memory. Outputs go to `build/` in `folder`.

        `config` has the sections of a crankwise.toml, and `runs` takes the place of [data] files.
        Like files, the runs are taken in the order of their names, which [data] test_files matches.
        """
        with clear_errors(ARRAYS_CONFIG):
            if not isinstance(config, Mapping) or not isinstance(config.get("data"), Mapping):
                raise SettingError('[data] is missing. Give a dict such as {"data": {...}}.')
            settings = {**config, "data": {**config["data"], "files": ["*"]}}
            checked = config_of(settings, _path(folder) / CONFIG_FILE)
            sources = sources_of_arrays(runs, checked.data.test_files)
        sources.sort(key=lambda source: (source.held_out, natural_order(source.name)))
        return cls(ARRAYS_CONFIG, lambda: checked, sources, progress)

    def __repr__(self) -> str:
        return f"<Project {self._name}>"

    @contextmanager
    def _campaign(self, storage: str | None = None) -> Iterator[Campaign]:
        with clear_errors(self._name):
            yield Campaign(self._name, self._read_config(), self._progress, self._arrays, storage)

    # From recordings to firmware

    def label(self, *, jobs: int = EVERY_CORE) -> "DataFrame":
        """Cut cycles and label them. Gives the rows of labels.csv, with `attrs["notes"]`."""
        return _with_notes(self.labelling(jobs=jobs))

    def labelling(self, *, jobs: int = EVERY_CORE) -> results.Labelling:
        """Like `label`, but gives all that the command shows, with the rows as `table`."""
        with self._campaign() as campaign:
            return labelling.label(campaign, jobs or EVERY_CORE)

    def curves(self, run: PathLike) -> CycleCurves:
        """Each cycle's pressure, heat release and vibration against angle, as arrays.

        `run` is a name from the `file` column of the labels.
        """
        with self._campaign() as campaign:
            return labelling.curves(
                campaign, run if isinstance(run, str) else _path(run).as_posix()
            )

    def train(self, *, jobs: int = EVERY_CORE, storage: str | None = None) -> results.Training:
        """Train a model into model.json, and score it on unseen runs.

        `jobs` is the number of processes. `storage` is an Optuna URL, to share or resume a search.
        """
        with self._campaign(storage) as campaign:
            return steps.train(campaign, jobs or EVERY_CORE)

    def generate(self) -> results.Generation:
        """Prove that the model cannot overflow, and write its C."""
        with self._campaign() as campaign:
            return steps.generate(campaign)

    def verify(self, *, cc: str | None = None) -> results.Verification:
        """Check that the C gives the reference's bits. `cc` is your compiler, with its options."""
        with self._campaign() as campaign:
            return steps.verify(campaign, cc)

    def bench(self) -> results.Benchmark:
        """Measure time and memory against the engine cycle and the budgets."""
        with self._campaign() as campaign:
            return steps.bench(campaign)

    def build(self, *, jobs: int = EVERY_CORE, storage: str | None = None) -> results.Build:
        """Label, train, generate, verify, bench and report. The options are those of `train`."""
        with self._campaign(storage) as campaign:
            return steps.build(campaign, jobs or EVERY_CORE)

    def compare(self, *, jobs: int = EVERY_CORE, storage: str | None = None) -> results.Comparison:
        """Train the models under [compare], and set their scores and costs side by side."""
        from crankwise.project import comparison

        with self._campaign(storage) as campaign:
            return comparison.compare(campaign, jobs or EVERY_CORE)

    # With the firmware

    def predict(
        self, runs: Runs, *, calibration: PathLike | None = None, counts: bool = False
    ) -> "DataFrame":
        """Run the firmware on new runs. Gives the rows of predictions.csv, with `attrs["notes"]`.

        `calibration` is what `calibrate` gave or wrote. With `counts`, the signal is an ECU's log
        in ADC counts, whatever unit it states.
        """
        return _with_notes(self.prediction(runs, calibration=calibration, counts=counts))

    def prediction(
        self, runs: Runs, *, calibration: PathLike | None = None, counts: bool = False
    ) -> results.Prediction:
        """Like `predict`, but gives all that the command shows, with the rows as `table`."""
        with self._campaign() as campaign:
            return prediction.predict(
                campaign, _sources(campaign, runs), _file_of(calibration), counts
            )

    def evaluate(
        self, runs: Runs, *, calibration: PathLike | None = None, counts: bool = False
    ) -> results.Evaluation:
        """Score the firmware on new runs with pressure or labels. The options are `predict`'s."""
        from crankwise.project import evaluation

        with self._campaign() as campaign:
            return evaluation.evaluate(
                campaign, _sources(campaign, runs), _file_of(calibration), counts
            )

    def calibrate(self, runs: Runs, *, counts: bool = False) -> results.Calibration:
        """Fit gain, polarity and angle for another sensor or ECU, on runs without pressure."""
        from crankwise.project import calibration

        with self._campaign() as campaign:
            return calibration.calibrate(campaign, _sources(campaign, runs), counts)

    def explain(
        self,
        run: Runs | None = None,
        *,
        cycle: int | None = None,
        cylinder: int = 1,
        stretches: int | None = None,
    ) -> results.Explanation:
        """Weigh what drove one cycle's verdict: the features, or so many stretches of signal.

        `run` may also be a name from the `file` column of the labels. By default it takes the
        first cycle of the first test run.
        """
        from crankwise.project import explanation

        with self._campaign() as campaign:
            source = None if run is None else _source_to_explain(campaign, run)
            return explanation.explain(campaign, source, cycle, cylinder, stretches)

    def a2l(self, elf: PathLike, *, result: str | None = None) -> results.LinkedA2l:
        """Write the A2L with the addresses of your linked image. `result` names your variable."""
        from crankwise.project import addresses

        with self._campaign() as campaign:
            return addresses.a2l(campaign, _path(elf), result)

    # Commands that need no config

    @classmethod
    def demo(
        cls,
        folder: PathLike = "demo",
        *,
        runs: int | None = None,
        cycles: int | None = None,
        seed: int = 0,
        jobs: int = EVERY_CORE,
        progress: Track = untracked,
    ) -> results.Build:
        """Simulate the HCCI study and build it."""
        study = cls.simulate("hcci", folder, runs=runs, cycles=cycles, seed=seed, progress=progress)
        return cls.open(study.config, progress=progress).build(jobs=jobs)

    @staticmethod
    def simulate(
        recipe: str,
        folder: PathLike,
        *,
        format: str | None = None,
        progress: Track = untracked,
        **settings: Any,
    ) -> results.Simulation:
        """Write simulated recordings and their config. The settings are the command's options."""
        from crankwise.project import simulation

        with clear_errors():
            return simulation.simulate(recipe, _path(folder), format, settings, progress)

    @staticmethod
    def inspect(
        file: PathLike,
        *,
        plot: PathLike | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        time_unit: str | None = None,
    ) -> results.Inspection:
        """Describe a recording's channels. With `plot`, draw them into that PNG too."""
        from crankwise.project import inspection

        with clear_errors():
            picture = None if plot is None else _path(plot)
            options = ReadOptions.from_flags(decimal, encoding, time_unit)
            return results.Inspection(**inspection.inspect(_path(file), options, picture))

    @staticmethod
    def init(
        files: Files,
        *,
        out: PathLike = CONFIG_FILE,
        decimal: str | None = None,
        encoding: str | None = None,
        time_unit: str | None = None,
    ) -> results.StarterConfig:
        """Write a commented crankwise.toml for these recordings."""
        from crankwise.project import starter

        with clear_errors():
            options = ReadOptions.from_flags(decimal, encoding, time_unit)
            return results.StarterConfig(**starter.init(_paths(files), _path(out), options))

    @staticmethod
    def convert(
        model: PathLike,
        data: PathLike,
        *,
        name: str = "model",
        out: PathLike = "firmware",
        cpu: str = "cortex-m4",
        trees: str = "auto",
        flash_bytes: int | None = None,
        weight_bits: int | None = None,
        min_agreement: float = 0.995,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> results.Conversion:
        """Turn a model file into verified C. For one in memory, see `crankwise.codegen`."""
        from crankwise.project import conversion

        with clear_errors():
            document = conversion.convert(
                _path(model),
                _path(data),
                name,
                _path(out),
                cpu,
                ReadOptions.from_flags(decimal, encoding),
                trees=trees,
                flash_bytes=flash_bytes,
                weight_bits=weight_bits,
                min_agreement=min_agreement,
            )
        return results.Conversion(**document)


def _path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"a path is needed here, and this is a {type(path).__name__}. Runs in memory go in a "
            'dict by their names, such as {"run_1": channels}.'
        )
    return Path(path).expanduser()


def _paths(files: Files) -> list[Path]:
    # A data frame is iterable too, but gives the names of its columns.
    if isinstance(files, str) or not isinstance(files, Iterable) or hasattr(files, "shape"):
        return [_path(files)]
    return [_path(file) for file in files]


def _file_of(calibration: PathLike | None) -> Path | None:
    return None if calibration is None else _path(calibration)


def _sources(campaign: Campaign, runs: Runs) -> list[Source]:
    if isinstance(runs, Mapping):
        return sources_of_arrays(runs)
    sources = campaign.sources_of_files(_paths(runs))
    if not sources:
        raise InputError("no run was given. Give at least one.")
    return sources


def _source_to_explain(campaign: Campaign, run: Runs) -> Source:
    is_name = isinstance(run, str) and not _path(run).exists()
    named = campaign.source_named(str(run)) if is_name else None
    return named or _sources(campaign, run)[0]


def _with_notes(result: results.Labelling | results.Prediction) -> "DataFrame":
    result.table.attrs["notes"] = result.notes
    return result.table
