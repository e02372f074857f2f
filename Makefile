PYTHON ?= python3
PYTEST_OPTIONS ?=

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
SERVERS := minio-server kubernetes-server=1.34 kubernetes-client=1.34 etcd
AZURITE := azurite@3.35.0

export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)

.PHONY: help setup demo test test-full test-install lint docs

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /make \1: /p' Makefile

setup: .venv/.dev-installed .tools/.installed .venv/.azurite-installed ## Install the project, its test tools and the servers that tests use

demo: .venv/.installed ## Train on a generated family graph, and ask the model about it
	$(BIN)/dist-rte train --out runs/demo
	$(BIN)/dist-rte predict runs/demo --head 'Felix Okafor' --relation parent_of --top 5 --known
	$(BIN)/dist-rte predict runs/demo --head 'Felix Okafor' --relation child_of --top 5 --known
	$(BIN)/dist-rte predict runs/demo --relation grandparent_of --tail 'Felix Okafor' --top 5 --known

test: setup ## Run the quick tests, for each change
	$(BIN)/pytest -m "not slow" --numprocesses auto --maxprocesses 4 --dist loadfile $(PYTEST_OPTIONS)

test-full: setup ## Run all tests
	$(BIN)/pytest $(PYTEST_OPTIONS)

test-install: .venv/.dev-installed .venv/wheels ## Test a wheel and a git install in new environments
	DIST_RTE_WHEELS='$(CURDIR)/.venv/wheels' $(BIN)/pytest tests/packaging $(PYTEST_OPTIONS)

docs: .venv/.installed ## Make docs/settings.md from the code
	$(BIN)/python -m docs.make_settings

lint: .venv/.dev-installed ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.dev-installed: .venv/.installed
	$(INSTALL) '.[dev]'
	@touch $@

.venv/wheels: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip download --quiet --constraint constraints.txt --dest $@ . setuptools
	@touch $@

.tools/.installed:
ifneq ($(shell command -v micromamba),)
	micromamba create --yes --quiet --prefix '$(CURDIR)/.tools' --override-channels --channel conda-forge $(SERVERS)
	@touch $@
else
	@echo 'micromamba is not on PATH, so MinIO and Kubernetes were not installed.'
	@echo 'Tests that use S3, and those in tests/k8s, will skip unless their servers are on PATH.'
endif

.venv/.azurite-installed: | $(BIN)/python
ifneq ($(shell command -v npm),)
	npm install --global --prefix '$(CURDIR)/.venv' --ignore-scripts --no-audit --no-fund --loglevel error $(AZURITE)
	@touch $@
else
	@echo 'npm is not on PATH, so Azurite was not installed. Tests that use Azure will skip.'
endif
