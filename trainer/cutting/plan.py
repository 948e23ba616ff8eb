"""Everything that cutting needs to know, resolved once from the config."""

from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.config.data import Layout
from crankwise.trainer.config.ecu import MAX_TICKS_PER_SAMPLE
from crankwise.trainer.config.engine import Engine
from crankwise.trainer.config.section import Channel, Section
from crankwise.trainer.features.feature_set import FEATURE_SETS

TIMER_HZ = 1e7  # of the ECU, unless stated
SLOWEST_CRANK_TIMER_HZ = 1e5  # a slower one rounds away what a burn does to a tooth's time


class EcuPlan(Section):
    """How an ECU that works from a trigger wheel sees the engine."""

    wheel: Wheel
    tdc_deg: float
    """From the tooth that starts the ECU's cycle to cylinder 1's firing TDC."""
    shares_bench_wheel: bool
    """The ECU reads the very wheel that was recorded, so it gets the recorded teeth."""
    timer_hz: float
    sample_rate_hz: float | None
    """None where the teeth are all that the firmware takes."""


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
    sets = [FEATURE_SETS[name] for name in config.features.set or () if name in FEATURE_SETS]
    needs_signal = not sets or any(each.needs_signal for each in sets)
    layout = data.model_dump(include=set(Layout.model_fields))
    if not needs_signal:
        layout["signal"] = []
    return CuttingPlan(
        data=Layout.model_validate(layout),
        engine=config.engine,
        states_tdc="tdc_deg" in stated_keys,
        bar_per_unit=data.bar_per_unit if "bar_per_unit" in stated_keys else None,
        label_column=labels.column if labels.source == "column" else None,
        labels_from_pressure=labels.source == "ca50",
        labels_by_cycle=labels.source == "table",
        needs_signal=needs_signal,
        check_pressure=labels.check_pressure,
        ecu=_ecu_plan(config, needs_signal, any(each.needs_teeth for each in sets)),
    )


def _ecu_plan(config: Config, needs_signal: bool, needs_teeth: bool) -> EcuPlan | None:
    target = config.target
    wheel = target.wheel
    sample_rate_hz = target.sample_rate_hz
    timer_hz = target.timer_hz or TIMER_HZ
    if needs_teeth:
        _check_for_teeth(config, timer_hz)
        wheel = wheel or config.data.wheel
        sample_rate_hz = sample_rate_hz or config.data.sample_rate_hz
    elif not (wheel or sample_rate_hz or target.timer_hz or target.tdc_deg is not None):
        return None
    if not wheel or (needs_signal and not sample_rate_hz):
        raise SettingError(
            "[target]: an ECU that samples in time needs both sample_rate_hz and wheel."
        )

    if needs_signal and sample_rate_hz:
        ticks_per_sample = min(max(round(timer_hz / sample_rate_hz), 1), MAX_TICKS_PER_SAMPLE)
        timer_hz = sample_rate_hz * ticks_per_sample
    return EcuPlan(
        wheel=wheel,
        tdc_deg=config.target_tdc_deg,
        shares_bench_wheel=wheel == config.data.wheel and target.tdc_deg is None,
        timer_hz=timer_hz,
        sample_rate_hz=sample_rate_hz if needs_signal else None,
    )


def _check_for_teeth(config: Config, timer_hz: float) -> None:
    if not config.data.crank:
        raise SettingError(
            "[features] set asks for tooth times. Name the crank sensor's channel as [data] crank, "
            "and give its wheel."
        )
    if timer_hz < SLOWEST_CRANK_TIMER_HZ:
        raise SettingError(
            f"[target] timer_hz = {timer_hz:g} is too slow to time teeth. It is in hertz, and must "
            f"be at least {SLOWEST_CRANK_TIMER_HZ:g}."
        )
