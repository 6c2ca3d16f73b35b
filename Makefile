PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
FLOORS := .venv/floors
# A build would compile with the newest Numba, and not with the locked one.
export HATCH_BUILD_NO_HOOKS := 1
# Newer releases of click and pyparsing warn about the oldest typer and matplotlib.
FLOORS_TOOLS := pytest pytest-xdist odfpy openpyxl polars scikit-learn "click<8.3" "pyparsing<3.3"
FLOORS_TESTS := tests/tables tests/io/test_read.py tests/io/test_labelled.py tests/cli/test_study.py tests/cluster/test_gathering.py

.PHONY: setup demo test bounds floors lint docs bench lock

setup: $(READY)  # Compiles the modules and a study's kernels, as `pip install` does.
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m fhat.studies.rehearsal

$(READY): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r requirements.lock
	HATCH_BUILD_NO_HOOKS=1 $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --editable .
	touch $@

demo: setup
	$(BIN)/fhat study src/fhat/tables/data/Hitters.csv --target Salary --out demo

test: $(READY)
	$(BIN)/python -m pytest --numprocesses auto --quiet

bounds: $(READY)  # Kernels do not check their indices, except here.
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest --numprocesses auto --quiet tests/test_kernels.py

floors: $(READY)  # The main job and a slice of the tests, on the oldest versions that we allow.
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(FLOORS)
	$(BIN)/uv pip install --quiet --python $(FLOORS) --resolution lowest-direct --requirements pyproject.toml --extra cluster
	$(BIN)/uv pip install --quiet --python $(FLOORS) --editable . $(FLOORS_TOOLS)
	$(FLOORS)/bin/fhat study src/fhat/tables/data/Hitters.csv --target Salary --out $(FLOORS)/study
	$(FLOORS)/bin/fhat predict $(FLOORS)/study src/fhat/tables/data/Hitters.csv --out $(FLOORS)/predicted.csv
	$(FLOORS)/bin/python -m pytest --numprocesses auto --quiet $(FLOORS_TESTS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

bench: $(READY)  # needs micromamba, for R
	benchmarks/install-peers
	$(BIN)/python benchmarks/race.py

lock:
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock
