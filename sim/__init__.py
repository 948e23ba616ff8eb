"""Engine simulators, and the machines on which firmware is verified and timed."""

from crankwise.sim.costs import bench
from crankwise.sim.equivalence import verify

__all__ = ["bench", "verify"]
