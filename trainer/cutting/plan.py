"""Everything that cutting needs to know, resolved once from the config."""

from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.trainer.config import Config
from crankwise.trainer.config.data import Layout
from crankwise.trainer.config.engine import Engine
from crankwise.trainer.config.section import Channel, Section


class EcuPlan(Section):
    """How an ECU that works from a trigger wheel sees the engine."""

    wheel: Wheel
    tdc_deg: float
    """From the tooth that starts the ECU's cycle to cylinder 1's firing TDC."""
    shares_bench_wheel: bool
    """The ECU reads the very wheel that was recorded, so it gets the recorded teeth."""
    sample_rate_hz: float
    ticks_per_sample: int


class CuttingPlan(Section):
    """How to turn a recording's channels into records."""

    data: Layout
    engine: Engine
    states_tdc: bool
    """The user gave `tdc_deg`, so even records with no pressure have a crank angle."""
    bar_per_unit: float | None
    """None where the channel's own unit holds."""
    label_column: Channel | None
    labels_from_pressure: bool
    labels_by_cycle: bool
    """A table gives labels by cycle number, so those numbers must be beyond doubt."""
    needs_signal: bool
    """False where tooth times are all that the model takes."""
    check_pressure: bool
    ecu: EcuPlan | None
    """None for an ECU whose ADC is clocked by crank angle."""

    @property
    def tdc_deg(self) -> float:
        """From the first sample, or from the wheel's position 0, to a TDC of cylinder 1."""
        return self.data.tdc_deg + self.data.tdc_offset_deg


def cutting_plan(config: Config) -> CuttingPlan:
    data = config.data
    labels = config.labels
    stated_keys = data.model_fields_set
    return CuttingPlan(
        data=Layout.model_validate(data.model_dump(include=set(Layout.model_fields))),
        engine=config.engine,
        states_tdc="tdc_deg" in stated_keys,
        bar_per_unit=data.bar_per_unit if "bar_per_unit" in stated_keys else None,
        label_column=labels.column if labels.source == "column" else None,
        labels_from_pressure=labels.source == "ca50",
        labels_by_cycle=labels.source == "table",
        needs_signal=True,
        check_pressure=labels.check_pressure,
        ecu=_ecu_plan(config),
    )


def _ecu_plan(config: Config) -> EcuPlan | None:
    target = config.target
    if target.wheel is None or target.sample_rate_hz is None:
        return None
    return EcuPlan(
        wheel=target.wheel,
        tdc_deg=config.target_tdc_deg,
        shares_bench_wheel=target.wheel == config.data.wheel and target.tdc_deg is None,
        sample_rate_hz=target.sample_rate_hz,
        ticks_per_sample=config.ticks_per_sample,
    )
