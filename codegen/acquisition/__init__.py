"""How inputs reach the stages: clocked by crank angle, as windows, or clocked in time."""

from crankwise.codegen.acquisition.direct import ByAngle, Windows
from crankwise.codegen.acquisition.timed import Timed

__all__ = ["ByAngle", "Timed", "Windows"]
