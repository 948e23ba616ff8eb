"""What each command gives: typed, with the JSON and the screen that the command prints."""

from crankwise.project.results.base import Result
from crankwise.project.results.firmware import (
    Benchmark,
    Conversion,
    Generation,
    LinkedA2l,
    Verification,
)
from crankwise.project.results.models import Build, Comparison, Explanation, Training
from crankwise.project.results.new_runs import Calibration, Evaluation, Prediction
from crankwise.project.results.recordings import Inspection, Labelling, Simulation, StarterConfig

__all__ = [
    "Benchmark",
    "Build",
    "Calibration",
    "Comparison",
    "Conversion",
    "Evaluation",
    "Explanation",
    "Generation",
    "Inspection",
    "Labelling",
    "LinkedA2l",
    "Prediction",
    "Result",
    "Simulation",
    "StarterConfig",
    "Training",
    "Verification",
]
