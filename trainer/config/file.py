"""`crankwise.toml` as a whole: the checks between its sections, and what follows from them."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, PrivateAttr, model_validator

from crankwise.codegen.c_text import check_name
from crankwise.trainer.config.data import Data
from crankwise.trainer.config.ecu import Firmware, Target
from crankwise.trainer.config.engine import Engine
from crankwise.trainer.config.labels import Labels
from crankwise.trainer.config.learning import Compare, Features, Model, Report, Training, Tuning
from crankwise.trainer.config.section import Section


class Config(Section):
    name: Annotated[str, AfterValidator(check_name)] = "engine"
    engine: Engine = Engine()
    data: Data
    labels: Labels = Labels()
    features: Features = Features()
    model: Model = Model()
    training: Training = Training()
    tuning: Tuning = Tuning()
    target: Target = Target()
    firmware: Firmware = Firmware()
    compare: Compare = Compare()
    report: Report = Report()

    _path: Path = PrivateAttr(Path("crankwise.toml"))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        data = self.data
        cylinders = len(self.engine.firing_order)
        if len(data.pressure) > cylinders:
            raise ValueError(
                f"[data] pressure names {len(data.pressure)} channels, "
                "so [engine] needs their firing_order"
            )
        if data.window_samples and (self.labels.source == "ca50" or cylinders > 1):
            raise ValueError(
                "windows have no crank angle, so no CA50 and no cylinders: set [labels] from"
            )
        if data.window_samples and self.target.wheel:
            raise ValueError(
                "windows have no crank angle: leave out [target] wheel, "
                "and set the rate by resample_hz"
            )
        if data.crank and data.pressure and "tdc_deg" not in data.model_fields_set:
            raise ValueError(
                "[data] tdc_deg is missing: "
                "give the degrees from the first tooth after the gap to a TDC"
            )
        return self

    @property
    def cycle_deg(self) -> Literal[360, 720]:
        return self.engine.cycle_deg

    @property
    def tdc_deg(self) -> float:
        return self.data.tdc_deg + self.data.tdc_offset_deg

    @property
    def target_tdc_deg(self) -> float:
        """From the tooth that starts the ECU's cycle."""
        return (
            self.tdc_deg if self.target.tdc_deg is None else self.target.tdc_deg
        ) % self.cycle_deg

    @property
    def firing_deg(self) -> dict[int, float]:
        """How long after cylinder 1 each cylinder fires, in that order."""
        return self.engine.firing_deg

    @property
    def knows_speed(self) -> bool:
        """The recordings tell each cycle's own speed."""
        return bool(self.data.speed or self.data.crank)

    @property
    def by_ca50(self) -> bool:
        """The classes follow from CA50 and its limits."""
        return self.labels.source == "ca50" or (
            self.labels.source == "table" and bool(self.labels.ca50_limits_deg)
        )

    @property
    def path(self) -> Path:
        return self._path

    @property
    def build(self) -> Path:
        return self._path.parent / "build"
