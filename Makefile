PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check
# Installed before the extra `ppo`, which would otherwise select the newest build, of several GB.
TORCH ?= torch==2.13.0
# The tests start many interpreters, and each would otherwise parse every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-all lint docs benchmark

demo: .venv/with-test
	$(BIN)/ccea demo

test: .venv/with-test
	$(BIN)/python -m pytest -q --numprocesses auto --dist worksteal

test-slow: .venv/with-test .venv/with-ppo
	$(BIN)/python -m pytest -q --numprocesses auto --dist worksteal -m slow

test-all: test test-slow

lint: .venv/with-test .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/with-docs
	$(BIN)/python -m sphinx --quiet --fail-on-warning docs build/site

benchmark: .venv/with-benchmark
	$(BIN)/python benchmarks/against_jax.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/torch: | $(BIN)/python
	$(PIP_INSTALL) $(TORCH)
	@touch $@

.venv/with-ppo: .venv/torch

# One marker file per installed extra.
.venv/with-%: setup.cfg | $(BIN)/python
	$(PIP_INSTALL) --editable ".[$*]"
	@touch $@
