"""FordA, tuned and by feature set."""

from typing import Any

from benchmarks.common import BUILD_HEADINGS, build_cells, crankwise, example, markdown, variant

FORD_CNN = "units = [16, 32, 32], kernel = 9, pool = 3, global_pool = true, epochs = 30"
FORD_SETS = {
    "spectral": ('"spectral"', '"mlp"'),
    "statistics": ('"statistics"', '"mlp"'),
    "wavelet": ('"wavelet"', '"logistic"'),
    "rocket": ('"rocket"\nkernels = 200', '"ridge"'),
    "rocket, as MiniRocket": ('"rocket"\nrocket = "minirocket"\nkernels = 336', '"ridge"'),
    "raw": ('"raw"', f'"cnn"\nparameters = {{{FORD_CNN}}}'),
}


def _ford(name: str, changes: dict[str, str]) -> dict[str, Any]:
    quick = {"[labels]": "[report]\nablation = false\n[labels]"}
    return crankwise(
        "build", variant(example("ford", "ford-a"), name, changes | quick), "--jobs", 1
    )


def ford() -> str:
    return markdown(BUILD_HEADINGS, [build_cells(_ford("tuned", {}))])


def ford_sets() -> str:
    rows = []
    for number, (name, (features, kind)) in enumerate(FORD_SETS.items()):
        changes = {'"bands"': features, '"svm"': kind, '"tpe"': '"none"'}
        if name == "raw":
            changes |= {"max_instructions": "# ", "max_ram_bytes": "# "}
        built = _ford(f"set-{number}", changes)
        rows.append([name, built["model"]["kind"], *build_cells(built)])
    return markdown(["Set", "Model", *BUILD_HEADINGS], rows)


FIGURES = [ford, ford_sets]
