PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check

demo: .venv/core
	$(BIN)/penchant fit examples/ratings.csv --item-attributes examples/films.csv -o .venv/demo.penchant
	$(BIN)/penchant recommend .venv/demo.penchant --user ann -n 5

test: .venv/dev
	$(BIN)/pytest

check: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e ".[dev]"
	touch $@ .venv/core
