import json
import re
import shutil
import sys

import pytest

from support import crankwise, document, edit, run


def summary(folder):
    return json.loads((folder / "build/summary.json").read_text())


def test_the_demo_ends_with_one_screen(demo):
    result = demo[1]
    assert len(result.stdout.splitlines()) <= 24
    for expected in (
        "simulated data",
        "very_late",
        "0 mismatches",
        "% of the cycle at 2300 rpm",
        "firmware",
    ):
        assert expected in result.stdout
    assert "Verifying" in result.stderr


def test_the_summary(built_study):
    found = summary(built_study)
    assert found["classes"] == list(found["test"]["f1"]) == ["normal", "late", "very_late"]
    assert (found["verify"]["cycles"], found["verify"]["mismatches"]) == (24 * 12, 0)
    assert found["model"]["agreement_with_float"] >= 0.995
    timing, memory = found["timing"], found["memory"]
    assert timing["instructions_max"] == sum(timing["instructions_by_stage"].values())
    assert timing["share_of_cycle"] == pytest.approx(timing["time_us"] / (120e6 / 2300))
    assert (
        memory["ram_bytes"] == memory["state_bytes"] + memory["stack_bytes"] > memory["state_bytes"]
    )


def test_the_steps_one_by_one_give_the_same_firmware(built_study, study):
    shutil.rmtree(study / "build")
    for step in ("label", "train", "generate", "verify", "bench"):
        crankwise(step, study / "crankwise.toml")
    for key in ("firmware_digest", "test", "verify", "memory"):
        assert summary(study)[key] == summary(built_study)[key]


def test_a_hand_edited_table_is_caught_at_its_stage(study):
    tables = study / "build/firmware/hcci_tables.h"
    tables.write_text(
        re.sub(r"(dense_2_weights\[.*\s+)-?\d+", r"\g<1>12345", tables.read_text(), count=1)
    )
    failure = crankwise("verify", study, status=1).stderr
    assert re.search(
        r"first at stage 'scores', cycle \d+ of runs/run_\d+.npz, index 0: the reference", failure
    )
    assert summary(study)["verify"]["mismatches"] > 0
    assert "timing" not in summary(study), "it was measured on other files"


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("hcci_dsp.h", '"smmlar %0', '"smmla %0', "the C on cortex-m4"),
        (
            "hcci_adc.h",
            "(int32_t)half_range - 1)",
            "(int32_t)half_range)",
            "stage 'adc', hostile cycle",
        ),
        ("hcci.c", "#include", "#inclde", "does not compile"),
        ("hcci.c", "#include", "/* mine */\n#include", "hcci.c in"),
    ],
    ids=["tuned kernel only", "out-of-range counts only", "broken", "harmless"],
)
def test_other_hand_edits_are_caught(study, file, old, new, message):
    shutil.rmtree(study / "runs")  # the hostile inputs alone must show them
    edit(study / "build/firmware" / file, old, new)
    assert message in " ".join(document("verify", study, status=1)["failures"])


def test_firmware_that_misses_the_cycle_fails(study):
    edit(study / "crankwise.toml", "clock_mhz = 80", "clock_mhz = 0.01")
    found = document("bench", study, status=1)
    assert found["timing"]["share_of_cycle"] > 1
    assert "costs most" in found["failures"][0]


@pytest.mark.parametrize("step", ["generate", "verify", "bench"])
def test_a_changed_config_is_noticed(study, step):
    edit(study / "crankwise.toml", "[12, 20]", "[11, 20]")
    assert "out of date: labels in" in crankwise(step, study, status=2).stderr


@pytest.mark.parametrize("step", ["generate", "verify", "bench"])
def test_a_changed_recording_is_noticed(study, step):
    (study / "runs/run_002.npz").replace(study / "runs/run_001.npz")
    assert "out of date: runs/run_001.npz and 1 more" in crankwise(step, study, status=2).stderr


def test_firmware_of_an_earlier_model_is_not_verified(quick_study):
    edit(quick_study / "crankwise.toml", "[12, 20]", "[9, 20]")
    crankwise("train", quick_study)
    assert "verify" not in summary(quick_study)
    assert "generated from another model" in crankwise("verify", quick_study, status=2).stderr


def test_a_model_generates_without_its_recordings(built_study, study):
    shutil.rmtree(study / "runs")
    shutil.rmtree(study / "build/firmware")
    crankwise("generate", study)
    assert summary(study)["firmware_digest"] == summary(built_study)["firmware_digest"]


def test_help_imports_nothing_heavy():
    heavy = "{'numpy', 'pydantic', 'polars', 'sklearn', 'torch'}"
    assert (
        run(
            sys.executable,
            "-c",
            f"import sys, crankwise.cli.main; print({heavy} & set(sys.modules))",
        )
        == "set()\n"
    )
