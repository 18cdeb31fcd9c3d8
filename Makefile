PYTHON ?= python3
BIN = .venv/bin
RUN := outputs/first-$(shell date +%Y-%m-%d_%H-%M-%S)

.PHONY: run test check bench gpu-check reproduce claims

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

# FASHION is a folder of Fashion-MNIST's files, which are downloaded without it. COLOUR is a folder of 32x32 pictures.
bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks.coupling $(COLOUR)
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.points
	$(BIN)/python -m benchmarks.sampling $(FASHION)
	$(BIN)/python -m benchmarks.race fashion_mnist "$(FASHION)"
	$(BIN)/python -m benchmarks.race $(if $(COLOUR),folder,cifar10) "$(COLOUR)"

gpu-check: .venv/.installed-dev
	$(BIN)/python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'torch sees no GPU.')"
	FMRUN_TEST_GPU=1 $(BIN)/pytest -n 3 tests/test_gpu.py
	$(BIN)/python -m benchmarks.training cifar dit-b

# The experiments of docs/results.md, each on a core of its own. After an interruption, this continues them.
JOBS ?= 2
RESULTS = outputs/results
REPORTS = $(addprefix $(RESULTS)/reports/,ddpm paths dimensions gaussian_to_ring moons_to_ring reflow)

reproduce: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(MAKE) --jobs=$(JOBS) --output-sync claims

claims: $(REPORTS) $(RESULTS)/torchcfm.md

$(RESULTS)/reports/%:
	$(BIN)/fmrun train experiment=results/$* out=$(RESULTS)/$*
	$(BIN)/fmrun report runs=$(RESULTS)/$* out=$@

$(RESULTS)/reports/dimensions:
	$(BIN)/fmrun train experiment=results/dimensions out=$(RESULTS)/dimensions
	$(BIN)/fmrun train experiment=results/dimensions coupling=ot coupling.batch_size=16,256,1024 out=$(RESULTS)/dimensions
	$(BIN)/fmrun report runs=$(RESULTS)/dimensions out=$@

$(RESULTS)/reports/ddpm:
	$(BIN)/fmrun import -m model=google/ddpm-cifar10-32 out=$(RESULTS)/ddpm
	$(BIN)/fmrun eval experiment=results/ddpm ckpt=$(RESULTS)/ddpm/job out=$(RESULTS)/ddpm
	$(BIN)/fmrun report runs=$(RESULTS)/ddpm out=$@

$(RESULTS)/torchcfm.md: $(RESULTS)/reports/gaussian_to_ring $(RESULTS)/reports/moons_to_ring
	$(BIN)/python -m benchmarks.energy $(RESULTS)/*_to_ring/seed=0,coupling=ot > $@

.DELETE_ON_ERROR:
