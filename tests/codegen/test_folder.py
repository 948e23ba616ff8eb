"""The firmware folder in a user's own build, and under review."""

import json
import re

import cantools
import numpy as np
import pandas as pd
import pytest
from elftools.elf.elffile import ELFFile
from sklearn.linear_model import LogisticRegression

from crankwise.codegen import Program, convert
from crankwise.codegen.emit.descriptions import Linked, a2l
from crankwise.codegen.emit.firmware import firmware_files
from crankwise.codegen.errors import InputError
from crankwise.codegen.ir.storage import text_of
from handmade import GOLDEN, golden_files, handmade
from support import ROOT, STRICT, run, tool

PRINT_THE_CLASS = """
#include <stdio.h>
#include "toy.h"
static toy_state state;
int main(void) {
    static const int32_t features[TOY_FEATURES] = {0, 0, 0};
    toy_result result;
    toy_init(&state, &toy_calibration);
    toy_predict(&state, features, &result);
    printf("%d", result.class_index);
    return 0;
}
"""

PRINT_THE_FRAMES = """
#include <stdio.h>
#include "toy.h"
int main(void) {
    const toy_result result = {.class_index = 1, .burn_centideg = TOY_NO_BURN, .wide = -70000};
    uint8_t frame[8];
    for (uint8_t number = 0; number < TOY_CAN_FRAMES; number++) {
        toy_pack_frame(frame, number, TOY_OK, &result, 2, true);
        for (unsigned byte = 0; byte < 8; byte++) { printf("%02x", frame[byte]); }
        puts("");
    }
    return 0;
}
"""


@pytest.fixture
def firmware(tmp_path):
    return handmade().save(tmp_path)


def test_the_c_is_as_last_reviewed():
    on_disk = {path.name: path.read_text() for path in GOLDEN.iterdir()}
    assert golden_files() == on_disk, "run `make golden`, and review the difference"


def test_lines_are_short_even_with_the_longest_name(tmp_path):
    name = "a_name_that_is_as_long_as_a_name_may_be_"
    released = Program.load(ROOT / "tests/fixtures/release-0.1.0/timed/model.json")
    for program in (handmade(name), released.changed(name=name)):
        folder = program.save(tmp_path / str(program.cylinders))
        for file, text in firmware_files(program).items():
            assert max(map(len, text.splitlines())) <= 120, file
        run(tool("gcc"), *STRICT, "-fsyntax-only", *folder.glob("*.c"))


def test_cmake_optimises_and_has_a_test_from_the_model_alone(firmware):
    build = firmware / "cmake"
    run(tool("cmake"), "-S", firmware, "-B", build, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")
    commands = json.loads((build / "compile_commands.json").read_text())
    assert "-O2" in next(each["command"] for each in commands if each["file"].endswith("toy.c"))
    run("cmake", "--build", build)
    assert "0 tests failed out of 1" in run("ctest", cwd=build)


def test_another_cmake_project_runs_the_vectors_only_if_it_asks(firmware, tmp_path_factory):
    project = tmp_path_factory.mktemp("ecu")
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(ecu C)\nenable_testing()\n"
        f'add_subdirectory("{firmware.as_posix()}" toy)\n'
    )
    build = project / "out"
    run(tool("cmake"), "-S", project, "-B", build)
    assert "Total Tests: 0" in run("ctest", "-N", cwd=build)
    run("cmake", "-S", project, "-B", build, "-DTOY_VECTORS=ON")
    run("cmake", "--build", build)
    assert "0 tests failed out of 1" in run("ctest", cwd=build)


def test_a_calibration_patched_in_a_linked_image_takes_effect(firmware):
    image = firmware / "image"
    (firmware / "main.c").write_text(PRINT_THE_CLASS)
    run(tool("gcc"), "-O3", "-flto", "-no-pie", "main.c", "toy.c", "-o", image, cwd=firmware)
    assert run(image) == "0"

    with image.open("r+b") as file:
        elf = ELFFile(file)
        (symbol,) = elf.get_section_by_name(".symtab").get_symbol_by_name("toy_calibration")
        text = a2l(handmade(), Linked("result", {"toy_calibration": symbol["st_value"]}))
        address = re.search(r"CHARACTERISTIC toy_calibration\.limits\[0\] .* VALUE (\w+)", text)[1]
        file.seek(next(elf.address_offsets(int(address, 16))))
        file.write((900).to_bytes(4, "little"))
    assert run(image) == "1"


def test_a_result_fills_several_frames_and_no_value_is_not_a_number(firmware):
    (firmware / "main.c").write_text(PRINT_THE_FRAMES)
    run(tool("gcc"), *STRICT, "main.c", "toy_can.c", "-o", "main", cwd=firmware)
    database = cantools.database.load_file(firmware / "toy.dbc")
    first, second = (
        database.decode_message(0x500 + number, bytes.fromhex(frame))
        for number, frame in enumerate(run(firmware / "main").split())
    )
    assert (str(first["class_index"]), str(first["burn"])) == ("late", "none")
    assert (second["wide"], second["cylinder"], second["fault"]) == (-70000, 2, 1)


def test_frames_must_not_run_past_the_standard_identifiers(tmp_path):
    with pytest.raises(InputError, match="no room for the result's 2 frames"):
        handmade().changed(can_id=0x7FF).save(tmp_path)


def test_format_1_becomes_format_2_and_keeps_its_origin(tmp_path):
    path = ROOT / "tests/fixtures/release-0.1.0/phasing/model.json"
    program = Program.load(path)
    assert program.origin == json.loads(path.read_text())["origin"]
    assert [estimate.name for estimate in program.estimates] == ["ca50"]
    assert "#define HCCI_NO_CA50 (-32768)" in firmware_files(program)["hcci.h"]
    (tmp_path / "model.json").write_text(program.to_json())
    assert json.loads(program.to_json())["format_version"] == 2
    assert Program.load(tmp_path / "model.json").to_json() == program.to_json()


def test_a_stage_of_an_unknown_kind_is_named(tmp_path):
    stored = handmade().model_dump(mode="json")
    stored["model"][0]["kind"] = "mine"
    (tmp_path / "model.json").write_text(text_of(stored))
    with pytest.raises(InputError, match="the kind 'mine' is unknown: import the module"):
        Program.load(tmp_path / "model.json")


@pytest.mark.parametrize("name", ["model", "status", "class"])
def test_a_result_cannot_take_a_name_that_the_interface_uses(name):
    program = handmade()
    renamed = program.outputs[2].model_copy(update={"short_name": name})
    with pytest.raises(InputError, match=f"cannot call a result '{name}'"):
        program.changed(outputs=(*program.outputs[:2], renamed))


def test_a_waveforms_inputs_get_one_scale_and_named_ones_a_row_each():
    X = np.array([[-1.0] * 3, [1.0] * 3] * 5)
    labels = [0, 1] * 5
    numbered = convert(LogisticRegression().fit(X, labels), X, name="wave")
    scale = numbered.features[0].scale
    assert f"#define WAVE_INPUT_SCALE ({scale!r})" in firmware_files(numbered)["wave.h"]

    table = pd.DataFrame(X, columns=["load", "speed", "heat"])
    named = convert(LogisticRegression().fit(table, labels), table, name="wave")
    header = firmware_files(named)["wave.h"]
    assert "INPUT_SCALE" not in header and " speed\n" in header


def test_a_changed_copy_has_its_own_identifier():
    program = handmade()
    assert program.identifier != program.model_copy(update={"can_id": 1}).identifier


def test_no_two_kernels_define_the_same_name():
    """Any of them may meet in one program."""
    a_type = r"^\} (cw_\w+);"
    a_function = r"^CW_(?:INLINE|SHARED|STAGE) .*?(cw_\w+)\("
    a_macro = r"^#define (CW_\w+)"
    kernel_of = {}
    for kernel in (ROOT / "firmware_c").glob("*.h"):
        for pattern in (a_type, a_function, a_macro):
            for name in re.findall(pattern, kernel.read_text(), re.MULTILINE):
                assert kernel_of.setdefault(name, kernel.name) == kernel.name, name
    assert len(kernel_of) > 300
