PYTHON ?= python3
VENV ?= .venv
LOCKED ?= --constraint constraints.txt
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := $(VENV)/$(SCRIPTS)
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile
# Checks the blurring in tests. Its dependencies are left out, as its OpenCV would overwrite the headless one.
FACE_CHECKER := deface==1.5.0

.PHONY: install demo test test-slow test-all lint bench

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) $(LOCKED) --editable ".[dev]"
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) $(LOCKED) --no-deps $(FACE_CHECKER)
	touch $@

demo: install
	$(BIN)/wildnav demo

test: install
	$(PYTEST) -m "not slow"

test-slow: install
	$(PYTEST) -m slow

test-all: install
	$(PYTEST)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m pip install --quiet $(LOCKED) --editable ".[bench]"
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.screening
	$(BIN)/python -m benchmarks.error_bars
	$(BIN)/python -m benchmarks.edits
	$(BIN)/python -m benchmarks.anonymization
	$(BIN)/python -m benchmarks.cost

include mk/lock.mk mk/v100.mk mk/vllm.mk
