# Each target makes the virtual environment and builds the package into it, if it has to.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/pip install --disable-pip-version-check

NATIVE := $(shell find src_cython -type f)
CYTHON := $(filter %.pyx %.pxd %.pxi,$(NATIVE))

.PHONY: demo test lint docs sanitize aarch64 oldest wheel bench clean

demo: $(VENV)/built
	$(BIN)/fastml demo

# A process for each core, and then the tests that watch the clock, on a quiet machine.
test: lint docs
ifdef ARGS
	$(BIN)/pytest $(ARGS)
else
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal -m "not alone"
	$(BIN)/pytest -m alone
endif

# cython-lint looks for pycodestyle on the PATH.
lint: $(VENV)/dev.extra
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(CYTHON)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/dev.extra
	$(BIN)/mkdocs build --site-dir build/site

sanitize aarch64 oldest: $(VENV)/dev.extra
	tools/$@.sh $(ARGS)

wheel:
	PYTHON=$(PYTHON) tools/wheel.sh

# For one workload: ARGS="-k mlp_wide". SAVE=run.json keeps a run, and AGAINST=run.json fails if any
# workload is slower than in that run by more than SLOWER. A stopped run goes on from where it was.
SLOWER ?= 25%
bench: $(VENV)/bench.extra
	$(BIN)/python -m benchmarks $(ARGS) $(if $(SAVE),--save=$(SAVE)) \
		$(if $(AGAINST),--against=$(AGAINST) --slower=$(SLOWER))

clean:
	rm -rf $(VENV) build dist *.egg-info
	find fastml -name '*.so' -delete

# One build serves every target. It has the instruction sets that this CPU can run: without
# AVX-512, the tests run the 16-lane code compiled for AVX2.
ifeq ($(shell uname -m),x86_64)
WIDEST := $(if $(shell grep -ls avx512f /proc/cpuinfo),avx512,avx2x16)
$(VENV)/built: export FASTML_BUILD_ISAS ?= baseline,avx2,$(WIDEST)
endif

$(VENV)/built: pyproject.toml setup.py $(NATIVE) | $(BIN)/pip
	$(PIP) --editable .
	touch $@

# By its name, pip finds the package installed, and adds the extra without compiling again.
$(VENV)/dev.extra $(VENV)/bench.extra: $(VENV)/%.extra: $(VENV)/built
	$(PIP) "fastml-engine[$*]"
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
