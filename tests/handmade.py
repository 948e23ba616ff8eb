"""A small program, written by hand, with one of everything that the firmware folder can hold.

`make golden` writes its firmware to tests/golden, so that a change to the C shows
in review.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from crankwise.codegen.ecu_settings import with_ecu_settings
from crankwise.codegen.ir.names import ANGLE, CYLINDER, FEATURES, RPM, SAMPLES
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Output, Parameter, Program, Quantity, Signal
from crankwise.codegen.stages.averages import RunningMean
from crankwise.codegen.stages.checks import LimitCheck, Rule
from crankwise.codegen.stages.dense import Affine
from crankwise.codegen.stages.landmark import Deviation, Landmark, LandmarkDeviations
from crankwise.codegen.stages.linear import Join
from crankwise.codegen.stages.records import Segments
from crankwise.codegen.stages.samples import Adc
from crankwise.codegen.stages.verdict import Choose, ClassFromLimits

GOLDEN = Path(__file__).parent / "golden"
# The other files of the folder are copies of the kernels, or are mostly numbers.
GOLDEN_FILES = (".h", ".c", "_tables.h", "_can.c", "_self_test.c", "_guide.md", ".dbc")
VALVE_AT = 210  # the sample at which the landmark is due
CENTIDEG = {"unit": "deg", "scale": 0.01}


def parameter(name, values, low, high, meaning, **quantity):
    meaning = Quantity(name=meaning, **quantity)
    return Parameter(name=name, values=values, low=low, high=high, meaning=meaning)


PARAMETERS = (
    parameter("limits", (1200,), -18000, 18000, "where late begins", **CENTIDEG),
    parameter("gain", (4096,), -32767, 32767, "the bench's gain over the ECU's", scale=1 / 4096),
    parameter("offset", (0,), -2048, 2047, "the ECU's reading of no signal", unit="counts"),
    parameter(ANGLE, (0,), -1200, 1200, "how much later events come", **CENTIDEG),
    parameter("landmark_enabled", (1,), 0, 1, "1 to watch the landmark"),
    parameter("latest", (350,), -(2**31), 2**31 - 1, "how late the landmark may be", **CENTIDEG),
)


def front_end(start, stop):
    adc_format = {"channel": 0, "channels": 1, "middle": 0, "bits": 12}
    adc = Adc(name="adc", inputs=(SAMPLES, "gain", "offset"), start=start, stop=stop, **adc_format)
    count = 3
    length = (stop - start) // count
    segments = Segments(
        name="segments", inputs=("adc",), start=0, length=length, count=count, envelopes=False
    )
    return adc, segments, Join(name=FEATURES, inputs=("segments",), columns=[0, 1, 2])


def model():
    estimates = [
        Affine(
            name=f"estimate_{cylinder}",
            inputs=(FEATURES,),
            only_for=cylinder,
            note="The burn's angle, in hundredths of a degree.",
            weights=[[-cylinder, 0, cylinder]],
            bias=[1000 << 3],
            shifts=[3],
            low=-9000,
            high=9000,
        )
        for cylinder in (1, 2)
    ]
    names = [estimate.name for estimate in estimates]
    chosen = Choose(name="estimate", inputs=(CYLINDER, *names), cylinders=(1, 2))
    verdict = ClassFromLimits(name="verdict", inputs=("estimate", "limits"), halving=900)
    return *estimates, chosen, verdict


def checks():
    landmark = Landmark(
        name="landmark",
        inputs=(SAMPLES,),
        **{"channel": 0, "channels": 1, "middle": 0, "bits": 12},
        **{"start": VALVE_AT - 15, "points": 28, "stride": 1, "order": 1},
        **{"reach": 5, "floor_points": 10, "due": 13},
        cylinder=1,
    )
    deviations = LandmarkDeviations(
        name="deviations",
        inputs=("landmark", "gain", "landmark_enabled", RPM, CYLINDER),
        expected=[[1400, 1500, 3000, 1200], [1400, 1500, 3200, 1400]],
        lowest_rpm=800,
        rpm_shift=11,
        centideg_a_point=100,
        sample_count=landmark.sample_count,
        channel=0,
        cylinder=1,
    )
    mean = RunningMean(name="mean_angle", inputs=("deviations",), weight_at=Deviation.WEIGHT.value)
    too_late = Rule(
        name="the landmark comes too late",
        source="mean_angle",
        limits="latest",
        upper=True,
        status=Status.LANDMARK_MOVED,
    )
    return landmark, deviations, mean, LimitCheck.of("plausibility", [too_late])


def field(name, index, meaning, stage="verdict", bits=16, **more):
    return Output(field=name, stage=stage, index=index, bits=bits, meaning=meaning, **more)


def handmade(name="toy", span=(348, 420)):
    """Two cylinders, one sample a degree, a landmark and a debounced fault."""
    signal = Signal(
        samples=720,
        channels=("vibration",),
        units=("g",),
        counts_per_unit=(100.0,),
        counts_at_zero=0,
        adc_bits=12,
        firing_deg=(0.0, 360.0),
    )
    burn = {"short_name": "burn", "estimate": "burn", "absent": -(2**15)}
    program = Program(
        name=name,
        classes=("normal", "late"),
        signal=signal,
        features=tuple(Quantity(name=f"mean_{number}") for number in range(3)),
        parameters=PARAMETERS,
        front=front_end(*span),
        model=model(),
        checks=checks(),
        outputs=(
            field("class_index", 0, Quantity(name="the class's number")),
            field("confidence", 1, Quantity(name="from 0 to 10000")),
            field("burn_centideg", 2, Quantity(name="the burn's angle", **CENTIDEG), **burn),
            field("wide", 0, Quantity(name="the same in 32 bits"), stage="estimate", bits=32),
        ),
        readouts=(field("lateness", 0, Quantity(name="of the landmark"), stage="mean_angle"),),
    )
    return with_ecu_settings(program, can_id=0x500, debounce=(2, 3))


def records(count, late_deg=0, seed=0):
    """Noise, a valve that rings from VALVE_AT on, and a slope in the window that varies."""
    rng = np.random.default_rng(seed)
    samples = rng.integers(-6, 7, (count, 720))
    samples[:, VALVE_AT : VALVE_AT + 30] += 200 * (-1) ** np.arange(30)
    samples[:, 396:420] += rng.integers(0, 60, (count, 1))
    return {
        SAMPLES: np.roll(samples, late_deg, axis=1),
        RPM: np.full((count, 1), 1500),
        CYLINDER: 1 + np.arange(count)[:, None] % 2,
    }


def golden_files():
    with TemporaryDirectory() as folder:
        firmware = handmade().save(folder)
        names = [f"toy{ending}" for ending in GOLDEN_FILES]
        return {name: (firmware / name).read_text() for name in names}


if __name__ == "__main__":
    shutil.rmtree(GOLDEN, ignore_errors=True)
    GOLDEN.mkdir()
    for file_name, text in golden_files().items():
        (GOLDEN / file_name).write_text(text)
