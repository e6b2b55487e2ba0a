# `make run` and `make test` need only Python. They take the one in .python-version if it is there.
# PYTHON=... chooses another; give that a VENV=... of its own.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
VENV ?= .venv
CONSTRAINTS := constraints.txt
INSTALL = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check

.PHONY: run test test-all lint reproduce gpu-check constraints supported-python

# make run ARGS="experiment=cora-gcn"
run: $(VENV)/installed
	$(VENV)/bin/nearhop train $(ARGS)

# make test ARGS="-k sweep"
test: $(VENV)/installed-test
	$(VENV)/bin/python -m pytest -n 2 $(ARGS)

# With the slow cases too: whole grids of models and settings, and a rehearsal of the GPU check.
test-all:
	$(MAKE) test ARGS="-m '' $(ARGS)"

lint: $(VENV)/installed-test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy src
	$(VENV)/bin/lint-imports --no-cache --no-logo

# Every table and plot of the docs, into a new folder of outputs/. QUICK=1 takes minutes, not hours.
reproduce: $(VENV)/installed
	PYTHONPATH=experiments $(VENV)/bin/python -m reproduce $(if $(filter-out 0,$(QUICK)),--quick) $(ARGS)

# Test and time the GPU kernels. It installs nothing: PYTHON must have a JAX that sees the card.
gpu-check: PYTHON = python3
gpu-check:
	PYTHONPATH=experiments$${PYTHONPATH:+:$$PYTHONPATH} $(PYTHON) -m gpu_check $(ARGS)

# Pin the newest versions of everything.
constraints: supported-python
	$(PYTHON) -m venv --clear build/constraints
	build/constraints/bin/python -m pip install --quiet --disable-pip-version-check -e '.[test]'
	build/constraints/bin/python -m pip freeze --exclude-editable > $(CONSTRAINTS)

$(VENV)/installed: pyproject.toml $(CONSTRAINTS) | supported-python
	@echo "Installing nearhop in $(VENV), which takes a few minutes the first time"
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -c $(CONSTRAINTS) -e .
	@touch $@

$(VENV)/installed-test: $(VENV)/installed
	$(INSTALL) -c $(CONSTRAINTS) -e '.[test]'
	@touch $@

supported-python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || \
	{ echo "nearhop needs Python 3.14 or later; choose one with PYTHON=..." >&2; exit 1; }
