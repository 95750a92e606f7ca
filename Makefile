# Each target makes the virtual environment and builds the package into it, if it has to.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

NATIVE := $(shell find src_cython -type f)
CYTHON := $(filter %.pyx %.pxd %.pxi,$(NATIVE))

.PHONY: demo test lint bench clean

demo: $(VENV)/demo.built
	$(BIN)/fastml demo

test: lint
	$(BIN)/pytest $(ARGS)

# cython-lint looks for pycodestyle on the PATH.
lint: $(VENV)/dev.built
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(CYTHON)
	$(BIN)/mypy

# For one workload: make bench ARGS="-k mlp_wide"
bench: $(VENV)/bench.built
	$(BIN)/pytest benchmarks $(ARGS)

clean:
	rm -rf $(VENV) build dist *.egg-info
	find fastml -name '*.so' -delete

$(VENV)/bench.built: EXTRAS := [bench]
$(VENV)/dev.built: EXTRAS := [dev]

# The tests also run the 16-lane code compiled for AVX2, in case the machine lacks AVX-512.
ifeq ($(shell uname -m),x86_64)
$(VENV)/dev.built: export FASTML_BUILD_ISAS ?= baseline,avx2,avx512,avx2x16
endif

$(VENV)/%.built: pyproject.toml setup.py $(NATIVE) | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --editable ".$(EXTRAS)"
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
