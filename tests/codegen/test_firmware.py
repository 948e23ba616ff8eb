"""The firmware folder as an ECU team meets it."""

import sys

import pytest

from crankwise.codegen import Program
from support import STRICT, front_program, make_front, make_signal, run, tool

ZIG = [sys.executable, "-m", "ziglang"]

PROTOCOL = """
#include "front.h"
#include "front.h"
#define CHECK(condition) if (!(condition)) return __LINE__
static front_state state;
static const int16_t samples[FRONT_SAMPLES + 1] = {5, -9, 200};
int main(void) {
    front_result whole, parts;
    front_settings other = front_calibration;
    CHECK(front_run(&state, samples, 0, &whole) == FRONT_NOT_INITIALISED);
    other.model_id++;
    CHECK(front_init(&state, &other) == FRONT_BAD_CALIBRATION);
    CHECK(front_begin(&state, 0) == FRONT_NOT_INITIALISED);
    CHECK(front_init(&state, &front_calibration) == FRONT_OK);
    CHECK(front_feed(&state, samples, 1) == FRONT_NOT_BEGUN);
    CHECK(front_run(&state, samples, 0, &whole) == FRONT_OK);
    CHECK(front_finish(&state, &parts) == FRONT_NOT_BEGUN);
    front_begin(&state, 0);
    CHECK(front_feed(&state, samples, FRONT_SAMPLES - 1) == FRONT_OK && !front_ready(&state));
    CHECK(front_finish(&state, &parts) == FRONT_MISSING_SAMPLES);
    front_begin(&state, 0);
    CHECK(front_feed(&state, samples, FRONT_SAMPLES + 1) == FRONT_EXTRA_SAMPLES);
    CHECK(front_finish(&state, &parts) == FRONT_EXTRA_SAMPLES);
    front_begin(&state, 0);
    CHECK(front_feed(&state, samples, 0) == FRONT_OK && front_feed(&state, samples, 1) == FRONT_OK);
    CHECK(front_feed(&state, samples + 1, FRONT_SAMPLES - 1) == FRONT_OK && front_ready(&state));
    CHECK(front_finish(&state, &parts) == FRONT_OK);
    for (unsigned i = 0; i < FRONT_FEATURES; i++) CHECK(parts.features[i] == whole.features[i]);
    CHECK(whole.features[0] > 0);
    return 0;
}
"""


@pytest.fixture
def firmware(built_study, tmp_path):
    return Program.load(built_study / "build/model.json").save(tmp_path)


@pytest.mark.parametrize("optimisation", ["-O0", "-O2", "-Os"])
def test_it_compiles_cleanly_and_needs_no_library(firmware, optimisation):
    run(tool("gcc"), *STRICT, optimisation, "-fno-stack-protector", "-c", "hcci.c", cwd=firmware)
    symbols = run(tool("nm"), "hcci.o", cwd=firmware).splitlines()
    assert not [line for line in symbols if line.split()[-2] in "UBbC"], (
        "an import or a mutable global"
    )
    assert all(
        line.split()[-1].startswith("hcci_") for line in symbols if line.split()[-2].isupper()
    )


def test_the_tuned_kernels_compile_cleanly_with_clang(firmware):
    target = ["-target", "thumb-freestanding-eabi", "-mcpu=cortex_m4"]
    run(*ZIG, "cc", *target, *STRICT, "-O2", "-c", "hcci.c", cwd=firmware)


@pytest.mark.parametrize("optimisation", ["-O0", "-O2"])
def test_the_tuned_kernels_compile_cleanly_with_gcc(firmware, optimisation):
    run(
        tool("arm-none-eabi-gcc"),
        "-mcpu=cortex-m4",
        *STRICT,
        optimisation,
        "-c",
        "hcci.c",
        cwd=firmware,
    )
    assert run("arm-none-eabi-nm", "-u", "hcci.o", cwd=firmware) == ""


def test_calls_out_of_order_give_no_decision(tmp_path):
    front_program(make_front(make_signal(360))).save(tmp_path)
    (tmp_path / "main.c").write_text(PROTOCOL)
    run(
        tool("gcc"),
        *STRICT,
        "-fsanitize=address,undefined",
        "main.c",
        "front.c",
        "-o",
        "main",
        cwd=tmp_path,
    )
    assert run(tmp_path / "main") == ""


def test_two_models_link_into_one_cpp_image(firmware):
    front_program(make_front(make_signal(360))).save(firmware)
    (firmware / "main.cpp").write_text(
        """
        #include "front.h"
        #include "hcci.h"
        #include "hcci.h"
        static front_state a;
        static hcci_state b;
        int main() {
            return int(front_init(&a, &front_calibration)) + int(hcci_init(&b, &hcci_calibration));
        }
        """
    )
    run(tool("gcc"), *STRICT, "-c", "front.c", "hcci.c", cwd=firmware)
    run(tool("g++"), *STRICT[1:], "main.cpp", "front.o", "hcci.o", "-o", "main", cwd=firmware)
    assert run(firmware / "main") == ""


def test_users_text_stays_text(built_study, tmp_path):
    program = Program.load(built_study / "build/model.json")
    classes = ("*/ int x; /*", "spät??/\n#error", "SPAT \\", "cw_spät")
    signal = program.signal.model_copy(update={"channels": ("a*/b",), "units": ("m/s²\\",)})
    program.model_copy(update={"classes": classes, "signal": signal}).save(tmp_path)
    run(tool("gcc"), *STRICT, "-c", "hcci.c", cwd=tmp_path)
    header = (tmp_path / "hcci.h").read_text(encoding="ascii")
    assert "#define HCCI_CLASS_INT_X 0" in header
    assert "#define HCCI_CLASS_CW_SPAT 3 /* cw_sp\\xe4t */" in header
