PYTHON ?= python3
BIN := .venv/bin
PYTEST := -m pytest --numprocesses auto --dist loadfile

.PHONY: demo test test-lowest check

demo: .venv/core
	$(BIN)/penchant fit examples/ratings.csv --item-attributes examples/films.csv -o .venv/demo.penchant
	$(BIN)/penchant recommend .venv/demo.penchant --user ann -n 5

test: .venv/dev
	$(BIN)/python $(PYTEST)

# The same tests, on the lowest version of each dependency that pyproject.toml allows.
test-lowest: .venv/dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct \
		-e ".[plot,serve,tune,cluster,sklearn,datasets,sql,test]"
	.venv/lowest/bin/python $(PYTEST)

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
