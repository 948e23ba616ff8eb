"""Every kind of stage. A new one is added to `AnyStage`, and needs no other registration."""

from typing import Annotated

from pydantic import Field

from crankwise.codegen.stages.base import Stage
from crankwise.codegen.stages.bins import MagnitudeSum, Peaks
from crankwise.codegen.stages.distances import Distance, Nearest, Quadratic
from crankwise.codegen.stages.fft import Fft
from crankwise.codegen.stages.linear import Affine, Join, Rescale
from crankwise.codegen.stages.lookup import Lookup, Multiply
from crankwise.codegen.stages.samples import Adc, Decimate, Energy, Moments
from crankwise.codegen.stages.trees import Trees
from crankwise.codegen.stages.verdict import Decide, Duels

_Signal = Adc | Moments | Energy | Decimate | Fft | Peaks | MagnitudeSum
_Model = Join | Rescale | Affine | Lookup | Multiply | Distance | Nearest | Quadratic | Trees | Duels | Decide
AnyStage = Annotated[_Signal | _Model, Field(discriminator="kind")]

__all__ = ["AnyStage", "Stage"]
