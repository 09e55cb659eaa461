PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-fast check test-oldest gpu-check

# Pass options as: make run ARGS="--preset quick"
run: .venv/.installed
	$(BIN)/python run_all.py $(ARGS)

# Idle OpenMP threads spin by default, which starves the other process.
PYTEST := OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadfile

# The tests start many processes, which would otherwise each compile every module that they import.
unexport PYTHONDONTWRITEBYTECODE

test: .venv/.dev-installed
	$(MAKE) --jobs 2 check .venv/.compiled
	$(PYTEST)

# One tiny run fills Numba's cache, so that the test processes need not each do so.
.venv/.compiled: .venv/.dev-installed
	HF_HUB_OFFLINE=1 $(BIN)/python run_all.py --data competition/sample --config tests/tiny.toml --vectors train \
		--threads 1 --out .venv/warm-up/out --cache .venv/warm-up/cache >/dev/null
	rm -r .venv/warm-up
	touch $@

test-fast: .venv/.dev-installed
	$(PYTEST) -m "not slow"

# The tests again, with the oldest release of each dependency that pyproject.toml admits.
test-oldest: .venv/.dev-installed
	$(BIN)/uv venv --clear --python $(BIN)/python .venv/oldest
	$(BIN)/uv pip install --python .venv/oldest --resolution lowest-direct -e ".[dev]"
	.venv/oldest/bin/python -m pytest

# Uses the Python at hand, so that a notebook's own PyTorch is the one checked.
gpu-check:
	$(PYTHON) -m benchmarks.gpu_check $(ARGS)

check: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	touch $@

# pip finds PyTorch wherever it is configured to, and uv installs the rest several times faster.
.venv/.dev-installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-deps --no-compile uv -r requirements.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python -r requirements.txt -e ".[dev]"
	touch .venv/.installed $@
