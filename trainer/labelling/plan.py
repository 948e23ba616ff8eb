"""What labelling needs to know of a config."""

from pathlib import Path

from pydantic import Field

from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.config.labels import Labels
from crankwise.trainer.config.section import Section
from crankwise.trainer.cutting import CuttingPlan, cutting_plan
from crankwise.trainer.labelling.geometry import Geometry
from crankwise.trainer.sources import label_table

GEOMETRY_KEYS = ("bore_mm", "stroke_mm", "rod_mm", "compression_ratio")
# Of a charge during compression, where gamma itself follows the temperature.
USUAL_POLYTROPIC_EXPONENT = 1.32
# By strokes: a stretch after the valves or ports have usually closed, and before any burn.
COMPRESSION_DEG = {4: (-110.0, -60.0), 2: (-85.0, -50.0)}
# By strokes: about where the exhaust starts to flow, after which released heat cannot be seen.
EXHAUST_OPENS_DEG = {4: 135.0, 2: 100.0}

Span = tuple[float, float]
"""From one crank angle to a later one, in degrees after firing TDC."""


class PressurePlan(Section):
    """How cylinder pressure is analysed."""

    geometry: Geometry
    settings: Labels
    compression_deg: Span
    """A stretch after the valves or ports have closed, and before the burn."""
    compression_is_stated: bool
    """Otherwise the stretch moves where the pressure shows a late intake closing."""
    exhaust_opens_deg: float
    follows_late_burns: bool
    """The user left the burn window alone, so it may stretch."""
    smoothing_is_stated: bool
    """Otherwise the filters are set in hertz, wherever the speed is known."""
    misfire_heat_is_stated: bool
    """Otherwise misfires are told by both their heat and their pressure."""
    tdc_keys: str
    """The keys that state TDC in this config, for messages."""
    tdc_offset_deg: float

    @property
    def polytropic_exponent(self) -> float:
        gamma = self.settings.gamma
        return USUAL_POLYTROPIC_EXPONENT if isinstance(gamma, str) else gamma


class LabelPlan(Section):
    """How recordings are cut and labelled."""

    cutting: CuttingPlan
    labels: Labels
    cylinders: int
    has_crank_angle: bool
    """False for windows in time, and for rows with no stated TDC."""
    pressure: PressurePlan | None
    """None where the labels do not come from cylinder pressure."""
    table_path: Path | None = Field(default=None, exclude=True)
    """Not stored, since a study may move. `labels.table` has it as it was written."""

    @property
    def by_limits(self) -> bool:
        """Whether the classes follow from limits on CA50 or on other quantities."""
        if self.labels.source == "table":
            return bool(self.labels.gradings)
        return self.labels.source == "ca50"

    @property
    def follows_first_run(self) -> bool:
        """With a wheel and no pressure, the first run shows the others which revolution fires."""
        return bool(self.cutting.data.crank and not self.cutting.data.pressure)


def label_plan(config: Config) -> LabelPlan:
    from_pressure = config.labels.source == "ca50"
    if from_pressure and not config.data.pressure and config.data.layout == "continuous":
        raise SettingError(
            "labels from CA50 need cylinder pressure. "
            "Name its channel as [data] pressure, or set [labels] from."
        )
    cutting = cutting_plan(config)
    if config.data.layout == "rows":
        has_crank_angle = from_pressure or cutting.states_tdc or bool(config.data.pressure)
    else:
        has_crank_angle = not config.data.window_samples
    return LabelPlan(
        table_path=next(iter(label_table(config)), None),
        cutting=cutting,
        has_crank_angle=has_crank_angle,
        labels=config.labels,
        cylinders=len(config.engine.firing_order),
        pressure=pressure_plan(config) if from_pressure else None,
    )


def pressure_plan(config: Config) -> PressurePlan:
    missing = [key for key in GEOMETRY_KEYS if getattr(config.engine, key) is None]
    if missing:
        raise SettingError(
            f"labels from CA50 need the engine's geometry. Add {', '.join(missing)} under [engine]."
        )
    labels = config.labels
    stated_keys = labels.model_fields_set
    strokes = config.engine.strokes
    stated_compression = labels.pegging_deg if labels.pegging == "polytropic" else None
    return PressurePlan(
        geometry=Geometry(**config.engine.model_dump(include=set(Geometry.model_fields))),
        settings=labels,
        compression_deg=stated_compression or COMPRESSION_DEG[strokes],
        compression_is_stated=stated_compression is not None,
        exhaust_opens_deg=EXHAUST_OPENS_DEG[strokes],
        follows_late_burns="burn_window_deg" not in stated_keys,
        smoothing_is_stated="smoothing_deg" in stated_keys,
        misfire_heat_is_stated="misfire_heat" in stated_keys,
        tdc_keys="[data] angle and tdc_offset_deg" if config.data.angle else "[data] tdc_deg",
        tdc_offset_deg=config.data.tdc_offset_deg,
    )
