"""Each shape of recording as `Clocked` series."""

from crankwise.trainer.cutting.channels import Channels
from crankwise.trainer.cutting.clocked import Clocked
from crankwise.trainer.cutting.crank_signal import read_crank
from crankwise.trainer.cutting.layouts.continuous import by_angle, in_windows
from crankwise.trainer.cutting.layouts.matrices import in_matrices
from crankwise.trainer.cutting.layouts.wheel import by_wheel


def clocked_series(channels: Channels, rate_hz: float | None) -> Clocked:
    """Windows are brought to `rate_hz`, if it is given."""
    data = channels.plan.data
    if data.layout != "continuous":
        return in_matrices(channels)
    if data.window_samples:
        return in_windows(channels, rate_hz)
    if data.crank:
        return by_wheel(channels, read_crank(channels))
    return by_angle(channels)
