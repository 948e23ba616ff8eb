PYTHON ?= python3
BIN := .venv/bin
# The C is linted as generated, since a kernel means little without its constants.
LINTED := build/lint
# On Linux, the same library without 600 MB of GPU support.
XGBOOST := "xgboost-cpu; sys_platform == 'linux'" "xgboost; sys_platform != 'linux'"

.PHONY: demo test wheel golden lint lint-python lint-firmware full

demo: .venv/installed
	$(BIN)/crankwise demo

test: .venv/installed-all
	$(BIN)/pytest -n auto --dist worksteal

# It downloads every dependency again, into an empty environment.
wheel:
	$(PYTHON) tests/try_wheel.py

golden: .venv/installed
	$(BIN)/python tests/handmade.py

lint: lint-python lint-firmware

lint-python: .venv/installed-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p $(LINTED)/crankwise
	for package in cli codegen firmware_c project sim trainer; do ln -sfn ../../../$$package $(LINTED)/crankwise/$$package; done
	MYPYPATH=$(LINTED) $(BIN)/mypy
	$(BIN)/lint-imports --no-cache

lint-firmware: .venv/installed-all
	$(BIN)/python tests/lint_firmware.py $(LINTED)/firmware

# Full-size examples and benchmarks. Rewrites docs/figures.md.
full: .venv/installed-all
	PYTHONPATH=tests $(BIN)/python -m benchmarks.figures
	$(BIN)/pytest benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	touch $@

# Python compiles what it imports, which is a small part of what torch and the others install.
.venv/installed-all: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile \
		-e ".[deep,dev,mdf]" $(XGBOOST)
	touch $@ .venv/installed
