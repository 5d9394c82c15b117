export PYTHONPATH := $(CURDIR)/plugins
BIN := .dev/python/bin
STACK := $(BIN)/python -m dev.stack
# Ends a recipe: says which servers were left running, and keeps the exit status of what came before.
THEN_STATUS := ; result=$$?; $(STACK) status; exit $$result

# Tests wait for servers much of the time, so there is one worker more than a small machine has cores.
WORKERS ?= 3
PYTEST := $(BIN)/pytest --tb=short

.PHONY: setup embed demo check test test-unit test-all lint bench chaos scale-out up down

setup:
	@python3 -m dev.bootstrap

demo: setup
	@$(BIN)/python -m dev.demo $(THEN_STATUS)

check:
	@$(MAKE) --no-print-directory --keep-going --jobs=2 --output-sync lint test-unit

test-unit: setup
	@$(PYTEST) -n 2 -m "not slow" tests/unit

test: setup
	@ROWFERRY_QUICK_SERVERS=1 $(PYTEST) -n $(WORKERS) -m "not slow" $(THEN_STATUS)

# PyTorch is too large for `make setup`.
embed: setup
	@$(BIN)/uv pip install --quiet --python $(BIN)/python --cache-dir .dev/cache/uv 'sentence-transformers>=5'

test-all: embed
	@$(PYTEST) -n $(WORKERS) $(THEN_STATUS)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	@$(STACK) stop_quick
	@$(BIN)/python -m benchmarks $(ARGS) $(THEN_STATUS)

chaos: setup
	@$(BIN)/python -m dev.chaos $(ARGS) $(THEN_STATUS)

scale-out: setup
	@$(BIN)/python -m dev.scale_out $(ARGS) $(THEN_STATUS)

up: setup
	@$(STACK) up

down:
	@if [ -d .dev/supervisor ]; then $(STACK) down; fi
	@echo "No server is running."
