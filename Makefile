PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check
# Only what is imported gets compiled, and it is kept for the next process.
unexport PYTHONDONTWRITEBYTECODE
# The folder of real data sets, and the rows to measure (all unfinished ones if empty).
DATA ?= ../shared/data
ROWS ?=

.PHONY: demo test quick lint bench docs

demo: .venv/installed
	rm -rf build/demo
	$(BIN)/crowdveil demo -o build/demo

# Each process takes a run of neighbouring tests, so that few files' fixtures are made twice.
quick: SELECTED := -m "not slow"
test quick: .venv/dev
	$(BIN)/python tests/support/browser.py
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest $(SELECTED) --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/oxlint --deny-warnings src
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs
	$(BIN)/mkdocs build --strict

bench: .venv/bench
	$(BIN)/python -m benchmarks --data "$(DATA)" $(ROWS)

.venv/created:
	$(PYTHON) -m venv .venv
	$(PIP) "pip>=25.1"
	touch $@

.venv/installed: pyproject.toml | .venv/created
	$(PIP) --editable .
	touch $@

.venv/dev .venv/bench .venv/docs: pyproject.toml | .venv/created
	$(PIP) --editable ".[all]" --group $(@F)
	touch .venv/installed $@
