# Needs only Python, make and git. uv is installed here if the machine has none.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.uv/bin/uv)
RUN := $(UV) run --quiet
RSCRIPT ?= .peers/bin/Rscript
LESSONS ?= notebooks/*.ipynb

.PHONY: demo test lint setup bench calibrate docs notebooks wheel

demo: setup
	$(RUN) phylocause fit --example mammals --seed 1 --out demo

test: setup
	OMP_NUM_THREADS=1 $(RUN) python tests/warm_up.py
	OMP_NUM_THREADS=1 $(RUN) pytest --numprocesses 2 --dist worksteal

lint: setup
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy -p phylocause
	$(RUN) lint-imports

setup: $(UV)
	$(UV) sync --quiet

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet "uv>=0.9"

bench: setup $(RSCRIPT)
	OMP_NUM_THREADS=1 RSCRIPT=$(abspath $(RSCRIPT)) $(RUN) python benchmarks/speed.py

bench-everything: setup $(RSCRIPT)
	OMP_NUM_THREADS=1 RSCRIPT=$(abspath $(RSCRIPT)) $(RUN) python benchmarks/sweep

bench-%: setup $(RSCRIPT)
	OMP_NUM_THREADS=1 RSCRIPT=$(abspath $(RSCRIPT)) $(RUN) python benchmarks/$*.py

.peers/bin/Rscript:
	micromamba create --yes --quiet --prefix $(abspath .peers) --channel conda-forge r-base r-ape r-mcmcglmm r-phylolm r-phylogeneticem r-castor r-cluster r-dagitty r-mass r-phytools

calibrate:
	$(MAKE) --keep-going $(patsubst benchmarks/calibrate_%.py,calibrate-%,$(wildcard benchmarks/calibrate_*.py))

calibrate-%: setup
	OMP_NUM_THREADS=1 $(RUN) python benchmarks/calibrate_$*.py

docs: setup
	$(RUN) --group docs sphinx-build --quiet --fail-on-warning --conf-dir docs . site

notebooks: setup
	OMP_NUM_THREADS=1 $(RUN) python tests/warm_up.py
	OMP_NUM_THREADS=1 $(RUN) python notebooks/run.py $(LESSONS)

wheel: $(UV)
	$(UV) build --wheel
