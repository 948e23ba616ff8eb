"""Small programs that between them use every kernel."""

import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from timed_programs import crank_program

import handmade
from crankwise.codegen import Program, convert
from crankwise.codegen.lowering.model import input_tensor, lower_model
from crankwise.codegen.lowering.options import Options
from crankwise.codegen.program import Quantity
from crankwise.codegen.stages.linear import Join, Rescale
from crankwise.codegen.stages.records import Segments
from crankwise.codegen.stages.samples import Adc
from crankwise.codegen.stages.scan import MEASURES, SignalScan
from crankwise.codegen.stages.verdict import ClassFromLimits, Overrule
from crankwise.project import Project
from crankwise.sim.engines.production import Production
from crankwise.sim.engines.recipe import write_recipe
from crankwise.trainer.features.rocket_transform import RocketTransform
from crankwise.trainer.learning import architectures
from crankwise.trainer.learning.network import Network
from support import (
    QUICK_FEATURES,
    ROOT,
    as_inputs,
    edit,
    first_output,
    front_program,
    make_front,
    make_signal,
    model_program,
)
from zoo import CLASSIFIERS, bundled, fitted


def networks():
    X = np.random.default_rng(0).normal(size=(60, 16))
    # The MISRA check takes over a minute on the tables of a transformer of the usual size.
    small = {"TRANSFORMER_WIDTH": 8, "ATTENTION_HEADS": 2, "FEED_FORWARD_WIDTH": 8}
    for kind in ("cnn", "gru", "transformer"):
        model = Network(kind, units=(4,), steps=2, epochs=1)
        with mock.patch.multiple(architectures, **small):
            model.fit(X, np.arange(60) % 2, signal_channels=1)
        yield convert(model, X, kind, min_agreement=0.5)


def timed_program():
    """With checks, calibration, debouncing and a model for each of two cylinders."""
    with tempfile.TemporaryDirectory() as folder:
        path = write_recipe(
            Production(runs=8, cycles=4, cylinders=2, sample_rate_hz=50_000), Path(folder)
        )
        edit(path, "[features]", QUICK_FEATURES)
        edit(path, 'kind = "mlp"', 'kind = "ridge"\n[firmware]\ndebounce = [2, 3]')
        project = Project.open(path)
        project.train(jobs=1)
        project.generate()
        return Program.load(path.parent / "build/model.json")


def late_landmark_program():
    """Its window ends before its landmark, so it listens on after each verdict."""
    landmark, deviations, *others = handmade.checks()
    program = front_program(make_front(make_signal(720), set="phasing"), "late")
    return program.changed(
        parameters=handmade.PARAMETERS,
        checks=(
            landmark.model_copy(update={"start": 600, "late": True, "cylinder": None}),
            deviations.model_copy(update={"cylinder": None, "inputs": deviations.inputs[:-1]}),
            *others,
        ),
    )


def swept_program(length, steps, blocks, bits=12, middle=0):
    """Segments and a scan of the whole record, which the calibration's angle can shift."""
    samples = length * blocks
    span = {"start": 0, "stop": samples}
    adc = Adc(
        name="adc", inputs=("samples",), channel=0, channels=1, middle=middle, bits=bits, **span
    )
    on_adc = {"inputs": ("adc",), "length": length}
    front = (
        adc,
        Segments(name="segments", start=0, steps=steps, count=blocks, envelopes=False, **on_adc),
        SignalScan(name="scan", adc=adc, dense=True, **span, **on_adc),
        Join(name="features", inputs=("segments", "scan")),
    )
    feature_count = blocks + 1 + len(MEASURES)
    return Program(
        name="swept",
        signal=make_signal(samples, bits=bits, zero=middle),
        features=tuple(Quantity(name=f"x{number}") for number in range(feature_count)),
        parameters=(handmade.parameter("angle_centideg", (0,), -9000, 9000, "the angle"),),
        front=front,
        model=(Join(name="copy", inputs=("features",)),),
        outputs=first_output("copy"),
    )


def specimens():
    rng = np.random.default_rng(0)
    models = {
        "network": (7200, MLPClassifier((5,), random_state=0)),
        "forest": (154, RandomForestClassifier(2)),
    }
    for name, (samples, model) in models.items():
        front = make_front(make_signal(samples))
        features = front.compute(as_inputs(rng.integers(-900, 900, (30, samples))))
        lowered = lower_model(
            model.fit(features, np.arange(30) % 3), input_tensor(features), Options(trees="table")
        )
        yield Program(
            name=name,
            classes=("a", "b", "c"),
            signal=front.signal,
            features=front.features,
            front=front.stages,
            model=lowered.stages,
            outputs=lowered.outputs,
        )
    yield front_program(
        make_front(
            make_signal(720), set=["phasing", "bands", "statistics", "wavelet"], envelopes=True
        ),
        "sets",
    )
    yield front_program(make_front(make_signal(7200), set="knock"), "knock")
    yield model_program(
        [
            Rescale(name="angle", inputs=("features",), rows=[[0, -99, 99, 0, 1, 0]]),
            ClassFromLimits(name="verdict", inputs=("angle", "angle"), halving=9),
            Overrule(name="overruled", inputs=("verdict", "verdict"), when=1, class_index=2),
        ],
        1,
        "phase",
    )
    for mini in (False, True):
        series = rng.integers(-99, 99, (9, 20))
        yield model_program(
            RocketTransform(5, mini).fit(series, np.arange(9) % 2).stages_, 20, f"rocket{mini:d}"
        )
    yield from networks()
    yield timed_program()
    yield late_landmark_program()
    yield swept_program(length=12, steps=3, blocks=9)
    # Only stored programs still probe their samples.
    yield Program.load(ROOT / "tests/fixtures/release-0.1.0/phasing/model.json").changed(name="old")
    yield crank_program()
    X, y, _ = bundled("iris")
    for number, kind in enumerate(["SVC, poly", "SVC, rbf", "kNN, k = 100, by distance", "QDA"]):
        yield convert(fitted(CLASSIFIERS[kind], X, y), X, f"converted{number}")
