PYTHON ?= python3
BIN := .venv/bin
# The JavaScript's linter needs Node.js. Without that it is skipped, except by .ci/run.
BIOME ?= $(if $(shell command -v npx),npx --yes @biomejs/biome@2.6.12,@echo "No Node.js; skipped: biome")

.PHONY: demo test bench

demo: .venv/.installed
	$(BIN)/ucrg demo

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) ci --error-on-warnings
	$(BIN)/pytest -n auto

bench: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed
