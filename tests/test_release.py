"""What users stored with release 0.1.0 still loads, and answers alike by the documented names."""

import numpy as np
import pytest

from crankwise.codegen import Program
from crankwise.sim import verify
from crankwise.trainer.config import load_config
from support import ROOT, run, tool

RELEASE = ROOT / "tests/fixtures/release-0.1.0"
ESTIMATING = ["class_index", "confidence", "ca50_centideg"]

EACH_RECORD = """
static hcci_state state;
int main(void) {
    hcci_result result;
    if (hcci_init(&state, &hcci_calibration) != HCCI_OK) { return 1; }
    for (unsigned n = 0; n < COUNT(rpm); n++) {
        printf("%d", (int)hcci_run(&state, &samples[n * HCCI_SAMPLES], (uint16_t)rpm[n], &result));
        PRINT(result);
    }
    return hcci_self_test(&state) != HCCI_OK;
}
"""

IN_TIME = """
static hcci_engine engine;
int main(void) {
    hcci_verdict verdict;
    unsigned tooth = 0;
    if (hcci_engine_init(&engine, &hcci_calibration) != HCCI_OK) { return 1; }
    for (unsigned first = 0; first + 50 <= COUNT(counts); first += 50) {
        const long long now = (long long)(first + 50) * HCCI_TICKS_PER_SAMPLE;
        for (; tooth < COUNT(teeth) && teeth[tooth] < now; tooth++) {
            hcci_engine_tooth(&engine, (uint32_t)teeth[tooth], marks[tooth] != 0);
            while (hcci_engine_poll(&engine, &verdict)) { REPORT }
        }
        hcci_engine_samples(&engine, &counts[first], 50, first * HCCI_TICKS_PER_SAMPLE);
        while (hcci_engine_poll(&engine, &verdict)) { REPORT }
    }
    return 0;
}
""".replace(
    "REPORT",
    'printf("%d %d %d", verdict.cylinder, verdict.rpm, (int)verdict.status);PRINT(verdict.result);',
)


def c_array(name, values):
    c_type = "int16_t" if values.dtype == np.int16 else "long long"
    numbers = ",".join(map(str, values.astype(np.int64).ravel()))
    return f"static const {c_type} {name}[] = {{{numbers}}};"


def answers_of_the_c(name, folder, inputs, fields, main):
    """Build a user's program against the firmware, and give the numbers that it prints."""
    Program.load(RELEASE / name / "model.json").save(folder)
    stored = np.load(RELEASE / name / "answers.npz")
    prints = " ".join(f'printf(" %d", (int)(r).{field});' for field in fields)
    lines = [
        "#include <stdio.h>",
        '#include "hcci.h"',
        "#define COUNT(array) (sizeof array / sizeof *array)",
        f'#define PRINT(r) {prints} puts("")',
        *(c_array(key, stored[key]) for key in inputs),
        main,
    ]
    (folder / "main.c").write_text("\n".join(lines))
    run(tool("gcc"), "-std=c99", *folder.glob("*.c"), "-o", folder / "main")
    return np.loadtxt(run(folder / "main").splitlines(), dtype=np.int64), stored


@pytest.mark.parametrize(
    ("name", "fields"), [("phasing", ESTIMATING), ("spectral", ESTIMATING[:2])]
)
def test_angle_clocked_firmware_answers_alike(name, fields, tmp_path):
    printed = [*fields, "features[0]"]
    answers, stored = answers_of_the_c(name, tmp_path, ["samples", "rpm"], printed, EACH_RECORD)
    expected = np.column_stack(
        [*(stored[key] for key in ["status", *fields]), stored["features"][:, 0]]
    )
    assert answers.tolist() == expected.tolist()


def test_timed_firmware_answers_alike(tmp_path):
    inputs = ["counts", "teeth", "marks"]
    answers, stored = answers_of_the_c("timed", tmp_path, inputs, ESTIMATING, IN_TIME)
    expected = np.column_stack([stored[key] for key in ["cylinder", "rpm", "status", *ESTIMATING]])
    # The first teeth came before any sample, so their verdicts depend on the order of the calls.
    decided = expected[stored["status"] == 0]
    assert answers[answers[:, 2] == 0].tolist() == decided.tolist()


def test_a_converted_program_answers_alike():
    program = Program.load(RELEASE / "converted/model.json")
    stored = np.load(RELEASE / "converted/answers.npz")
    assert program.quantize(stored["X"]).tolist() == stored["features"].tolist()
    assert program.predict(stored["X"]).tolist() == stored["labels"].tolist()
    assert program.origin["agreement"] == 1
    assert verify(program, stored["X"]).mismatches == 0


@pytest.mark.parametrize("name", ["phasing", "spectral", "timed"])
def test_the_configs_open(name):
    assert load_config(RELEASE / name).engine.bore_mm == 84
