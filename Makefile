# `make run` and `make test` need only Python. PYTHON=python3.12 chooses another, with its own VENV.
PYTHON ?= python3
VERSION := $(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')
VENV ?= $(if $(filter python3,$(PYTHON)),.venv,.venv-$(VERSION))
CONSTRAINTS := constraints/$(if $(filter 3.11,$(VERSION)),3.11,3.12).txt
INSTALL = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check

.PHONY: run test lint gpu-check constraints supported-python

# make run ARGS="experiment=cora-gcn"
run: $(VENV)/installed
	$(VENV)/bin/nearhop train $(ARGS)

# make test ARGS="-k sweep"
test: $(VENV)/installed-test
	$(VENV)/bin/python -m pytest -n 2 $(ARGS)

lint: $(VENV)/installed-test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy src

# Test and time the GPU kernels. It installs nothing: PYTHON must have a JAX that sees the card.
gpu-check:
	PYTHONPATH=experiments$${PYTHONPATH:+:$$PYTHONPATH} $(PYTHON) -m gpu_check $(ARGS)

# Pin the newest versions for this Python. Run it under 3.11 and under 3.12.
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
	$(if $(filter 3.11 3.12 3.13,$(VERSION)),@:,$(error nearhop needs Python 3.11 to 3.13, \
	and $(PYTHON) is $(or $(VERSION),missing); choose another with PYTHON=python3.12))
