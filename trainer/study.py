"""A data set's cycles as examples, under any choice of features."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crankwise.codegen.acquisition.timed import ROUGHNESS
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.graph import RPM, STATUS
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.dataset import Dataset, records
from crankwise.trainer.features import FrontEnd, front_end, sets_of, span_of
from crankwise.trainer.learning.augmentation import made_up, pressure_curves
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.fitting import Task
from crankwise.trainer.learning.kinds import estimates_ca50, kind_of
from crankwise.trainer.learning.validation import Validator, foldable_runs, merit
from crankwise.trainer.progress import Track

KEPT_SAMPLES = (
    80_000_000  # of training records, for trying features out; past this, a random part of them
)
QUICK_FOLDS = 3
CLEAR_GAIN = 0.15


@dataclass(frozen=True)
class Computed:
    """One choice of features on every cycle."""

    front: FrontEnd
    all: Examples


class Study:
    """Test cycles get their features here, and nothing else."""

    def __init__(self, config: Config, data: Dataset, track: Track, jobs: int = 1) -> None:
        self.config, self.data, self.track, self.jobs = config, data, track, jobs
        self._computed: dict[str, Computed] = {}
        self._known: dict[str, Ints] = {}
        table, signal, runs = data.labelled.table, data.signal, data.runs.copy()
        runs[data.train] = foldable_runs(
            data.runs[data.train], data.truth[data.train], config.tuning.folds
        )
        cylinders = (
            table["cylinder"].to_numpy()
            if "cylinder" in table.columns
            else np.ones(table.height, dtype=np.int64)
        )
        empty = np.zeros((table.height, 0), dtype=np.int64)
        self._bare = Examples(
            empty,
            data.truth,
            table["ca50"].cast(float).to_numpy(),
            runs,
            cylinders,
            np.ones(table.height, bool),
        )
        room = max(KEPT_SAMPLES // (signal.samples * len(signal.channels)), 100)
        training = np.flatnonzero(data.train)
        self._complete = table.height <= room
        chosen = np.random.default_rng(config.training.seed).permutation(training)[:room]
        self._kept_rows = np.arange(table.height) if self._complete else np.sort(chosen)
        parts, first, conditions, pressures = [], 0, [], []
        for run, inputs in track(
            records(config, signal), "Reading signals", len(data.labelled.sources)
        ):
            own = np.isin(np.arange(first, first := first + run.count), self._kept_rows)
            parts.append({name: rows[own] for name, rows in inputs.items()})
            pressures += (
                [pressure_curves(config, run)[own]] if config.labels.source == "ca50" else []
            )
            conditions.append(
                np.hstack([inputs.get(key, 0 * inputs[RPM]) for key in (RPM, STATUS, ROUGHNESS)])
            )
        self._kept = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        self._pressures = np.vstack(pressures) if pressures else None
        self._made_up_of: dict[str, Examples] = {}
        self.rpm, self.status, self.roughness = np.hsplit(np.vstack(conditions), 3)

    def with_split(self, train: np.ndarray, test: np.ndarray, runs: Ints | None = None) -> "Study":
        """The same cycles, divided otherwise."""
        other = object.__new__(Study)
        other.__dict__ = self.__dict__ | {"data": replace(self.data, train=train, test=test)}
        other._made_up_of = {}
        other._bare = self._bare if runs is None else replace(self._bare, runs=runs)
        return other

    def task(self, config: Config) -> Task:
        data, target = self.data, config.target
        if config.training.costs and len(config.training.costs) != len(data.classes):
            raise SettingError(
                f"[training] costs needs a row and a column for each of {', '.join(data.classes)}."
            )
        rpm, rate = (
            target.max_rpm or data.labelled.table["rpm"].cast(float).to_numpy().max(),
            data.signal.sample_rate_hz,
        )
        seconds = (
            (config.data.hop_samples or data.signal.samples) / rate
            if rate
            else config.cycle_deg / 6 / rpm / len(config.firing_deg)
        )
        # An instruction takes about two clock cycles in the bound on time.
        in_time = (
            np.nan_to_num(seconds, nan=np.inf)
            * target.max_share_of_cycle
            * target.clock_mhz
            * 1e6
            / 2
        )
        return Task(
            config,
            len(data.classes),
            len(data.signal.channels),
            min(in_time, target.max_instructions or np.inf),
        )

    def kept_records(self, rows: np.ndarray) -> tuple[Examples, dict[str, Any]]:
        """Those of these rows whose records are at hand."""
        own = rows[self._kept_rows]
        return self._bare[self._kept_rows[own]], {
            name: values[own] for name, values in self._kept.items()
        }

    def over_all_records(self, compute: Any) -> Ints:
        if self._complete:
            return compute(self._kept)
        runs = self.track(
            records(self.config, self.data.signal),
            "Computing features",
            len(self.data.labelled.sources),
        )
        return np.concatenate([compute(inputs) for _, inputs in runs])

    def for_every_record(self, key: str, compute: Any) -> Ints:
        """`over_all_records`, once for each key."""
        if key not in self._known:
            self._known[key] = self.over_all_records(compute)
        return self._known[key]

    def computed(self, config: Config) -> Computed:
        if (key := _key(config)) not in self._computed:
            front = front_end(config, self.data.signal)
            examples = replace(
                self._bare, features=self.over_all_records(front.compute), curves=front.curves
            )
            self._computed[key] = Computed(front, examples)
        return replace(
            self._computed[key], all=replace(self._computed[key].all, runs=self._bare.runs)
        )

    def _with_made_up(self, config: Config, front: FrontEnd, examples: Examples) -> Examples:
        if not (estimates_ca50(config) and config.features.augment) or self._pressures is None:
            return examples
        if (key := _key(config)) not in self._made_up_of:
            signal, found = self.data.signal, examples[:0]
            span = span_of(config, signal.samples)
            for cylinder in np.unique(self._bare.cylinders[self.data.train]):
                own = self.data.train & (self._bare.cylinders == cylinder)
                pressures = self._pressures[own[self._kept_rows]]
                for part, made in made_up(config, signal, span, *self.kept_records(own), pressures):
                    found += replace(part, features=front.compute(made))
            self._made_up_of[key] = found
        return examples + self._made_up_of[key]

    def training(self, config: Config) -> Examples:
        computed = self.computed(config)
        examples = self._with_made_up(config, computed.front, computed.all[self.data.train])
        # Made-up burns mislead where pressure explains little of what tells the cycles apart, as when they knock.
        for cylinder in np.unique(examples.cylinders[~examples.real]):
            own = examples.cylinders == cylinder
            moved = own & ~examples.real & np.isfinite(examples.ca50)
            with_, without = (
                self.quick_scores(config, examples[rows])["ca50_rms_deg"]
                for rows in (own, own & ~moved)
            )
            examples = (
                examples[~moved]
                if with_ and without and without < with_ * (1 - CLEAR_GAIN)
                else examples
            )
        return examples

    def quick_scores(self, config: Config, examples: Examples) -> dict[str, Any]:
        """A cheaper cross-validation, for choosing among features: fewer folds, made-up cycles and rounds."""
        if estimates_ca50(config):
            examples = examples[examples.real | (np.arange(len(examples)) % 2 == 0)]
            rounds = {"max_iter": 250} if config.model.kind == "mlp" else {}
            config = config.changed(model={"parameters": config.model.parameters | rounds})
        task = self.task(config)
        return Validator(task, examples, QUICK_FOLDS if estimates_ca50(config) else 5, self.jobs)(
            task
        )

    def choose_features(self, config: Config, untried: bool = False) -> Config:
        """Settle what the config leaves open: on the training runs, or by taking each round's first option."""
        given, signal = set(config.features.model_fields_set), self.data.signal
        # The choice is about the features, so one that is slow or not yet known gives way to a stand-in.
        stand_in = config.model.kind == "auto" or kind_of(config).deep
        model: dict[str, Any] = (
            {"kind": "mlp" if "phasing" in config.features.set else "svm", "parameters": {}}
            if stand_in
            else {}
        )
        span = span_of(config, signal.samples)
        rounds = [
            options for own in sets_of(config) for options in own.choices(config, span[1] - span[0])
        ]
        for options in rounds:
            open_ = [
                {key: value for key, value in option.items() if key not in given}
                for option in options[: 1 if untried else None]
            ]
            trials, merits = (
                [
                    config.changed(features=option)
                    for n, option in enumerate(open_)
                    if option not in open_[:n]
                ],
                [],
            )
            for trial in (
                self.track(trials, "Choosing features", len(trials)) if len(trials) > 1 else []
            ):
                trial = trial.changed(
                    model=model,
                    features={
                        "select": "none",
                        "set": [s for s in trial.features.set if s != "rocket"],
                    },
                )
                front, (real, inputs) = front_end(trial, signal), self.kept_records(self.data.train)
                real = replace(real, features=front.compute(inputs), curves=front.curves)
                del inputs  # a copy of the records, of which making cycles up takes another
                found = self.quick_scores(trial, self._with_made_up(trial, front, real))
                # F1 turns on a handful of cycles near the limits, where the error of CA50 uses them all.
                merits.append(
                    merit(self.task(trial), found, "ca50_rms" if estimates_ca50(trial) else None)
                )
            if merits and estimates_ca50(trial):
                merits[0] *= 1 - CLEAR_GAIN  # errors, negated; the first is the cheapest on the ECU
            config = trials[int(np.argmax(merits)) if merits else 0]
        return config


def _key(config: Config) -> str:
    return config.features.model_dump_json(
        exclude={"select", "keep", "augment"}, exclude_unset=True
    )


def fingerprint(config: Config, examples: Examples) -> str:
    """Names a search by all that its trials depend on. More trials continue the same search."""
    settings = config.model_dump_json(
        include={
            "features": True,
            "model": True,
            "training": True,
            "tuning": {"method", "folds", "objective"},
        }
    )
    digest = hashlib.sha256(
        settings.encode() + examples.features[examples.real].tobytes() + examples.classes.tobytes()
    )
    return f"{config.name}-{digest.hexdigest()[:12]}"
