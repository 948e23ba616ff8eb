"""What an ECU team needs to integrate and sign off the firmware."""

import re
import shutil
import subprocess
import sys

import cantools
import numpy as np
import polars as pl
import pytest
from elftools.elf.elffile import ELFFile
from pya2l.parser import A2lParser

from crankwise.codegen import Program
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.status import Status
from crankwise.sim.targets.host import Host
from faults import FAULTS, broken
from support import STRICT, crankwise, document, edit, recorded, run, tool

ODD = 'spät "x"; */ /end \\'


def opened(folder):
    program = Program.load(folder / "build/model.json")
    parts = [records.inputs for _, records in recorded(folder, program)]
    return program, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@pytest.fixture(params=["phasing", "spectral"])
def either(request, demo, built_study):
    return demo[0] if request.param == "phasing" else built_study


def test_a_broken_sensor_gets_no_verdict_and_a_sound_one_does(either):
    program, inputs = opened(either)
    with Host(program, either / "build/firmware") as host:
        assert (host.run(inputs)["status"] > 0).mean() < 0.005
        for fault in FAULTS:
            found = host.run(inputs | {"samples": broken(fault, inputs["samples"], program)})
            assert (found["status"] > 0).mean() >= 0.99, fault
            assert ((found["result.class_index"] == -1) == (found["status"] > 0)).all()
            host.start(None)  # or the checks would remember this fault
        fast = set(host.run(inputs | {"rpm": 0 * inputs["rpm"] + 4000})["status"][:, 0])
    assert fast == {Status.SPEED_OUT_OF_RANGE if "rpm_limits" in program.calibration else Status.OK}


def test_calibration_undoes_another_front_end_and_init_guards_the_proof(either):
    program, inputs = opened(either)
    other = inputs | {"samples": (inputs["samples"] * -0.7 + 90).round().astype(np.int16)}
    with Host(program, either / "build/firmware", traced=True) as host:
        before = host.run(inputs)["result.class_index"]
        assert host.calibrate({"gain": [round(4096 / -0.7)], "offset": [90]}) == Status.OK
        assert (host.run(other)["result.class_index"] == before).mean() > 0.97
        assert host.self_test() == Status.OK
        assert (host.run(other)["result.class_index"] == before).mean() > 0.97
        for own in (own for own in program.parameters if own.high < 2**31 - 1):
            for value in (own.low - 1, own.high + 1):
                assert (
                    host.calibrate({own.name: [*own.values[:-1], value]}) == Status.BAD_CALIBRATION
                )


def test_the_self_test_and_the_vectors_catch_a_wrong_table(demo, tmp_path):
    firmware = shutil.copytree(demo[0] / "build/firmware", tmp_path / "c")
    run(
        tool("cmake"),
        "-S",
        firmware,
        "-B",
        tmp_path / "b",
        "-DCMAKE_C_FLAGS=-fsanitize=address,undefined -fno-sanitize-recover=all",
    )
    run("cmake", "--build", tmp_path / "b")
    assert run(tmp_path / "b/hcci_runner") == "0 mismatches\n"
    tables = firmware / "hcci_tables.h"
    first_bias = r"(estimate_bias\[.*\n\s*-?)(\d)"
    tables.write_text(re.sub(first_bias, r"\g<1>7\2", tables.read_text()))
    run("cmake", "--build", tmp_path / "b")
    assert subprocess.run([tmp_path / "b/hcci_runner"], capture_output=True).returncode == 1
    with Host(Program.load(demo[0] / "build/model.json"), firmware, traced=True) as host:
        assert host.self_test() == Status.SELF_TEST_FAILED


@pytest.mark.parametrize("compiler", ["gcc -O3", "arm-none-eabi-gcc -Os"])
def test_verify_uses_the_users_compiler(study, compiler):
    tool(compiler.split()[0])
    assert document("verify", study, "--cc", compiler)["verify"]["mismatches"] == 0
    assert document("verify", study, "--cc", f"{compiler} -Dint32_t=float", status=1)["verify"][
        "fault"
    ]
    assert (
        "no program 'nosuchcc'" in crankwise("verify", study, "--cc", "nosuchcc", status=2).stderr
    )


def test_debouncing_and_the_can_frame(study):
    edit(
        study / "crankwise.toml",
        "[target]",
        "[firmware]\ndebounce = [3, 2]\ncan_id = 0x18FF0010\n[target]",
    )
    edit(study / "crankwise.toml", '"very_late"', f"'{ODD}'")
    (
        crankwise("train", study),
        crankwise("generate", study),
        crankwise("predict", study, study / "runs/run_001.npz"),
    )
    firmware, verdicts = study / "build/firmware", [1, 1, 0, 2, -1, 1, 2, 0, 1, 0, -1, 0, 1]
    (study / "main.c").write_text(f"""
        #include <stdio.h>
        #include "hcci.h"
        int main(void) {{
            static const int16_t verdicts[] = {{{str(verdicts)[1:-1]}}};
            static hcci_fault fault; static hcci_result result; uint8_t frame[8];
            for (unsigned i = 0; i < {len(verdicts)}; i++) {{
                result.class_index = verdicts[i]; result.confidence = 9001;
                hcci_pack(frame, verdicts[i] < 0 ? HCCI_FLAT_SIGNAL : HCCI_OK, &result, 3,
                          hcci_debounce(&fault, &hcci_calibration, &result));
                for (unsigned b = 0; b < 8; b++) printf(b < 7 ? "%02x" : "%02x\\n", frame[b]);
            }}
            return 0;
        }}""")
    run(
        tool("gcc"),
        *STRICT,
        "-I",
        firmware,
        study / "main.c",
        *firmware.glob("*.c"),
        "-o",
        study / "main",
    )
    message = cantools.database.load_file(firmware / "hcci.dbc").messages[0]
    frames = [message.decode(bytes.fromhex(line)) for line in run(study / "main").split()]
    program = Program.load(study / "build/model.json")
    classes = np.array(verdicts)[:, None]
    inputs = {"status": (classes < 0) * Status.FLAT_SIGNAL, "verdict": classes}
    states = graph.trace(program.monitors, inputs, program.calibration)["debounce"][:, 0].tolist()
    assert [frame["fault"] for frame in frames] == states == [0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0, 0]
    assert message.frame_id == 0x18FF0010 and message.is_extended_frame
    assert [str(frames[4][key]) for key in ("status", "cylinder", "class_index")] == [
        "FLAT_SIGNAL",
        "3",
        "no decision",
    ]
    assert (str(frames[0]["class_index"]), frames[0]["confidence"]) == (
        "late",
        9001,
    ) and "/end" in str(frames[3]["class_index"])
    assert "fault" in pl.read_csv(study / "build/predictions.csv").columns


def test_the_a2l_points_at_each_value_in_the_users_image(demo, tmp_path):
    folder = shutil.copytree(demo[0], tmp_path / "demo")
    program, firmware = Program.load(folder / "build/model.json"), folder / "build/firmware"
    program = program.model_copy(update={"classes": ("normal", "late", ODD)})
    (folder / "build/model.json").write_text(program.to_json())
    program.save(firmware)
    (tmp_path / "main.c").write_text('#include "hcci.h"\nhcci_result mine = {{7}, 2, 33, -450};')
    target = (
        "-target",
        "armeb-freestanding-eabi",
        "-mcpu=cortex_r5",
        "-Wl,--no-gc-sections",
        "-Wl,-e,hcci_init",
        "-g",
    )
    run(
        sys.executable,
        "-m",
        "ziglang",
        "cc",
        *target,
        "-O1",
        "-I",
        firmware,
        tmp_path / "main.c",
        firmware / "hcci.c",
        "-o",
        tmp_path / "a.elf",
    )
    assert "--result" in crankwise("a2l", folder, "--elf", tmp_path / "a.elf", status=2).stderr
    crankwise("a2l", folder, "--elf", tmp_path / "a.elf", "--result", "mine")
    with A2lParser() as parser, (tmp_path / "a.elf").open("rb") as file:
        module, elf = (
            parser.tree_from_a2l((folder / "build/hcci.a2l").read_bytes()).PROJECT.MODULE[0],
            ELFFile(file),
        )

        def word(address, size):
            file.seek(next(elf.address_offsets(address)))
            return int.from_bytes(file.read(size), "big", signed=True)

        stored = {c.Name.Value: word(c.Address.Value, 4) for c in module.CHARACTERISTIC}
        seen = {m.Name.Value: word(m.ECU_ADDRESS.Address.Value, 2) for m in module.MEASUREMENT}
    assert stored == {
        f"hcci_calibration.{k}[{n}]": v
        for k, own in program.calibration.items()
        for n, v in enumerate(own)
    }
    assert [seen[f"mine.{field}"] for field in ("class_index", "confidence", "ca50_centideg")] == [
        2,
        33,
        -450,
    ]
    angle = next(
        method for method in module.COMPU_METHOD if method.Name.Value == "mine.ca50_centideg"
    )
    assert (angle.Unit.Value, angle.COEFFS_LINEAR.A.Value) == ("deg", 0.01)
    assert (
        "cannot be read as ELF"
        in crankwise("a2l", folder, "--elf", tmp_path / "main.c", status=2).stderr
    )


EVA_DRIVER = """
#include "hcci.h"
#include "__fc_builtin.h"
static hcci_state state;
static int16_t samples[HCCI_SAMPLES];
int main(void) {
    hcci_settings settings = hcci_calibration;
    hcci_result result;
    Frama_C_make_unknown((char *)samples, sizeof samples);
    settings.gain[0] = Frama_C_interval(-32767, 32767);
    settings.offset[0] = Frama_C_interval(HCCI_ADC_MIN, HCCI_ADC_MAX);
    hcci_init(&state, &settings);
    return (int)hcci_run(&state, samples, (uint16_t)Frama_C_interval(0, 65535), &result);
}
"""


def eva(firmware):
    (firmware / "driver.c").write_text(EVA_DRIVER)
    options = (
        "-eva -machdep gcc_x86_32 -eva-auto-loop-unroll 1100 -eva-min-loop-unroll 100 "
        "-eva-no-show-progress"
    )
    # The firmware has no volatile object. Its volatile pointers only keep compilers from calling
    # memcpy.
    command = [
        tool("frama-c"),
        *options.split(),
        "-cpp-extra-args=-DHCCI_PLAIN -Dvolatile=",
        firmware / "driver.c",
        firmware / "hcci.c",
    ]
    report = subprocess.run(
        command, capture_output=True, text=True, cwd=firmware, timeout=600
    ).stdout
    assert (
        "alarm" in report.partition("ANALYSIS SUMMARY")[2] and "hcci_stage_verdict_finish" in report
    ), report[-3000:]
    return re.findall(r"\[eva:alarm\] (.*\n.*)", report)


def test_frama_c_finds_no_overflow_or_stray_access(demo, tmp_path):
    firmware = shutil.copytree(demo[0] / "build/firmware", tmp_path / "c")
    assert eva(firmware) == []
    edit(firmware / "hcci_gain.h", "values[i] * 16", "values[i] * 16384")
    assert "signed overflow" in eva(firmware)[0]


LOSES_A_BLOCK = """
#include <stdio.h>
#include "hcci.h"
static const int16_t samples[] = {%s};
static hcci_state state;
int main(void) {
    hcci_result whole, found;
    hcci_init(&state, &hcci_calibration);
    if (hcci_run(&state, samples, %d, &whole) != HCCI_OK) return 1;
    for (uint32_t lost = 0; lost < HCCI_SAMPLES; lost += 200) {
        hcci_begin(&state, %d);
        for (uint32_t first = 0; first < HCCI_SAMPLES; first += 200) {
            if (first != lost) {
                hcci_seek(&state, first);
                hcci_feed(&state, &samples[first], 200);
            }
        }
        if (hcci_finish(&state, &found) == HCCI_MISSING_SAMPLES) printf("%%u ", (unsigned)lost);
        else if (found.class_index != whole.class_index) return 2;
        else if (found.confidence != whole.confidence) return 2;
    }
    hcci_begin(&state, 0);
    hcci_feed(&state, samples, 200);
    return hcci_seek(&state, 0) != HCCI_EXTRA_SAMPLES;
}"""


def test_a_lost_block_gives_no_decision_if_the_model_needs_it_and_else_changes_nothing(
    either, tmp_path
):
    (program, inputs), firmware = opened(either), either / "build/firmware"
    rpm = inputs["rpm"][0, 0]
    (tmp_path / "main.c").write_text(
        LOSES_A_BLOCK % (str(inputs["samples"][0].tolist())[1:-1], rpm, rpm)
    )
    sources = "main.c", firmware / "hcci.c"
    run(
        tool("gcc"),
        *STRICT,
        "-fsanitize=address,undefined",
        "-I",
        firmware,
        *sources,
        "-o",
        "main",
        cwd=tmp_path,
    )
    needed = range(program.front[0].start // 200 * 200, program.front[0].stop, 200)
    assert run(tmp_path / "main").split() == list(map(str, needed))
