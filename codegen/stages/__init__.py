"""Every kind of stage. A new one is added to `AnyStage`, and needs no other registration."""

from typing import Annotated

from pydantic import Field

from crankwise.codegen.stages.base import Stage
from crankwise.codegen.stages.bins import MagnitudeSum, Peaks
from crankwise.codegen.stages.fft import Fft
from crankwise.codegen.stages.linear import Affine, Join, Rescale
from crankwise.codegen.stages.samples import Adc, Decimate, Energy, Moments
from crankwise.codegen.stages.trees import Trees
from crankwise.codegen.stages.verdict import Decide

AnyStage = Annotated[
    Adc | Moments | Energy | Decimate | Fft | Peaks | MagnitudeSum | Join | Rescale | Affine | Trees | Decide,
    Field(discriminator="kind"),
]

__all__ = ["AnyStage", "Stage"]
