# Each target sets up what it needs in .venv. Python 3.11 or later: make PYTHON=python3.12 ...
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

RECBOLE := envs/recbole
RECBOLE_PINS := receval_nb/models/outside/recbole_files/requirements.txt

BEAUTY ?= data/beauty/Beauty.txt
MOVIELENS ?= data/movielens_1m
PEERS := rectools[torch]==0.19.0 ranx==0.3.21 fuxictr==2.3.10

.PHONY: report test test-slow lowest lint api lab bench scale recbole setup lock

report: $(READY)
	$(BIN)/receval run notebooks/demo.yml --out reports/demo --jobs 2

test: lint
	$(PYTEST) -m "not slow"

# Packaging, RecBole, Dask, kills, browsers, real data, long simulations and the guides' long examples.
test-slow: $(READY)
	$(PYTEST) -m slow

# The tests again, with each library at the lowest version that pyproject.toml allows.
lowest:
	$(PYTHON) -m venv --clear data/lowest
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > data/lowest/pins.txt
	data/lowest/bin/python -m pip install --quiet --constraint data/lowest/pins.txt --editable ".[demo,neural,tune,cluster,lab,dev]"
	OMP_NUM_THREADS=1 data/lowest/bin/pytest -n 2 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

api: $(READY)
	$(BIN)/python docs/api.py

lab: $(READY)
	$(BIN)/jupyter lab --LabApp.default_url=/lab/tree/notebooks

bench: $(READY) data/peers/ready $(RECBOLE)/ready
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/time_to_accuracy.py beauty $(BEAUTY)
	$(BIN)/python benchmarks/time_to_accuracy.py movielens $(MOVIELENS)
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/recbole_epoch.py $(BEAUTY)
	$(BIN)/python benchmarks/sasrec_epoch.py $(BEAUTY) --rectools data/peers/rectools/bin/python

scale: $(READY)
	$(BIN)/python benchmarks/scale.py

data/peers/ready: Makefile
	for peer in $(PEERS); do \
		home=data/peers/$${peer%%[[=]*}; \
		$(PYTHON) -m venv $$home && $$home/bin/python -m pip install --quiet "$$peer" || exit 1; \
	done
	touch $@

recbole: $(RECBOLE)/ready

# torch comes first, with the libraries that its build for this machine needs.
$(RECBOLE)/ready: $(RECBOLE_PINS)
	$(PYTHON) -m venv $(RECBOLE)
	$(RECBOLE)/bin/python -m pip install --quiet "$$(grep '^torch==' requirements.lock)"
	$(RECBOLE)/bin/python -m pip install --quiet --no-deps --requirement $(RECBOLE_PINS)
	touch $@

setup: $(READY)

$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "receval needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

# Needs uv. Pins that still fit pyproject.toml are kept.
# torch's GPU libraries are left out: they differ between its builds, and each build pins its own.
lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock
	sed -i.old -E '/^(nvidia-|cuda-|triton)/d' requirements.lock && rm requirements.lock.old
