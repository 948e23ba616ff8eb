"""Full-size measurements. `python -m benchmarks.figures` writes them into docs/figures.md."""

import sys
from pathlib import Path

# The benchmarks use the tests' helpers, which import each other as pytest lets them.
sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
