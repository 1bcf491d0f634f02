PYTHON ?= python3
DATA ?= ../shared/streams
KAFKA ?=
BIN := .venv/bin
export STREAMNB_TEST_KAFKA_VERSION := $(KAFKA)
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: help demo test test-kafka lint test-wheel chaos accidents bench bench-accuracy bench-memory

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16

demo: .venv/has-core  ## a broker, a worker and generated traffic, with a live view
	$(BIN)/streamnb demo

test: .venv/has-dev  ## the tests, on the embedded broker
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

test-kafka: .venv/has-dev  ## the tests that also run on Apache Kafka (needs Java 17 and Maven; KAFKA=2.7.2 for another)
	$(BIN)/python tools/kafka.py pytest -q -m kafka

lint: .venv/has-dev  ## style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-wheel: .venv/has-core  ## builds a wheel and tries it elsewhere on the lowest versions that it allows
	sh .ci/wheel $(BIN)/python

chaos: .venv/has-dev  ## workers under random faults
	$(BIN)/python -m tools.chaos

accidents: .venv/has-dev  ## what drawn accidents cost in accuracy, on generated streams and those in DATA
	$(BIN)/python -m tools.accidents $(wildcard $(DATA)/*.jsonl.gz)

bench: .venv/has-bench  ## speed beside hand-built workers, on the streams in DATA
	$(BIN)/python tools/kafka.py python -m benchmarks.speed $(DATA)

bench-accuracy: .venv/has-core  ## accuracy and calibration on the streams in DATA
	$(BIN)/python -m benchmarks.accuracy $(DATA)

bench-memory: .venv/has-bench  ## the peak memory of the worker and the file commands under floods
	$(BIN)/python -m benchmarks.memory

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "streamnb needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/pip
	@echo "Installing streamnb into .venv"
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/has-dev .venv/has-bench: .venv/has-%: pyproject.toml | $(BIN)/pip
	@echo "Installing streamnb and its $* tools into .venv"
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable '.[$*]'
	@touch $@ .venv/has-core
