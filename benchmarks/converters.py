"""crankwise beside stock emlearn and stock m2cgen, on the same fitted models."""

import contextlib
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import m2cgen
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from xgboost import XGBClassifier

from benchmarks.common import markdown
from benchmarks.foreign import Foreign
from crankwise.codegen import convert
from crankwise.codegen.ir.graph import FEATURES
from crankwise.sim import timing
from crankwise.sim.targets.cpus import CPUS
from tests.zoo import bundled, fitted

with np.errstate():
    import emlearn

TIMED = 200
M4 = CPUS["cortex-m4"]
PEER_CPUS = [
    CPUS["cortex-m0plus"],
    replace(M4, triple=f"{M4.triple}hf", mcpu=f"{M4.mcpu}+vfp4d16sp"),
]
C_TYPES = {"double": np.float64, "float": np.float32, "int16_t": np.int16}

Peer = tuple[str, str, str]
"""Its name, the type of its inputs, and its C."""


def _emlearn(model: Any, method: str, ctype: str) -> Peer:
    forest = isinstance(model, RandomForestClassifier)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        converted = emlearn.convert(model, method=method, **({"dtype": ctype} if forest else {}))
        code = converted.save(name="m", **({"include_proba": False} if forest else {}))
    call = "m_predict(in, 30)" if forest else "eml_net_predict(&m, in, 30)"
    return (
        f"emlearn, {method} `{ctype}`",
        ctype,
        f"{code}\nvoid peer(const void *in, int *out) {{ *out = {call}; }}",
    )


def _m2cgen(model: Any, ctype: str) -> Peer:
    code = m2cgen.export_to_c(model)
    if ctype == "float":
        code = re.sub(
            r"\d+\.\d+(e[-+]?\d+)?|\d+e[-+]?\d+", r"\g<0>f", code.replace("double", "float")
        )
        code = re.sub(r"\bpow\(", "SQUARE(", code.replace("exp(", "expf("))
    code = "#define SQUARE(x, two) ((x) * (x))\n#define pow SQUARE\n" + code
    verdict = (
        "score(in) > 0" if isinstance(model, SVC) else "(score(in, scores), scores[1] > scores[0])"
    )
    return (
        f"m2cgen, `{ctype}`",
        ctype,
        f"{code}\nvoid peer(void *in, int *out) {{ {ctype} scores[2]; *out = {verdict}; }}",
    )


def _peer_row(peer: Peer, fresh: np.ndarray, expected: np.ndarray) -> list[Any]:
    name, ctype, source = peer
    rows, images = (
        fresh.astype(C_TYPES[ctype]),
        [Foreign(cpu, source, ["-I", emlearn.includedir]) for cpu in PEER_CPUS],
    )
    agreement = np.mean([images[1].run(row, np.int32, 1)[0] for row in rows] == expected)
    counts = [np.mean([image.instructions(row) for row in rows[:TIMED]]) for image in images]
    return [name, agreement, *counts, *(image.emulator.flash_bytes for image in images)]


def _own_row(name: str, model: Any, X: np.ndarray, fresh: np.ndarray, **options: Any) -> list[Any]:
    program = convert(model, X, **options)
    with tempfile.TemporaryDirectory() as folder:
        inputs = {FEATURES: program.quantize(fresh[:TIMED])}
        costs = [
            timing.measure(program, Path(program.save(folder)), inputs, cpu.name)
            for cpu in PEER_CPUS
        ]
    agreement = np.mean(program.predict(fresh) == model.predict(fresh))
    return [
        name,
        agreement,
        *(np.mean(cost.instructions) for cost in costs),
        *(cost.flash_bytes for cost in costs),
    ]


def _comparisons() -> Iterator[tuple[str, list[Any]]]:
    X, y, fresh = bundled("breast_cancer")
    X, fresh = ((rows - X.mean(axis=0)) / X.std(axis=0) for rows in (X, fresh))
    whole = np.round(X * 100), np.round(fresh * 100)
    # m2cgen cannot read today's XGBoost defaults, so these two are given.
    booster = XGBClassifier(
        n_estimators=50, max_depth=4, base_score=0.5, num_parallel_tree=1, n_jobs=1
    )
    cases = {
        "Forest, 50 trees": (
            fitted(RandomForestClassifier(50, min_samples_leaf=2), whole[0], y),
            *whole,
        ),
        "XGBoost, 50 trees": (fitted(booster, X, y), X, fresh),
        "MLP 10-15-13": (fitted(MLPClassifier((10, 15, 13)), X, y), X, fresh),
        "RBF SVM": (fitted(SVC(), X, y), X, fresh),
    }
    for case, (model, X, fresh) in cases.items():
        forms = ("inline", "table") if "trees" in case else ()
        for name, options in {f"**crankwise, {f}**": {"trees": f} for f in forms}.items() or [
            ("**crankwise**", {})
        ]:
            yield case, _own_row(name, model, X, fresh, **options)
        peers = [] if "MLP" in case else [_m2cgen(model, ctype) for ctype in ("float", "double")]
        if "Forest" in case:
            modes = [("inline", "int16_t"), ("loadable", "int16_t"), ("inline", "float")]
            peers[:0] = [_emlearn(model, *mode) for mode in modes]
        elif "MLP" in case:
            peers.append(
                _emlearn(model, "loadable", "float")
            )  # its inline networks fail to generate
        for peer in peers:
            yield case, _peer_row(peer, fresh, model.predict(fresh))


def peers() -> str:
    sys.setrecursionlimit(20_000)  # for m2cgen
    return markdown(
        [
            "Model",
            "Converter",
            "Agreement",
            "M0+ instructions",
            "M4 instructions",
            "M0+ flash, B",
            "M4 flash, B",
        ],
        (
            [case, name, f"{same:.2%}", *(f"{n:,.0f}" for n in costs)]
            for case, (name, same, *costs) in _comparisons()
        ),
    )


FIGURES = [peers]
