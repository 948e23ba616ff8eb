"""`Project`, as a notebook uses it."""

import tomllib

import numpy as np
import pandas as pd
import polars as pl
import pytest

from crankwise.cli.main import app
from crankwise.project import Project, labelling
from crankwise.project.results import Simulation
from support import crankwise, edit


def config_of(folder):
    config = tomllib.loads((folder / "crankwise.toml").read_text())
    del config["data"]["files"]
    return config


def arrays_of(folder):
    return {path.stem: dict(np.load(path)) for path in sorted(folder.glob("runs/*.npz"))}


def test_every_command_has_its_method():
    commands = {command.callback.__name__ for command in app.registered_commands}
    assert len(commands) >= 16
    assert commands <= set(dir(Project))


def test_arrays_and_files_give_the_same_firmware(built_study, tmp_path, capfd):
    runs = dict(reversed(arrays_of(built_study).items()))
    runs["run_001"] = pd.DataFrame(runs["run_001"])
    runs["run_002"] = pl.DataFrame(runs["run_002"])
    project = Project.from_arrays(config_of(built_study), runs, folder=tmp_path)
    project.train(jobs=1)
    firmware = project.generate().firmware

    sources = sorted((built_study / "build/firmware").glob("*.[ch]"))
    assert len(sources) > 5
    for source in sources:
        assert (firmware / source.name).read_text() == source.read_text()
    assert project.explain("run_002", cycle=3).title.startswith("Why cycle 3 of run_002 ")
    assert capfd.readouterr() == ("", "")

    runs["run_003"]["vibration"][0] += 1
    with pytest.raises(ValueError, match="out of date: run_003"):
        project.generate()


def test_label_gives_the_table_of_labels(small):
    folder, written, _ = small
    frame = Project.open(folder).label(jobs=1)
    assert isinstance(frame, pd.DataFrame)
    assert list(frame.columns) == written.columns
    assert frame["ca50"].tolist() == written["ca50"].to_list()


def test_bad_input_raises_the_message_of_the_command(small):
    folder, _, _ = small
    project = Project.open(folder)
    edit(folder / "crankwise.toml", "runs/", "rnus/")
    with pytest.raises(ValueError, match="no file matches") as raised:
        project.label()
    assert str(raised.value) in crankwise("label", folder, status=2).stderr


@pytest.mark.parametrize(
    ("config", "runs", "message"),
    [
        ({}, {"a": {"p": [1]}}, r"the config: \[data\] is missing"),
        ({"data": {"layout": "row"}}, {"a": {"p": [1]}}, r"the config: \[data\] layout cannot"),
        ({"data": {"layout": "rows"}}, [np.zeros(3)], "no runs by name"),
    ],
)
def test_bad_arrays_or_settings_are_refused_at_once(config, runs, message):
    with pytest.raises(ValueError, match=message):
        Project.from_arrays(config, runs)


def test_a_run_without_its_name_is_refused(built_study):
    with pytest.raises(ValueError, match="in a dict by their names"):
        Project.open(built_study).predict(pd.DataFrame({"vibration": [1.0]}))


def test_running_out_of_memory_is_a_clear_error(small, monkeypatch):
    monkeypatch.setattr(labelling, "label", lambda *_: np.ones(2**60, dtype=np.int8))
    assert "ran out of memory. Use fewer" in crankwise("label", small[0], status=2).stderr


def test_a_result_shows_itself_and_text_stays_text():
    result = Simulation(config="<b>[red]x.toml", runs=3, failures=["<script>"])
    assert '"<b>[red]x.toml"' in repr(result)
    assert "Failed    <script>" in str(result)
    assert "&lt;b&gt;[red]x.toml" in result._repr_html_()
    assert "<script>" not in result._repr_html_()
