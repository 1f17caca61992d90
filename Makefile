# Each target first installs what it needs into .venv. ARGS goes to the tool behind it.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint envs/constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup --ignore tests/system
COG := $(BIN)/cog -P -I docs --verbosity=1
PAGES := README.md $(wildcard docs/*.md docs/*/*.md)

.PHONY: run test test-slow test-system lint format docs bench

run: .venv/.core
	$(BIN)/dgflow run $(ARGS)

test: .venv/.dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: .venv/.dev
	$(PYTEST) -m slow $(ARGS)

# Needs conda, SLURM's programs and Chromium; a test whose tool is missing is skipped.
test-system: .venv/.dev
	$(BIN)/pytest tests/system $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow/rules
	$(BIN)/snakemake --lint
	$(BIN)/lint-imports
	$(COG) --check --diff $(PAGES)
	$(BIN)/mkdocs build --strict

format: .venv/.dev
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .
	$(BIN)/snakefmt Snakefile workflow/rules

# Fills in the tables that come from reproduction/, and builds the manual into site/.
docs: .venv/.docs
	$(COG) -r $(PAGES)
	$(BIN)/mkdocs build --strict $(ARGS)

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml envs/constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.%: pyproject.toml envs/constraints.txt | $(BIN)/pip
	$(INSTALL) '.[$*]'
	touch $@
