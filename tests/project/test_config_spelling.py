"""A config as people save and type it is read alike, or refused with the cause."""

import re

import pytest

from crankwise.trainer.config import load_config

CONFIG = """name = "rig"
[data]
files = "runs/*.csv"
samples_per_cycle = 720
tdc_deg = 114
[target]
clock_mhz = 80
"""


def loaded(folder, text, encoding="utf-8"):
    (folder / "crankwise.toml").write_bytes(text.encode(encoding))
    return load_config(folder)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CONFIG,
        CONFIG.replace("\n", "\r\n"),
        CONFIG.replace("\n", "\r"),
        CONFIG.replace("114", '"114"'),
        CONFIG.replace('"runs/*.csv"', "['runs/*.csv']"),
    ],
)
def test_another_way_of_saving_gives_the_same_config(tmp_path, text):
    assert loaded(tmp_path, text) == loaded(tmp_path, CONFIG)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("runs/*", r"runs\test\new", "[data] files: between double quotes"),
        ('"rig"', "“rig”", "left double quotation mark"),
        ("= 114", "=\N{NO-BREAK SPACE}114", "no-break space"),
        ("114", "114,5", "decimals need a point"),
        ("114", "true", "[data] tdc_deg cannot be true"),
        ("114", "1e300", "[data] tdc_deg cannot be"),
        ("114", "-1e7", "[data] tdc_deg cannot be"),
        ("tdc_deg = 114", "cam_deg = 1e300", "[data] cam_deg cannot be"),
        ("tdc_deg = 114", "cam_deg = -1e7", "[data] cam_deg cannot be"),
        ("= 80", "= 80e6", "[target] clock_mhz cannot be"),
    ],
)
def test_a_value_that_was_not_meant_is_refused(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        loaded(tmp_path, CONFIG.replace(old, new))


def test_a_config_from_powershell_is_refused_with_the_way_out(tmp_path):
    with pytest.raises(ValueError, match="Save it as UTF-8"):
        loaded(tmp_path, CONFIG, "utf-16")
