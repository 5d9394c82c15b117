export PYTHONPATH := $(CURDIR)/plugins
BIN := .dev/python/bin
STACK := $(BIN)/python -m dev.stack
# Ends a recipe: says which servers were left running, and keeps the exit status of what came before.
THEN_STATUS := ; result=$$?; $(STACK) status; exit $$result

.PHONY: setup embed demo test test-all test-all-stopping test-all-airflow test-all-rest lint bench chaos scale-out up down

setup:
	@python3 -m dev.bootstrap

demo: setup
	@$(BIN)/python -m dev.demo $(THEN_STATUS)

test: setup
	@echo 'Slow tests left out here (`make test-all` runs them):'
	@$(BIN)/pytest -m slow --collect-only -q | grep :: || echo none
	@$(BIN)/pytest -m "not slow" $(THEN_STATUS)

# PyTorch is too large for `make setup`.
embed: setup
	@$(BIN)/uv pip install --quiet --python $(BIN)/python --cache-dir .dev/cache/uv 'sentence-transformers>=5'

# Every test, in three parts that `make -j3 test-all` runs side by side. Those that stop a server share one.
STOPPING_TESTS := tests/ends tests/security tests/versions tests/test_benchmarks.py tests/cli tests/dih
AIRFLOW_TESTS := tests/airflow_dags tests/page tests/test_older_airflow.py tests/test_package.py tests/test_scale_out.py

test-all: test-all-stopping test-all-airflow test-all-rest
	@$(STACK) status

test-all-stopping: embed
	@$(BIN)/pytest $(STOPPING_TESTS)

test-all-airflow: embed
	@$(BIN)/pytest $(AIRFLOW_TESTS)

test-all-rest: embed
	@$(BIN)/pytest $(addprefix --ignore=,$(STOPPING_TESTS) $(AIRFLOW_TESTS))

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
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
