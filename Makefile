PYTHON ?= python3
BIN := .venv/bin
# An older wheel needs no compiler, where the newest release has none for this machine.
INSTALL := $(BIN)/pip install --quiet --prefer-binary
TORCH ?= torch==2.13.0
# The JavaScript's linter needs Node.js. Without that it is skipped, except by .ci/run.
BIOME ?= $(if $(shell command -v npx),npx --yes @biomejs/biome@2.6.12,@echo "No Node.js; skipped: biome")

.PHONY: demo test test-torch bench

demo: .venv/.installed
	$(BIN)/ucrg demo

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) ci --error-on-warnings
	$(BIN)/pytest -n auto

# With the neural sources too. On Linux, PyTorch may bring several gigabytes of CUDA.
test-torch: .venv/.installed-dev
	$(INSTALL) '$(TORCH)'
	$(MAKE) test

bench: .venv/.installed
	$(INSTALL) --editable '.[bench]'
	$(BIN)/python -m benchmarks

# Not its python, which a venv has even if making it failed.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	"ucrg needs Python 3.11 or later. Name one, as in: make demo PYTHON=python3.13")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/.installed
