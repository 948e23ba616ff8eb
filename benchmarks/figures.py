"""Measures and rewrites docs/figures.md. Arguments choose figures or modules by name."""

import sys
from importlib import import_module

from benchmarks.common import ROOT, MissingData

MODULES = [
    "main_job",
    "indicating",
    "phasing",
    "remounting",
    "crank",
    "knock",
    "knock_faults",
    "trust",
    "studies",
    "recipes",
    "recordings",
    "long_runs",
    "models",
    "converters",
    "networks",
    "speed",
]
PAGE = ROOT / "docs" / "figures.md"


def main(wanted: list[str]) -> None:
    for module in MODULES:
        for figure in import_module(f"benchmarks.{module}").FIGURES:
            name = figure.__name__
            if wanted and not {name, module} & set(wanted):
                continue
            try:
                text = figure()
            except MissingData as missing:
                print(f"{name} is left as it stands: {missing}\n")
                continue
            print(f"{name}\n{text}\n", flush=True)
            before, start, rest = PAGE.read_text("utf-8").partition(f"<!-- {name} -->\n")
            PAGE.write_text(f"{before}{start}{text}\n{rest[rest.index('<!-- end -->') :]}", "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
