# Each target makes the virtual environment and builds the package into it, if it has to.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

NATIVE := $(shell find src_cython -type f)
CYTHON := $(filter %.pyx %.pxd %.pxi,$(NATIVE))

.PHONY: demo test lint docs sanitize aarch64 bench clean

demo: $(VENV)/demo.built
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
lint: $(VENV)/dev.built
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(CYTHON)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/dev.built
	$(BIN)/mkdocs build --site-dir build/site

sanitize aarch64: $(VENV)/dev.built
	tools/$@.sh $(ARGS)

# For one workload: ARGS="-k mlp_wide". SAVE=run.json keeps a run, and AGAINST=run.json fails if any
# workload is slower than in that run by more than SLOWER. A stopped run goes on from where it was.
SLOWER ?= 25%
bench: $(VENV)/bench.built
	$(BIN)/python -m benchmarks $(ARGS) $(if $(SAVE),--save=$(SAVE)) \
		$(if $(AGAINST),--against=$(AGAINST) --slower=$(SLOWER))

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
