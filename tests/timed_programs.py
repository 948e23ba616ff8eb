"""Programs with a timed front end that need no training, and a user's C that drives them."""

import subprocess

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from crankwise.codegen import Program
from crankwise.codegen.acquisition.timed import FuelCutProfile, Timed, teeth_beside_gaps
from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.codegen.lowering.model import input_tensor, lower_model
from crankwise.codegen.lowering.options import Options
from crankwise.codegen.program import Signal
from crankwise.trainer.config import Config
from crankwise.trainer.features import build_front_end, feature_plan
from crankwise.trainer.features.crank import Crank
from crankwise.trainer.misfire_monitor import with_misfire_monitor
from support import ROOT, STRICT, run, tool

THREE_GAPS = {"positions": 36, "missing": [13, 14, 16, 17, 34, 35]}
MISFIRE_BELOW_RPM = 1800  # for `crank_program`, whose verdict goes by the speed alone
POWER_CYCLE = 3  # a kind of call: store the wheel, init, and restore it

DRIVER = r"""
#include <stdio.h>
#include "NAME.h"

static NAME_engine engine;

int main(void)
{
    uint32_t call[3];
    NAME_verdict verdict;

    if (NAME_engine_init(&engine, &NAME_calibration) != UPPER_OK) { return 1; }
    while (fread(call, sizeof call, 1, stdin) == 1) {
        if (call[0] == 1u) {
#if UPPER_HAS_CRANK
            NAME_engine_fuel_cut(&engine, (call[2] & 2u) != 0u);
#endif
            NAME_engine_tooth(&engine, call[1], (call[2] & 1u) != 0u);
        }
        while ((call[0] == 2u) && NAME_engine_poll(&engine, &verdict)) {
            printf("%d %d %d %d", verdict.cylinder, verdict.rpm, (int)verdict.status,
                   verdict.result.class_index);
#if UPPER_HAS_CRANK
            printf(" %d %d %d %d %d %d", (int)verdict.result.features[3],
                   NAME_engine_wheel_learnt(&engine),
                   NAME_read_misfires_200(&engine.state, verdict.cylinder),
                   NAME_read_misfire_fault_200(&engine.state, verdict.cylinder),
                   NAME_read_misfires_1000(&engine.state, verdict.cylinder),
                   NAME_read_misfire_fault_1000(&engine.state, verdict.cylinder));
#endif
            puts("");
        }
#if UPPER_HAS_ADC
        if (call[0] == 0u) {
            static int16_t block[UPPER_BLOCK_SAMPLES * UPPER_CHANNELS];
            if (fread(block, 2u * UPPER_CHANNELS, call[2], stdin) != call[2]) { return 2; }
            NAME_engine_samples(&engine, block, call[2], call[1]);
        }
#endif
#if UPPER_HAS_CRANK
        if (call[0] == 3u) {
            NAME_wheel stored;
            NAME_engine_store_wheel(&engine, &stored);
            (void)NAME_engine_init(&engine, &NAME_calibration);
            stored.model_id++;
            if (NAME_engine_restore_wheel(&engine, &stored) != UPPER_BAD_CALIBRATION) { return 3; }
            if (NAME_engine_wheel_learnt(&engine)) { return 4; }
            stored.model_id--;
            if (call[2] != 0u) { stored = NAME_bench_wheel; }
            if (NAME_engine_restore_wheel(&engine, &stored) != UPPER_OK) { return 5; }
        }
#endif
    }
    return 0;
}
"""


class Driven:
    """The firmware in a user's program, built with the sanitizers."""

    def __init__(self, program, folder):
        program.save(folder)
        source = DRIVER.replace("UPPER", program.name.upper()).replace("NAME", program.name)
        (folder / "main.c").write_text(source)
        self.executable = folder / "main"
        sanitized = "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
        sources = folder / "main.c", folder / f"{program.name}.c"
        run(tool("gcc"), *STRICT, "-O0", *sanitized, *sources, "-o", self.executable)

    def verdicts(self, calls, counts=None):
        """A row for each verdict, as DRIVER prints it."""
        parts = []
        fed = 0
        for call in np.asarray(calls, dtype=np.uint32):
            parts.append(call.tobytes())
            if call[0] == 0:
                parts.append(counts[fed : fed + call[2]].tobytes())
                fed += int(call[2])
        done = subprocess.run([self.executable], input=b"".join(parts), capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return np.array([line.split() for line in done.stdout.splitlines()], dtype=np.int64)


def vibration_program(wheel=None):
    """The first release's four cylinders, or the same model as it would be built for a wheel."""
    program = Program.load(ROOT / "tests/fixtures/release-0.1.0/timed/model.json")
    if wheel is None:
        return program
    wheel = Wheel.parse(wheel)
    timed = program.signal.acquisition.changed(wheel=wheel, skipped_teeth=teeth_beside_gaps(wheel))
    return program.changed(signal=program.signal.model_copy(update={"acquisition": timed}))


def crank_program(wheel="60-2", cylinders=1):
    """Teeth alone, from a bench whose wheel is perfect and whose crank turns evenly in fuel cut."""
    wheel = Wheel.parse(wheel)
    skipped = teeth_beside_gaps(wheel)
    first_used = min(set(range(wheel.teeth)) - set(skipped))
    angles = wheel.angle_of(first_used + np.arange(wheel.teeth)) - wheel.angle_of(first_used)
    shares = np.tile(np.round(angles / 360 * 2**22).astype(np.int64), (2, 1))
    profile = FuelCutProfile(
        shares=shares, shares_per_slowness=0 * shares, lowest_rpm=1200, highest_rpm=3000
    )
    firing_deg = tuple(720 / cylinders * number for number in range(cylinders))
    timed = Timed(
        timer_hz=1e7,
        wheel=wheel,
        skipped_teeth=skipped,
        revolutions=2,
        tdc_deg=tuple((114 + delay) % 720 for delay in firing_deg),
        lowest_rpm=800,
        highest_rpm=4000,
        crank=Crank().crank_window(wheel, 720, cylinders).model_copy(update={"fuel_cut": profile}),
    )
    signal = Signal(
        samples=720,
        channels=(),
        units=(),
        counts_per_unit=(),
        counts_at_zero=0,
        adc_bits=12,
        firing_deg=firing_deg,
        acquisition=timed,
    )
    data = {"files": ["none"], "crank": 1, "wheel": "60-2"}
    plan = feature_plan(Config.model_validate({"data": data, "features": {"set": "crank"}}))
    front = build_front_end(plan, signal)

    rpm = np.linspace(800, 4000, 200).astype(np.int64)[:, None]
    speeds = 16 * rpm + np.random.default_rng(0).integers(-999, 999, (200, timed.crank.segments))
    features = front.compute({"crank_speed": speeds, "rpm": rpm})
    model = make_pipeline(StandardScaler(), LogisticRegression())
    model.fit(features, (rpm[:, 0] < MISFIRE_BELOW_RPM).astype(int))
    lowered = lower_model(model, input_tensor(features), Options())
    program = Program(
        name="teeth",
        classes=("fired", "misfire"),
        signal=front.signal,
        features=front.features,
        front=front.stages,
        model=lowered.stages,
        outputs=lowered.outputs,
    )
    return with_misfire_monitor(program)
