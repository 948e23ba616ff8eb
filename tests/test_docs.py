"""The docs' commands, snippets and links."""

import re
import shlex

import numpy as np
import pytest

from crankwise.trainer.config import Config
from crankwise.trainer.features.feature_set import FEATURE_SETS
from support import (
    QUICK_FEATURES,
    ROOT,
    STRICT,
    crankwise,
    edit,
    make_front,
    physical,
    run,
    tool,
    without_checks,
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate, *commands = [
        shlex.split(line)[1:]
        for block in blocks("docs/tutorial.md", "sh")
        for line in block.splitlines()
    ]
    crankwise(*simulate, "--runs", 12, "--cycles", 6)
    # test_timed.py builds the same engine with its checks and synthetic cycles.
    config = without_checks(tmp_path / "study") / "crankwise.toml"
    edit(config, "[features]", f"{QUICK_FEATURES}\naugment = false")
    for command in commands:
        crankwise(*command)
    for page in ("docs/tutorial.md", "docs/firmware.md"):
        (tmp_path / "snippet.c").write_text(blocks(page, "c")[0])
        run(tool("gcc"), *STRICT, "-I", "study/build/firmware", "-c", "snippet.c")


def test_the_python_snippet_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("docs/converting.md", "python")[0], {})
    assert (tmp_path / "out/knock.h").exists()


def test_the_design_pages_feature_set_gives_what_numpy_does():
    page = {"__name__": "design"}
    try:
        for block in blocks("docs/design.md", "python"):
            exec(block, page)
        parts = page["counts"][0, 3600:4100].reshape(5, 100)
        expected = 20 * np.log10(parts.std(axis=1))
        assert page["decibels"] == pytest.approx(expected, abs=0.01)

        # This other set takes the whole record, so that the window no longer starts at sample 0.
        beside = make_front(
            page["signal"], **page["settings"] | {"set": ["loudness", "statistics"]}
        )
        assert physical(beside, page["counts"])[0, :5] == pytest.approx(expected, abs=0.01)
    finally:
        FEATURE_SETS.pop("loudness", None)


def test_every_key_is_documented_and_every_link_leads_somewhere():
    page = (ROOT / "docs/configuration.md").read_text("utf-8")
    for section in Config.model_fields.values():
        for key, field in getattr(section.annotation, "model_fields", {}).items():
            assert f"`{field.alias or key}`" in page
    for path in [ROOT / "README.md", ROOT / "examples/README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\(([\w./]+)(?:#([\w-]+))?\)", path.read_text("utf-8")):
            headings = re.findall(
                r"(?m)^#+ (.*)", (path.parent / target).read_text("utf-8", "replace")
            )
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ], path
