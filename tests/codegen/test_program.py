import json

import numpy as np
import pytest

from crankwise.codegen import Program
from crankwise.codegen.emit.firmware import firmware_files
from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.codegen.ir.graph import FEATURES, Graph, any_int32
from crankwise.codegen.ir.ranges import Bounds
from crankwise.codegen.ir.storage import text_of
from crankwise.codegen.stages.dense import Affine
from crankwise.codegen.stages.fft import Fft
from support import front_program, make_front, make_signal


def test_a_sum_that_could_wrap_is_refused():
    def layer(weight):
        return Affine(
            name="layer",
            inputs=(FEATURES,),
            weights=[[weight] * 4],
            bias=[0],
            shifts=[0],
            low=-9,
            high=9,
        )

    Graph({FEATURES: any_int32(4)}).add(layer(2**30 - 1))
    with pytest.raises(InputError, match=r"'layer' could overflow: a partial sum"):
        Graph({FEATURES: any_int32(4)}).add(layer(2**30))


def test_an_fft_without_headroom_is_refused():
    with pytest.raises(InputError, match="a butterfly"):
        Graph({"x": Bounds.each(-(2**26), 2**26, 1800)}).add(
            Fft(name="fft", inputs=("x",), length=1800)
        )


def test_model_json_gives_the_same_c(built_study):
    program = Program.load(built_study / "build/model.json")
    assert program.to_json() == (built_study / "build/model.json").read_text()
    on_disk = {
        path.name: path.read_text() for path in (built_study / "build/firmware").glob("*.[ch]")
    }
    assert on_disk.items() <= firmware_files(program).items()
    assert not any(str(built_study) in text for text in [*on_disk.values(), program.to_json()])


def a_layer(stored):
    return stored["model"][0]["parts"][1]


def enlarge_a_bias(stored):
    a_layer(stored)["bias"][0] = 2**63 - 1


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda stored: stored.update(format_version=99), "format_version 99"),
        (lambda stored: stored.update(classes=["only"]), "a name for each class"),
        (lambda stored: stored["model"][0].update(inputs=["nowhere"]), "earlier stages"),
        (enlarge_a_bias, "overflow"),
        (lambda stored: a_layer(stored).update(weights=[[1.5]]), "table of integers"),
    ],
)
def test_a_damaged_model_is_refused(built_study, tmp_path, damage, message):
    stored = json.loads((built_study / "build/model.json").read_text())
    del stored["checksum"]
    damage(stored)
    (tmp_path / "model.json").write_text(text_of(stored))
    with pytest.raises(InputError, match=message):
        Program.load(tmp_path / "model.json")


def test_saving_replaces_only_this_models_files(tmp_path):
    (tmp_path / "main.c").write_text("mine")
    front_program(make_front(make_signal(14)), "other").save(tmp_path)
    front_program(make_front(make_signal(14))).save(tmp_path)
    assert (tmp_path / "front_fft_prime.h").exists()
    front_program(make_front(make_signal(16))).save(tmp_path)
    assert not (tmp_path / "front_fft_prime.h").exists()
    assert (tmp_path / "other_fft_prime.h").exists()
    assert (tmp_path / "main.c").read_text() == "mine"


def test_a_failed_write_changes_nothing(tmp_path):
    (tmp_path / "first").write_text("old")
    with pytest.raises(OSError):
        write_files({tmp_path / "first": "new", tmp_path / "first" / "second": "new"})
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("first", "old")]


def test_physical_features_give_the_same_verdicts(built_study):
    program = Program.load(built_study / "build/model.json")
    integers = np.random.default_rng(0).integers(0, 2**24, (50, len(program.features)))
    physical = integers * [feature.scale for feature in program.features]
    expected = np.array(program.classes)[program.run({FEATURES: integers})["class_index"]]
    assert (program.predict(physical) == expected).all()
