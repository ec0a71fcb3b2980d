PYTHON ?= python3
BIN = .venv/bin

.PHONY: run test setup lint bench

run: .venv/.run
	@$(BIN)/vokenlab up $(ARGS)

test: setup
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

setup: .venv/.dev

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: setup
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[sample]'
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[sample,dev]'
	@touch .venv/.run $@
