"""The timed front end: from the times of a wheel's teeth, and samples clocked in time, to records.

`acquisition` declares it and `settings` holds what is stored. `schedule` lays the work out along
the wheel in `spans`, and `buffers` sizes the memory for it. `engine` is the reference of
`<name>_engine_poll`, with `decoder`, `resampling` and `crank` as its parts. `tables` writes what
the fixed C in `firmware_c/cw_engine.h` runs on.
"""

from crankwise.codegen.acquisition.timed.acquisition import Timed, timed_of
from crankwise.codegen.acquisition.timed.pattern import teeth_beside_gaps
from crankwise.codegen.acquisition.timed.resampling import interpolator
from crankwise.codegen.acquisition.timed.settings import (
    CRANK_SPEED,
    IS_MONITORED,
    ROUGHNESS,
    CrankWindow,
    FuelCutProfile,
    Sampling,
)
from crankwise.codegen.acquisition.timed.stream import Firing, Stream

__all__ = [
    "CRANK_SPEED",
    "IS_MONITORED",
    "ROUGHNESS",
    "CrankWindow",
    "Firing",
    "FuelCutProfile",
    "Sampling",
    "Stream",
    "Timed",
    "interpolator",
    "teeth_beside_gaps",
    "timed_of",
]
