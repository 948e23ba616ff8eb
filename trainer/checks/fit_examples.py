"""The examples that teach the signal-fit check what this engine does and does not sound like."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Floats, Ints, nearest
from crankwise.codegen.ir.graph import RPM, SAMPLES
from crankwise.trainer.campaign.limit_coverage import KNOCKING_BAR
from crankwise.trainer.checks import faults
from crankwise.trainer.checks.faults import Change, Scene, Strike
from crankwise.trainer.checks.guard import Subject
from crankwise.trainer.features import FrontEnd
from crankwise.trainer.features.channel import Span
from crankwise.trainer.learning.examples import SYNTHETIC_QUANTITY, Examples

SOUND = 0
FOREIGN = 1
DEFORMED = 2  # as loud as the engine and in its band, but of another waveform
FILTERED = 3
TOO_QUIET = 4
TOO_LOUD = 5
# A sharp, slow, weak or strong burn can sound like these, so they count only once they last.
ONLY_IF_LASTING = (FILTERED, TOO_QUIET, TOO_LOUD)

CHANGED_PER_REAL = 20
FEWEST_CHANGED = 7000
MOST_CHANGED = 30_000
# Long records cost more time to change, and their features vary less, so fewer serve.
MOST_CHANGED_SAMPLES = 48_000_000
FEWEST_CHANGED_LONG = 1200
REAL_RECORDS = 1500
SYNTHETIC_EXAMPLES = 3000
SHUFFLED_SHARE = 0.07  # of the changed records' number
LEAD_IN = 0.5  # times the span, on either side, for a filter to settle and for a shift
TOO_EARLY_BY_DEG = (30, 4)  # than the trained range
SPEED_JITTER = 0.04  # against angle, another speed is the same as other resonances
TRIED_GAINS = (0.7, 1.0, 1.4)
RECORDS_FOR_LASTING = 700  # at each of those gains
RECORDS_FOR_POLARITY = 50
BATCH = 500
KNOCKING_SHARE = 0.005  # training knows knock if so many of its cycles ring
# Of a feature's own scatter, reversal changes no more than this in features that are blind to it.
# Rounding alone moves a quiet band by a tenth.
BLIND_MEAN_SHARE = 0.05
BLIND_LARGEST_SHARE = 0.25


@dataclass(frozen=True)
class Kind:
    """One way to change a sound record, and what the check is to call the result."""

    change: Change
    label: int
    share: float
    """How many such records are made, as a share of `ChangedRecords.count`."""
    strike: Strike = faults.on_some_channels


KINDS = (
    Kind(faults.other_sensor, SOUND, 0.40),
    Kind(faults.noise, FOREIGN, 0.08),
    Kind(faults.hum, FOREIGN, 0.03),
    Kind(faults.interference, FOREIGN, 0.05),
    Kind(faults.burn_too_early, FOREIGN, 0.15),
    Kind(faults.ringing, FOREIGN, 0.07),
    Kind(faults.reversed_wires, DEFORMED, 0.20),
    Kind(faults.scrambled, DEFORMED, 0.06),
    Kind(faults.distorted, DEFORMED, 0.08),
    Kind(faults.other_filter, FILTERED, 0.30),
    Kind(faults.muffled, TOO_QUIET, 0.15),
    Kind(faults.low_gain, TOO_QUIET, 0.20),
    Kind(faults.high_gain, TOO_LOUD, 0.20),
)
# One channel's fault shows beside the others. That is so easy to learn that the check would learn
# nothing else, so it also gets examples with no such clue.
KINDS_FOR_SEVERAL_CHANNELS = (
    Kind(faults.muffled, TOO_QUIET, 0.15, faults.on_channels_alike),
    Kind(faults.low_gain, TOO_QUIET, 0.30, faults.on_channels_alike),
    Kind(faults.high_gain, TOO_LOUD, 0.30, faults.on_channels_alike),
)


@dataclass(frozen=True)
class FitExamples:
    """Arrays have a row for each example."""

    features: Ints
    labels: Ints
    runs: Ints

    def with_columns(self, columns: Ints) -> "FitExamples":
        return replace(self, features=self.features[:, columns])


@dataclass(frozen=True)
class ChangedRecords:
    """The features of one cylinder's records after every change, which are slow to compute."""

    by_kind: list[FitExamples]
    by_gain: list[FitExamples]
    """Real records in the order in which they were recorded, at each of some tolerated gains."""
    count: int
    """Of which each kind has its share."""

    def with_columns(self, columns: Ints) -> "ChangedRecords":
        return replace(
            self,
            by_kind=[examples.with_columns(columns) for examples in self.by_kind],
            by_gain=[examples.with_columns(columns) for examples in self.by_gain],
        )


class SoundRecords:
    """One cylinder's sound records, real and synthetic, and their features after any change."""

    def __init__(self, subject: Subject, cylinder: int, front: FrontEnd) -> None:
        data = subject.study.data
        self._subject = subject
        self._front = front
        self._rng = np.random.default_rng(subject.task.training.seed)
        signal = subject.signal
        span = subject.task.features.span(signal.samples)
        lead_in = int(LEAD_IN * (span.stop - span.start))
        self._stretch = Span(max(span.start - lead_in, 0), min(span.stop + lead_in, signal.samples))

        real_rows = data.training_sample(REAL_RECORDS, cylinder)
        synthetic = subject.study.synthetic(subject.task).get(cylinder)
        rows = np.concatenate([real_rows, synthetic.hosts]) if synthetic else real_rows
        distinct_rows, places = np.unique(rows, return_inverse=True)
        inputs = data.records.inputs(distinct_rows)
        records = inputs.pop(SAMPLES).reshape(len(distinct_rows), signal.samples, -1)
        self._waves = records[:, self._stretch.start : self._stretch.stop][places]
        self._inputs = {name: values[places] for name, values in inputs.items()}
        self.runs = data.cycles.runs[rows]
        self.real_count = len(real_rows)

        burn_deg = data.column(SYNTHETIC_QUANTITY)[rows]
        if synthetic:
            made = slice(self.real_count, None)
            first = span.start - self._stretch.start
            self._waves[made, first : first + span.stop - span.start] = synthetic.samples
            for name, values in synthetic.other_inputs.items():
                self._inputs[name][made] = values
            burn_deg[made] = synthetic.examples.quantities[SYNTHETIC_QUANTITY][
                : len(synthetic.hosts)
            ]
        self._burns = np.clip(self._sample_at(np.nan_to_num(burn_deg)), 0, self._waves.shape[1] - 1)
        self._too_early = (0.0, 0.0)
        if SYNTHETIC_QUANTITY in subject.task.model.estimates:
            low_deg, _ = subject.task.trained_range(SYNTHETIC_QUANTITY)
            earliest, latest = self._sample_at(low_deg - np.array(TOO_EARLY_BY_DEG))
            self._too_early = (earliest, latest)
        self.has_synthetic = synthetic is not None
        self._loudest = float(self._waves[: self.real_count].std(axis=1).max())

    def _sample_at(self, angles: Floats) -> Floats:
        signal = self._subject.signal
        return (0.5 + angles / signal.cycle_deg) * signal.samples - self._stretch.start

    @property
    def changed_count(self) -> int:
        count = min(max(CHANGED_PER_REAL * self.real_count, FEWEST_CHANGED), MOST_CHANGED)
        affordable = min(
            MOST_CHANGED_SAMPLES // self._waves[0].size, CHANGED_PER_REAL * len(self._waves)
        )
        return min(count, max(affordable, FEWEST_CHANGED_LONG))

    @property
    def knows_sample_rates(self) -> bool:
        return bool(self._subject.signal.sample_rate_hz or self._inputs[RPM].all())

    def changed(self, kinds: list[Kind]) -> ChangedRecords:
        by_kind = [self._of_kind(kind) for kind in kinds]
        tolerated = self._subject.tolerated_gain
        gains = np.clip(TRIED_GAINS, 1 / tolerated, tolerated).tolist()
        by_gain = [self.at_gain(gain, RECORDS_FOR_LASTING) for gain in gains]
        return ChangedRecords(by_kind, by_gain, self.changed_count)

    def _of_kind(self, kind: Kind) -> FitExamples:
        rows = self._rng.integers(len(self._waves), size=int(kind.share * self.changed_count))
        features = self._features(rows, kind, SPEED_JITTER)
        return FitExamples(features, np.full(len(rows), kind.label), self.runs[rows])

    def at_gain(self, gain: float, most: int) -> FitExamples:
        """Real records, in the order in which they were recorded."""
        rows = np.arange(0, self.real_count, 1 + self.real_count // most)
        amplified = Kind(lambda waves, scene: gain * waves, SOUND, 1.0, faults.on_channels_alike)
        features = self._features(rows, amplified, 0.0)
        return FitExamples(features, np.full(len(rows), SOUND), self.runs[rows])

    def _features(self, rows: Ints, kind: Kind, speed_jitter: float) -> Ints:
        batches = np.array_split(rows, 1 + len(rows) // BATCH)
        return np.vstack(
            [self._front.compute(self._changed(some, kind, speed_jitter)) for some in batches]
        )

    def _changed(self, rows: Ints, kind: Kind, speed_jitter: float) -> dict[str, Any]:
        signal = self._subject.signal
        inputs = {name: values[rows] for name, values in self._inputs.items()}
        rates_hz = inputs[RPM][:, 0] * 6 * signal.samples / signal.cycle_deg
        if signal.sample_rate_hz:
            rates_hz = np.full(len(rows), signal.sample_rate_hz)
        scene = Scene(
            self._rng,
            rates_hz,
            self._loudest,
            self._burns[rows],
            self._too_early,
            tolerated_gain=self._subject.tolerated_gain,
            lowest_knock_hz=self._subject.task.features.lowest_knock_hz,
        )
        sound = self._waves[rows].astype(np.float32) - signal.counts_at_zero
        waves = kind.strike(kind.change, sound, scene)

        records = np.zeros((len(rows), signal.samples, waves.shape[2]), dtype=np.int16)
        counts = np.clip(waves + signal.counts_at_zero, *signal.limits)
        records[:, self._stretch.start : self._stretch.stop] = np.rint(counts)
        jitter = 1 + self._rng.uniform(-speed_jitter, speed_jitter, (len(rows), 1))
        return inputs | {
            SAMPLES: records.reshape(len(rows), -1),
            RPM: nearest(inputs[RPM] * jitter),
        }


def changed_records(subject: Subject, cylinder: int) -> ChangedRecords:
    """With the subject's own features.

    Where a study tries several selections, all features are computed once, and each takes its own.
    """
    study = subject.study
    task = subject.task
    front = subject.front
    if study.tries_selections and subject.signal.summarised:
        front = study.features.computed(task.features).front
    names = tuple(feature.name for feature in front.features)
    columns = np.array([names.index(feature.name) for feature in subject.front.features])

    records = SoundRecords(subject, cylinder, front)
    kinds = list(KINDS)
    if len(subject.signal.channels) > 1:
        kinds += KINDS_FOR_SEVERAL_CHANNELS
    kinds = [kind for kind in kinds if _applies(kind, subject, records)]
    upright = records.at_gain(1, RECORDS_FOR_POLARITY).with_columns(columns)
    mirrored = records.at_gain(-1, RECORDS_FOR_POLARITY).with_columns(columns)
    if is_blind_to_polarity(upright.features, mirrored.features):
        kinds = _without_waveforms(kinds)

    plan = task.features.before_selection().model_dump_json()
    changes = (subject.tolerated_gain, *kinds)
    key = ("changed records", plan, task.model.estimates, cylinder, names, changes)
    return study.once(key, lambda: records.changed(kinds)).with_columns(columns)


def fit_examples(subject: Subject, changed: ChangedRecords, trained: Examples) -> FitExamples:
    """`trained` are the cylinder's training examples, which are all sound."""
    rng = np.random.default_rng(subject.task.training.seed)
    parts = list(changed.by_kind)

    most = changed.count // 2
    real = rng.permutation(np.flatnonzero(trained.is_real))[:most]
    synthetic = np.flatnonzero(~trained.is_real)
    chosen = [real, synthetic[: min(SYNTHETIC_EXAMPLES, most)]]
    if SYNTHETIC_QUANTITY in trained.quantities:
        # Misfires and the latest burns lie nearest to mere noise, so none of them is left out.
        ca50 = trained.quantities[SYNTHETIC_QUANTITY]
        _, latest = subject.task.trained_range(SYNTHETIC_QUANTITY)
        chosen += [np.flatnonzero(np.isnan(ca50)), np.flatnonzero(ca50 > latest).repeat(2)]
    sound = trained[np.concatenate(chosen)]
    parts.append(FitExamples(sound.features, np.full(len(sound), SOUND), sound.runs))

    # Features from different cycles fit together in no way that the engine knows. They teach the
    # check to doubt what no fault above resembles.
    if sound.features.shape[1] > 1:
        rows = rng.integers(len(sound), size=int(SHUFFLED_SHARE * changed.count))
        shuffled = rng.permuted(sound.features[rows], axis=0)
        parts.append(FitExamples(shuffled, np.full(len(rows), FOREIGN), sound.runs[rows]))
    return FitExamples(
        features=np.vstack([part.features for part in parts]),
        labels=np.concatenate([part.labels for part in parts]),
        runs=np.concatenate([part.runs for part in parts]),
    )


def _applies(kind: Kind, subject: Subject, records: SoundRecords) -> bool:
    if kind.change is faults.other_filter:
        # A filter shifts an estimate without a trace. A class may itself be a change of timbre.
        return bool(subject.task.model.estimates) and records.knows_sample_rates
    if kind.change in (faults.low_gain, faults.high_gain):
        return subject.tolerated_gain < faults.WIDEST_GAIN
    if kind.change is faults.muffled:
        return bool(subject.task.features.lowest_knock_hz)
    if kind.change is faults.burn_too_early:
        # Without synthetic burns the estimate would fold back, so such cycles must be refused.
        return SYNTHETIC_QUANTITY in subject.task.model.estimates and not records.has_synthetic
    if kind.change is faults.ringing:
        estimates_ca50 = SYNTHETIC_QUANTITY in subject.task.model.estimates
        return estimates_ca50 and records.knows_sample_rates and _never_knocks(subject)
    return True


def _without_waveforms(kinds: list[Kind]) -> list[Kind]:
    """For features that show only a spectrum, to which a distorted signal is a foreign one."""
    return [
        replace(kind, label=FOREIGN) if kind.change is faults.distorted else kind
        for kind in kinds
        if kind.change not in (faults.reversed_wires, faults.scrambled)
    ]


def _never_knocks(subject: Subject) -> bool:
    """Whether the training cycles' pressure shows that. Knock would then spoil an estimate."""
    data = subject.study.data
    if "knock_bar" not in data.labelled.table.columns:
        return False
    # A cycle that was sampled too coarsely to tell may have knocked.
    is_quiet = data.column("knock_bar")[data.train] < KNOCKING_BAR
    return bool(is_quiet.mean() > 1 - KNOCKING_SHARE)


def is_blind_to_polarity(features: Ints, reversed_features: Ints) -> bool:
    """Then reversed wires do no harm, and cannot be seen."""
    change = np.abs(reversed_features - features).mean(axis=0)
    shares = change / np.maximum(features.std(axis=0), 1e-12)
    return bool(shares.mean() <= BLIND_MEAN_SHARE and shares.max() <= BLIND_LARGEST_SHARE)
