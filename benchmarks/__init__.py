"""Full-size measurements. `python -m benchmarks.figures` writes them into docs/figures.md."""
