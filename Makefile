PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test check

# Pass options as: make run ARGS="--preset quick"
run: .venv/.installed
	$(BIN)/python run_all.py $(ARGS)

test: check
	$(BIN)/pytest

check: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	touch $@

.venv/.dev-installed: .venv/.installed
	$(BIN)/python -m pip install --quiet -r requirements.txt -e ".[dev]"
	touch $@
