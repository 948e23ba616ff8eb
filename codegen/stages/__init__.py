"""Every kind of stage. A new one is added to `AnyStage`, and needs no other registration."""

from typing import Annotated

from pydantic import Field

from crankwise.codegen.stages.base import Stage
from crankwise.codegen.stages.bins import Bands, MagnitudeSum, Peaks
from crankwise.codegen.stages.checks import Watch, Within
from crankwise.codegen.stages.distances import Distance, Nearest, Quadratic
from crankwise.codegen.stages.fft import Fft
from crankwise.codegen.stages.linear import Affine, Join, Rescale
from crankwise.codegen.stages.lookup import Lookup, Multiply
from crankwise.codegen.stages.networks import Conv, Recurrent
from crankwise.codegen.stages.ratios import Logarithm, Ratio
from crankwise.codegen.stages.records import Difference, Segments, Store, Taper, Wavelet
from crankwise.codegen.stages.rocket import Rocket
from crankwise.codegen.stages.samples import Adc, Decimate, Energy, Moments
from crankwise.codegen.stages.statistics import Order, Shape
from crankwise.codegen.stages.tensors import Mix, Normalise, Pool, Products, Softmax
from crankwise.codegen.stages.trees import Trees
from crankwise.codegen.stages.verdict import Choose, Decide, Duels, Phase

_Neural = Conv | Recurrent | Mix | Pool | Products | Normalise | Softmax
_Streaming = Adc | Moments | Decimate | Segments | Store | Watch
_Signal = (
    Energy
    | Difference
    | Taper
    | Fft
    | Peaks
    | MagnitudeSum
    | Bands
    | Wavelet
    | Shape
    | Order
    | Rocket
)
_Arithmetic = Join | Rescale | Affine | Lookup | Multiply | Ratio | Logarithm
_Model = Distance | Nearest | Quadratic | Trees | Duels | Decide | Phase | Choose | Within
AnyStage = Annotated[
    _Streaming | _Signal | _Arithmetic | _Neural | _Model, Field(discriminator="kind")
]

__all__ = ["AnyStage", "Stage"]
