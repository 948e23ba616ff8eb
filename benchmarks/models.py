"""Every family of model against its floating-point self, and the time to convert large ones."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC

from benchmarks.common import cpu_seconds, example, markdown
from crankwise.codegen import convert
from crankwise.sim import verify
from crankwise.sim.targets.cpus import CPUS
from crankwise.sim.targets.ecu import Ecu
from crankwise.trainer.features.spectral import float_features
from tests.zoo import CLASSIFIERS, bundled, fitted, with_noisy_copies


def _ford() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    train, test = (
        np.loadtxt(example("ford", "ford-a") / f"data/FordA_{part}.tsv")
        for part in ("TRAIN", "TEST")
    )
    # Its records are standardised, so their RMS holds nothing but rounding.
    X, held = (np.delete(float_features(part[:, 1:]), 3, axis=1) for part in (train, test))
    return X, (train[:, 0] > 0).astype(int), with_noisy_copies(held)


def agreement() -> str:
    data = {name: bundled(name) for name in ("iris", "wine", "breast_cancer", "digits")} | {
        "FordA": _ford()
    }
    rows = []
    for kind, estimator in CLASSIFIERS.items():
        shares = []
        mismatches = 0
        for X, y, fresh in data.values():
            model = fitted(estimator, X, y)
            program = convert(model, X)
            shares.append(f"{np.mean(program.predict(fresh) == model.predict(fresh)):.2%}")
            mismatches += verify(program, fresh).mismatches
        rows.append([kind, *shares, mismatches])
    return markdown(["Model", *(name.replace("_", " ") for name in data), "Mismatches"], rows)


def conversion_times() -> str:
    X, y, _ = bundled("digits")
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(3200, 30))
    forest = fitted(RandomForestClassifier(500), X, y)
    machine = fitted(SVC(), noise, rng.integers(0, 2, len(noise)))
    seconds = []
    for model, rows in ((forest, X), (machine, noise)):
        started = cpu_seconds()
        program = convert(model, rows)
        with tempfile.TemporaryDirectory() as folder:
            Ecu(program, Path(program.save(folder)), CPUS["cortex-m4"])
        seconds.append(cpu_seconds() - started)
    nodes = sum(tree.tree_.node_count for tree in forest.estimators_)
    return (
        f"Converting and compiling takes {seconds[0]:.1f} s of CPU time for a forest of "
        f"500 trees and {nodes:,} nodes, and "
        f"{seconds[1]:.1f} s for an SVM of {len(machine.support_):,} vectors with 30 features."
    )


FIGURES = [agreement, conversion_times]
