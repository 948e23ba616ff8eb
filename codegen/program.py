"""The integer program: everything that runs on the ECU, stored as data."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from crankwise.codegen.acquisition.timed import Timed
from crankwise.codegen.emit.text import check_name
from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import INT32_MAX, INT32_MIN, Floats, Ints, nearest
from crankwise.codegen.ir import graph, storage
from crankwise.codegen.ir.graph import CYLINDER, FEATURES, ROUGHNESS, RPM, SAMPLES, STATUS, Graph
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.ir.status import Status
from crankwise.codegen.stages import AnyStage, Stage
from crankwise.codegen.stages.base import Count, Identifier, Int32, Position, Record
from crankwise.codegen.stages.checks import Watch, Within
from crankwise.codegen.stages.samples import Adc
from crankwise.codegen.stages.verdict import NO_CA50, Choose

WITHOUT_VERDICT = {"class_index": -1, "ca50_centideg": NO_CA50}
RESERVED = {SAMPLES, RPM, ROUGHNESS, FEATURES, CYLINDER, STATUS, "model_id"}
DEBOUNCE = ("set_count", "clear_count")

Label = bool | int | float | str
Positive = Annotated[float, Field(gt=0)]


class Quantity(Record):
    """What an integer means: physical value = integer * scale + offset."""

    name: str
    unit: str = ""
    scale: Positive = 1.0
    offset: float = 0.0


class Signal(Record):
    """The samples that the firmware expects: counts = value * counts_per_unit + counts_at_zero."""

    samples: Count
    channels: Annotated[tuple[str, ...], Field(min_length=1)]
    units: tuple[str, ...]
    counts_per_unit: tuple[float, ...]
    counts_at_zero: int
    adc_bits: Annotated[int, Field(ge=8, le=16)]
    cycle_deg: Literal[360, 720] = 720
    sample_rate_hz: Positive | None = None
    """Where a record is a window in time."""
    firing_deg: tuple[float, ...] = (0.0,)
    """How long after cylinder 1 each cylinder fires, by its number. A record is one firing."""
    summarised: bool = True
    """False where the features are the samples themselves."""
    timed: Timed | None = None
    """Where the ECU samples in time."""

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if not len(self.channels) == len(self.units) == len(self.counts_per_unit):
            raise ValueError("the signal needs one unit and one gain a channel")
        return self

    @property
    def middle(self) -> int:
        """Mid-scale. An ADC whose zero is above count 0 is unsigned."""
        return 1 << self.adc_bits - 1 if self.counts_at_zero > 0 else 0

    @property
    def limits(self) -> tuple[int, int]:
        return self.middle - (1 << self.adc_bits - 1), self.middle + (1 << self.adc_bits - 1) - 1

    def counts(self, values: Floats) -> np.ndarray:
        """What the ECU's ADC would read for values shaped (record, sample, channel), interleaved."""
        counts = np.clip(
            values * np.array(self.counts_per_unit) + self.counts_at_zero, *self.limits
        )
        return nearest(counts).astype(np.int16).reshape(len(values), -1)

    def graph(self, parameters: Iterable["Parameter"] = ()) -> Graph:
        """An empty front end, open to every input that the C's types admit."""
        size = self.samples * len(self.channels)
        return Graph(
            {SAMPLES: Bounds.each(-(2**15), 2**15 - 1, size), RPM: Bounds.each(0, 2**16 - 1)}
            | ({ROUGHNESS: Bounds.each(0, INT32_MAX)} if self.timed else {})
            | {p.name: p.bounds for p in parameters}
        )


class Output(Record):
    """A field of the C result, and the element of a stage's output that fills it."""

    field: Identifier
    stage: Identifier
    index: Position
    bits: Literal[16, 32]
    meaning: Quantity


class Parameter(Record):
    """A field of the C calibration. The proof covers every value from `low` to `high`, and `init` accepts no other."""

    name: Identifier
    values: Annotated[tuple[Int32, ...], Field(min_length=1)]
    low: Int32
    high: Int32
    meaning: Quantity
    rising: bool = False
    features: tuple[Position, ...] = ()
    """If each value is in the scale of a feature, their numbers."""

    @model_validator(mode="after")
    def _admissible(self) -> Self:
        if not self.low <= min(self.values) <= max(self.values) <= self.high or (
            self.rising and min(np.diff(self.values), default=1) <= 0
        ):
            raise ValueError(
                f"the calibration's {self.name} must lie from {self.low} to {self.high}{', rising' * self.rising}"
            )
        return self

    @property
    def bounds(self) -> Bounds:
        return Bounds.each(self.low, self.high, len(self.values))


class Program(Record):
    """A front end from samples to features, where there is a signal, and a model from there to the result."""

    format_version: Literal[1] = 1
    name: Annotated[str, AfterValidator(check_name)]
    classes: tuple[Label, ...] = ()
    signal: Signal | None = None
    features: Annotated[tuple[Quantity, ...], Field(min_length=1)]
    outputs: Annotated[tuple[Output, ...], Field(min_length=1)]
    parameters: tuple[Parameter, ...] = ()
    origin: dict[str, Any] = Field(default_factory=dict)
    """How the program came about. It has no effect on the C."""
    can_id: Annotated[int, Field(ge=0, lt=2**29)] = 0x500
    healthy: tuple[Position, ...] = ()
    """With debouncing, the classes that are no fault."""
    front: tuple[AnyStage, ...] = ()
    checks: tuple[AnyStage, ...] = ()
    """They follow the front end, and the last gives the status."""
    model: tuple[AnyStage, ...]

    @model_validator(mode="after")
    def _provable(self) -> Self:
        self.prove()
        return self

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.front + self.checks + self.model

    @property
    def cylinders(self) -> int:
        return len(self.signal.firing_deg) if self.signal else 1

    @property
    def unmodelled(self) -> list[int]:
        """The cylinders that training had no labels for."""
        own = [stage.cylinders for stage in self.model if isinstance(stage, Choose)]
        return [
            cylinder
            for cylinder in range(1, self.cylinders + 1)
            if any(cylinder not in some for some in own)
        ]

    @property
    def calibration(self) -> dict[str, tuple[int, ...]]:
        return {parameter.name: parameter.values for parameter in self.parameters}

    def prove(self) -> Proof:
        """The overflow proof. The model is proved for any features, because `predict` accepts any."""
        cylinder = {CYLINDER: Bounds.each(1, self.cylinders)} if self.cylinders > 1 else {}
        model = Graph(
            {FEATURES: graph.any_int32(len(self.features))}
            | cylinder
            | {p.name: p.bounds for p in self.parameters}
        )
        for stage in self.model:
            model.add(stage)
        proof = model.proof
        proof.stage = "result"
        proof.require(
            len({output.field for output in self.outputs}) == len(self.outputs), "distinct fields"
        )
        for output in self.outputs:
            proof.require(
                output.stage in {stage.name for stage in self.model if not stage.only_for},
                "fields that the model fills",
            )
            proof.require(
                output.index < len(proof.bounds[output.stage]), "fields that the model fills"
            )
            bounds = proof.bounds[output.stage][output.index : output.index + 1]
            proof.fits(output.field, bounds, output.bits)
            if output.field == "class_index":
                proof.require(
                    bounds.low[0] >= 0 and bounds.high[0] < len(self.classes),
                    "a name for each class",
                )
        proof.require(
            bool(self.front) == (self.signal is not None),
            "a front end exactly where there is a signal",
        )
        proof.require(self.front or not self.checks, "a front end before its checks")
        lengths = {parameter.name: len(parameter.values) for parameter in self.parameters}
        proof.require(
            len(lengths) == len(self.parameters) and not lengths.keys() & RESERVED,
            "distinct parameters",
        )
        for own in (own for own in self.parameters if own.features):
            proof.require(
                len(own.features) == len(own.values) and max(own.features) < len(self.features),
                "features",
            )
        proof.require(
            not self.healthy or (self.classes and lengths.keys() >= set(DEBOUNCE)),
            "counts to debounce by",
        )
        if self.signal:
            front = self._prove_front(self.signal)
            proof.require(
                front.bounds.keys() & proof.bounds.keys() == {FEATURES, *self.calibration},
                "distinct stage names",
            )
            proof.claims[:0] = front.claims
            proof.bounds = front.bounds | proof.bounds
        return proof

    def _prove_front(self, signal: Signal) -> Proof:
        front = signal.graph(self.parameters)
        for stage in self.front + self.checks:
            front.add(stage)
        proof, adcs = front.proof, [stage for stage in self.stages if isinstance(stage, Adc)]
        proof.require(
            all(isinstance(stage, Within) for stage in self.checks[-1:]),
            "checks that end in a status",
        )
        proof.require(
            all(s.adc in adcs for s in self.stages if isinstance(s, Watch)),
            "watches on its own ADCs",
        )
        proof.require(
            self.front[-1].name == FEATURES and self.front[-1].word == 32, "to end in the features"
        )
        proof.require(
            len(front.bounds(FEATURES)) == len(self.features), "a description of each feature"
        )
        entries = {(s.start, s.stop, s.channels, s.middle, s.bits) for s in adcs}
        expected = (len(signal.channels), signal.middle, signal.adc_bits)
        proof.require(
            [entry[2:] for entry in entries] == [expected], "ADC stages that match the signal"
        )
        if timed := signal.timed:
            own = (
                timed.samples,
                timed.start,
                timed.stop,
                len(timed.tdc_deg),
                360 * timed.revolutions,
            )
            proof.require(
                own == (signal.samples, *min(entries)[:2], self.cylinders, signal.cycle_deg),
                "its own span",
            )
            timed.prove(proof)
        return proof

    @property
    def reports_features(self) -> bool:
        """The result holds the features, unless they are the caller's own or the samples themselves."""
        return self.signal is not None and self.signal.summarised

    @cached_property
    def identifier(self) -> int:
        """32 bits that change with anything that changes the C."""
        return int.from_bytes(
            hashlib.sha256(self.model_dump_json(exclude={"origin"}).encode()).digest()[:4]
        )

    def stages_for(self, inputs: Mapping[str, Any]) -> tuple[Stage, ...]:
        return self.stages if SAMPLES in inputs else self.model

    def result_of(self, values: Mapping[str, Ints]) -> dict[str, Ints]:
        """The status and the result's fields, from the inputs and the stages' outputs."""
        fields = {output.field: values[output.stage][:, output.index] for output in self.outputs}
        status = np.zeros_like(fields[self.outputs[0].field])
        if self.unmodelled:
            status = np.where(
                np.isin(values[CYLINDER][:, 0], self.unmodelled), Status.NO_MODEL, status
            )
        for key in [*(stage.name for stage in self.checks[-1:]), STATUS]:
            status = (
                np.where(values[key][:, 0] > 0, values[key][:, 0], status)
                if key in values
                else status
            )
        return {STATUS: status} | {
            key: np.where(status, WITHOUT_VERDICT.get(key, 0), own) for key, own in fields.items()
        }

    def _evaluated(
        self, inputs: Mapping[str, Any], calibration: graph.Parameters | None, *more: str
    ) -> dict[str, Ints]:
        wanted = {
            *more,
            *(output.stage for output in self.outputs),
            *inputs.keys() & {CYLINDER, STATUS},
        }
        wanted |= {stage.name for stage in self.checks[-1:] if SAMPLES in inputs}
        return graph.evaluate(
            self.stages_for(inputs), inputs, wanted, {**self.calibration, **(calibration or {})}
        )

    def run(
        self, inputs: Mapping[str, Any], calibration: graph.Parameters | None = None
    ) -> dict[str, Ints]:
        """The status and the result's fields, from `samples` and `rpm`, or from `features`; and the `cylinder`."""
        return self.result_of(self._evaluated(inputs, calibration))

    def answers(
        self, inputs: Mapping[str, Any], calibration: graph.Parameters | None = None
    ) -> Ints:
        """A row for each record: the status, the result's fields, and the features if it reports them."""
        values = self._evaluated(inputs, calibration, FEATURES)
        return np.column_stack(
            [*self.result_of(values).values(), *[values[FEATURES]] * self.reports_features]
        )

    def debounced(self, class_indices: Iterable[int]) -> list[bool]:
        """The fault state after each of one cylinder's verdicts, as `<name>_debounce` gives it."""
        active, count, states = False, 0, []
        for index in class_indices:
            if index >= 0:
                count = count + 1 if (index not in self.healthy) != active else 0
                if count >= self.calibration[DEBOUNCE[active]][0]:
                    active, count = not active, 0
            states.append(active)
        return states

    def quantize(self, X: Any) -> np.ndarray:
        """The int32 rows that `<name>_predict` takes. Values past the int32 range saturate."""
        rows = feature_rows(
            X, [feature.name for feature in self.features], self.origin.get("named", False)
        )
        steps = (rows - [feature.offset for feature in self.features]) / [
            feature.scale for feature in self.features
        ]
        return nearest(np.clip(steps, INT32_MIN, INT32_MAX)).astype(np.int32)

    def predict(self, X: Any, cylinder: int = 1) -> np.ndarray:
        """The model's own labels, or a regressor's values, computed by the integer reference."""
        rows = self.quantize(X)
        if cylinder in self.unmodelled or not 1 <= cylinder <= self.cylinders:
            raise InputError(f"{self.name} has no model for cylinder {cylinder}.")
        result = self.run({FEATURES: rows, CYLINDER: np.full((len(rows), 1), cylinder)})
        if self.classes:
            return np.array(self.classes)[result["class_index"]]
        output = self.outputs[0]
        return result[output.field] * output.meaning.scale + output.meaning.offset

    def save(self, folder: str | Path) -> Path:
        """Write the firmware folder. Files in it that are not this program's are left alone."""
        from crankwise.codegen.emit.firmware import save_firmware

        return save_firmware(self, Path(folder))

    def to_json(self) -> str:
        return storage.text_of(self.model_dump(mode="json"))

    @classmethod
    def load(cls, path: str | Path) -> "Program":
        """Open a `model.json`, and prove it again."""
        return storage.load(Path(path), cls)


def feature_rows(X: Any, names: list[str] | None, by_name: bool) -> Floats:
    """X as finite floats. Where the model knows its inputs by name, a data frame is matched by name."""
    if by_name and names and hasattr(X, "columns"):
        # LightGBM keeps names with underscores for their spaces.
        columns = {str(c).replace(" ", "_"): c for c in X.columns} | {str(c): c for c in X.columns}
        if missing := [name for name in names if name not in columns]:
            raise InputError(f"X lacks the column {missing[0]!r}, which the model was fitted on.")
        X = X[[columns[name] for name in names]]
    try:
        rows = np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"X must hold only numbers ({error}). Encode other columns first."
        ) from None
    rows = rows.reshape(len(rows), -1) if rows.ndim > 2 else rows
    if rows.ndim != 2 or (names and rows.shape[1] != len(names)):
        width = f"{len(names)} columns" if names else "a column for each input"
        raise InputError(
            f"X must have a row for each record and {width}, but its shape is {rows.shape}."
        )
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise InputError(
            f"X[{row}, {column}] is {rows[row, column]}. Integer C has no missing values: fill it in."
        )
    return rows
