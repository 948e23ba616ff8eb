"""What labelling needs to know of a config."""

from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.config.labels import Labels
from crankwise.trainer.config.section import Section
from crankwise.trainer.cutting import CuttingPlan, cutting_plan
from crankwise.trainer.labelling.geometry import Geometry

GEOMETRY_KEYS = ("bore_mm", "stroke_mm", "rod_mm", "compression_ratio")
# Of a charge during compression, where gamma itself follows the temperature.
USUAL_POLYTROPIC_EXPONENT = 1.32


class PressurePlan(Section):
    """How cylinder pressure is analysed."""

    geometry: Geometry
    settings: Labels
    cycle_deg: int
    compression_deg: tuple[float, float]
    """A stretch after the valves or ports have closed, and before combustion."""

    @property
    def polytropic_exponent(self) -> float:
        gamma = self.settings.gamma
        return USUAL_POLYTROPIC_EXPONENT if isinstance(gamma, str) else gamma


class LabelPlan(Section):
    """How recordings are cut and labelled."""

    config: Config
    cutting: CuttingPlan
    labels: Labels
    cylinders: int
    pressure: PressurePlan | None
    """None where the labels do not come from cylinder pressure."""

    @property
    def by_ca50(self) -> bool:
        """Whether the classes follow from CA50 and its limits."""
        if self.labels.source == "table":
            return bool(self.labels.ca50_limits_deg)
        return self.labels.source == "ca50"


def label_plan(config: Config) -> LabelPlan:
    from_pressure = config.labels.source == "ca50"
    if from_pressure and not config.data.pressure and config.data.layout == "continuous":
        raise SettingError(
            "labels from CA50 need cylinder pressure. "
            "Name its channel as [data] pressure, or set [labels] from."
        )
    return LabelPlan(
        config=config,
        cutting=cutting_plan(config),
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
    return PressurePlan(
        geometry=Geometry(**config.engine.model_dump(include=set(Geometry.model_fields))),
        settings=config.labels,
        cycle_deg=config.cycle_deg,
        compression_deg=config.compression_deg,
    )
