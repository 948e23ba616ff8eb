"""FordA by seed and by feature set, and the other papers' networks and pipeline."""

import time
from typing import Any

import numpy as np

from benchmarks.common import WORK, crankwise, example, markdown, variant

NETWORKS = {
    "cylinder-cutoff": ("dnn", "cnn", "transformer", "hybrid"),
    "rail-pressure": ("cnn", "gru", "lstm", "bilstm"),
}
FORD_CNN = "units = [16, 32, 32], kernel = 9, pool = 3, global_pool = true, epochs = 30"
FORD_SETS = {
    "spectral": ('"spectral"', '"mlp"'),
    "statistics": ('"statistics"', '"mlp"'),
    "wavelet": ('"wavelet"', '"logistic"'),
    "rocket": ('"rocket"\nkernels = 200', '"ridge"'),
    "rocket, as MiniRocket": ('"rocket"\nrocket = "minirocket"\nkernels = 336', '"ridge"'),
    "raw": ('"raw"', f'"cnn"\nparameters = {{{FORD_CNN}}}'),
}
COSTS = [
    "Accuracy",
    "In floating point",
    "Agreement",
    "Mismatches",
    "Instructions",
    "Flash, B",
    "RAM, B",
]


def _costs(built: dict[str, Any]) -> list[Any]:
    sizes = (
        built["timing"]["instructions_max"],
        built["memory"]["flash_bytes"],
        built["memory"]["ram_bytes"],
    )
    test = built["test"]
    scores = (
        f"{test['accuracy']:.3f}",
        f"{test['float_accuracy']:.3f}",
        f"{test['agreement_with_float']:.2%}",
    )
    return [*scores, built["verify"]["mismatches"], *(f"{size:,}" for size in sizes)]


def _ford(name: str, changes: dict[str, str]) -> dict[str, Any]:
    quick = {"[labels]": "[report]\nablation = false\n[labels]"}
    return crankwise(
        "build", variant(example("ford", "ford-a"), name, changes | quick), "--jobs", 1
    )


def ford() -> str:
    started = time.perf_counter()
    builds = [
        _ford(f"seed-{seed}", {"[model]": f"[training]\nseed = {seed}\n[model]"})
        for seed in range(5)
    ]
    mean, seconds = (
        np.mean([built["test"]["accuracy"] for built in builds]),
        (time.perf_counter() - started) / 5,
    )
    table = markdown(
        ["Seed", *COSTS], ([seed, *_costs(built)] for seed, built in enumerate(builds))
    )
    return f"{table}\n\nThe mean is {mean:.3f}. A build takes {seconds:.0f} s on one core."


def ford_sets() -> str:
    rows = []
    for number, (name, (features, kind)) in enumerate(FORD_SETS.items()):
        changes = {'"bands"': features, '"svm"': kind, '"tpe"': '"none"'}
        built = _ford(
            f"set-{number}",
            changes | ({"max_instructions": "# ", "max_ram_bytes": "# "} if name == "raw" else {}),
        )
        rows.append([name, built["model"]["kind"], *_costs(built)])
    return markdown(["Set", "Model", *COSTS], rows)


def networks() -> str:
    rows = []
    for recipe, kinds in NETWORKS.items():
        crankwise("simulate", recipe, WORK / recipe)
        default = 'kind = "transformer"' if "transformer" in kinds else 'kind = "cnn"'
        for kind in kinds:
            folder = variant(WORK / recipe, kind, {default: f'kind = "{kind}"'})
            built = crankwise("build", folder, "--jobs", 1)
            rows.append(
                [recipe, f"`{kind}`", *_costs(built), f"{built['timing']['share_of_cycle']:.1%}"]
            )
    return markdown(["Simulated", "Kind", *COSTS, "Share of a window"], rows)


def audio() -> str:
    crankwise("simulate", "engine-audio", WORK / "audio")
    built = crankwise("build", WORK / "audio", "--jobs", 1)
    row = [
        len(built["model"]["features"]),
        *_costs(built),
        f"{built['timing']['share_of_cycle']:.1%}",
    ]
    return markdown(["Simulated: features in the blanket", *COSTS, "Share of real time"], [row])


FIGURES = [ford, ford_sets, networks, audio]
