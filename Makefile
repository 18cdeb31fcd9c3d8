PYTHON ?= python$(shell cat .python-version)
BIN = .venv/bin
RUN := outputs/first-$(shell date +%Y-%m-%d_%H-%M-%S)

.PHONY: run test test-all check bench bench-tables bench-modalities peers gpu-check reproduce claims

run: .venv/.installed
	$(BIN)/fmrun train interpolant=linear coupling=ot out=$(RUN)
	$(BIN)/fmrun sample ckpt=$(RUN) nfe=4 out=$(RUN)/sample

test: .venv/.installed-dev
	$(BIN)/pytest -n 2

test-all: .venv/.installed-dev
	$(BIN)/pytest -n 2 -m 'not hub'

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

# FASHION holds Fashion-MNIST's files, and COLOUR 32x32 pictures in a subfolder per class.
# Without them, Fashion-MNIST and CIFAR-10 are downloaded.
bench: .venv/.installed-dev bench-tables bench-modalities
	$(BIN)/python -m benchmarks.coupling $(COLOUR)
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.optimizer
	$(BIN)/python -m benchmarks.ranks scaling memory
	$(BIN)/python -m benchmarks.points
	$(BIN)/python -m benchmarks.sampling $(FASHION)
	$(BIN)/python -m benchmarks.race fashion_mnist "$(FASHION)"
	$(BIN)/python -m benchmarks.race $(if $(COLOUR),folder,cifar10) "$(COLOUR)"
	$(BIN)/python -m benchmarks.budgets ladder $(if $(COLOUR),folder,cifar10) "$(COLOUR)"
	$(BIN)/python -m benchmarks.budgets few fashion_mnist "$(FASHION)"
	$(BIN)/python -m benchmarks.budgets fine-tuning fashion_mnist "$(FASHION)"
	$(BIN)/python -m benchmarks.students ways speed scratch fashion_mnist "$(FASHION)"
	$(BIN)/python -m benchmarks.students ways $(if $(COLOUR),folder,cifar10) "$(COLOUR)" --ways distill-0 distill-1 distill-2

bench-tables: .venv/.installed-dev peers
	$(BIN)/python -m benchmarks.tables
	$(BIN)/python -m benchmarks.posteriors
	$(BIN)/python -m benchmarks.imputation
	$(BIN)/python -m benchmarks.density
	$(BIN)/python -m benchmarks.large million

# SPEECH holds WAV files, EVENTS names files of latitudes and longitudes, and WORDS is a list such as Debian's wamerican.
# The benchmarks of those three, and of COLOUR, run only if they are given.
KEPT := outputs/bench-$(shell date +%Y-%m-%d_%H-%M-%S)

bench-modalities: .venv/.installed-dev
	$(BIN)/python -m benchmarks.pairs garments $(KEPT)/garments "$(FASHION)"
	$(if $(COLOUR),$(BIN)/python -m benchmarks.pairs photos $(KEPT)/photos $(COLOUR))
	$(BIN)/python -m benchmarks.pairs gaussian $(KEPT)/gaussian
	$(BIN)/python -m benchmarks.pairs rotation $(KEPT)/rotation
	$(BIN)/python -m benchmarks.snapshots
	$(BIN)/python -m benchmarks.series waves $(KEPT)/waves
	$(if $(SPEECH),$(BIN)/python -m benchmarks.series speech $(KEPT)/speech $(SPEECH))
	$(BIN)/python -m benchmarks.series garments $(KEPT)/clips "$(FASHION)"
	$(BIN)/python -m benchmarks.manifolds mixture
	for file in $(EVENTS); do $(BIN)/python -m benchmarks.manifolds events $$file --splits 0 1 2 --peer 0 || exit; done
	$(BIN)/python -m benchmarks.sequences brackets $(if $(WORDS),words --words $(WORDS))

# CTGAN is under the Business Source License and needs an older pandas, so these peers have their own environment.
# ForestDiffusion gets XGBoost's CPU build, since the other brings a second copy of torch's NCCL.
# To use an environment of your own, set FMRUN_PEERS_PYTHON to its interpreter.
peers: $(if $(FMRUN_PEERS_PYTHON),,.venv/peers/.installed)

.venv/peers/.installed: | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet ctgan==0.12.1 sbi==0.28.1 xgboost-cpu lightgbm catboost
	$(@D)/bin/pip install --quiet --no-deps ForestDiffusion==1.0.6
	touch $@

gpu-check: .venv/.installed-dev
	$(BIN)/python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'torch sees no GPU.')"
	FMRUN_TEST_GPU=1 $(BIN)/pytest -n 4 -m 'not hub' tests/test_gpu.py tests/runs/test_sd3.py tests/runs/test_lora.py
	$(BIN)/python -m benchmarks.training cifar dit-b
	$(BIN)/python -m benchmarks.ranks host

# The experiments of docs/results.md, each on a core of its own. After an interruption, this continues them.
JOBS ?= 2
RESULTS = outputs/results
CLAIMS = ddpm paths dimensions gaussian_to_ring moons_to_ring reflow

reproduce: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(MAKE) --jobs=$(JOBS) --output-sync claims

claims: $(CLAIMS:%=$(RESULTS)/reports/%/report.html) $(RESULTS)/torchcfm.md

$(RESULTS)/reports/%/report.html: $(RESULTS)/%/.done
	rm -rf $(@D)
	$(BIN)/fmrun report runs=$(<D) out=$(@D)

$(RESULTS)/%/.done:
	$(BIN)/fmrun train experiment=results/$* out=$(@D)
	touch $@

$(RESULTS)/dimensions/.done:
	$(BIN)/fmrun train experiment=results/dimensions out=$(@D)
	$(BIN)/fmrun train experiment=results/dimensions coupling=ot coupling.batch_size=16,256,1024 out=$(@D)
	touch $@

# As a sweep of one job, the import is skipped once it is done.
$(RESULTS)/ddpm/.done:
	$(BIN)/fmrun import -m model=google/ddpm-cifar10-32 out=$(@D)
	$(BIN)/fmrun eval experiment=results/ddpm ckpt=$(@D)/job out=$(@D)
	touch $@

$(RESULTS)/torchcfm.md: $(RESULTS)/gaussian_to_ring/.done $(RESULTS)/moons_to_ring/.done
	$(BIN)/python -m benchmarks.energy $(^:.done=seed=0,coupling=ot) > $@

.SECONDARY:
.DELETE_ON_ERROR:
