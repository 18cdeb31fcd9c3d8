PYTHON ?= python3
BIN = .venv/bin
RUN := outputs/first-$(shell date +%Y-%m-%d_%H-%M-%S)

.PHONY: run test check bench gpu-check

run: .venv/.installed
	$(BIN)/fmrun train interpolant=linear coupling=ot out=$(RUN)
	$(BIN)/fmrun sample ckpt=$(RUN) nfe=4 out=$(RUN)/sample

test: .venv/.installed-dev
	$(BIN)/pytest -n 2

check: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks.coupling
	$(BIN)/python -m benchmarks.training

gpu-check: .venv/.installed-dev
	$(BIN)/python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'torch sees no GPU.')"
	FMRUN_TEST_GPU=1 $(BIN)/pytest tests/test_gpu.py
	$(BIN)/python -m benchmarks.training
