PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PEERS := build/peers
WITH_DACE := build/with-dace
EXAMPLES := $(dir $(wildcard examples/*/kernel.py))
KERNELS ?= $(EXAMPLES) $(wildcard benchmarks/kernels/*/)
APPLICATIONS ?= $(wildcard benchmarks/unseen/*/)
TUNED ?= $(wildcard benchmarks/applications/*/)
# Real programs that are not ours to ship. The benchmarks use those that are there.
SHARED ?= ../shared
PUBLIC ?= $(SHARED)/corpus/public
RAW := $(wildcard $(KERNELS:%=%/dace2_raw.sdfg) $(PUBLIC)/icon_velocity.sdfgz)
CLOUDSC := $(wildcard $(PUBLIC)/cloudsc_simplified.sdfgz)
MUTATED ?= $(wildcard $(KERNELS:%=%/dace2.sdfg) $(KERNELS:%=%/docc.json))
LARGE := $(addprefix --large ,$(CLOUDSC))

.PHONY: help setup demo test test-long lint test-peers bench bench-commands bench-simplify bench-optimize bench-model bench-tools bench-verify bench-recipes bench-jit bench-gpu-counts bench-mpi bench-tuning gpu-check bytecode links clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-15s %s\n", $$1, $$2}' Makefile

setup: $(VENV)/.installed ## Install the locked dependencies and sdfgtool into .venv

demo: setup ## Load a DaCe file, transform it, build it and time it
	PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/demo.sh

# The tests start hundreds of commands, and with PYTHONDONTWRITEBYTECODE each would compile the package anew.
bytecode: setup
	$(BIN)/python -m compileall -q sdfgtool transforms backends

test: bytecode ## Run the tests
	$(BIN)/pytest -q -n auto

test-long: bytecode $(WITH_DACE)/.installed ## Run the tests that `make test` leaves out: jit, the manual's commands, installs, the vendors' compilers
	PYTHONPATH="$$(echo "$(abspath $(WITH_DACE))"/lib/*/site-packages)" $(BIN)/pytest -q -n auto --long -m long

# The package laid out as installed, for what cannot follow pyproject's package-dir or runs without an install.
links:
	rm -rf build/installed && mkdir -p build/installed
	cp -rs "$(CURDIR)/sdfgtool" build/installed/
	cp -rs "$(CURDIR)/transforms" "$(CURDIR)/backends" "$(CURDIR)/recipes" build/installed/sdfgtool/

lint: setup links ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/installed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy -p sdfgtool
	cd build/installed && ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

test-peers: setup $(PEERS)/docc/.installed $(PEERS)/dace/.installed $(PEERS)/dace1/.installed ## Have DaCe and docc run our exports; needs clang-19, OpenBLAS and LAPACKE
	DOCC_PYTHON="$(abspath $(PEERS))/docc/bin/python" DOCC_BACKEND_COMPILER=$${DOCC_BACKEND_COMPILER:-clang++-19} \
		DACE_PYTHON="$(abspath $(PEERS))/dace/bin/python" DACE1_PYTHON="$(abspath $(PEERS))/dace1/bin/python" \
		$(BIN)/pytest -q -n auto --long tests/transforms/test_docc_recipes.py tests/peers
	EXTRAS=1 $(BIN)/pytest -q -n auto --long tests/manual/test_install.py -k extra

bench: bench-commands bench-simplify bench-optimize bench-model bench-tools bench-verify ## Measure: the six targets below

bench-commands: setup $(PEERS)/dace/.installed ## validate, build, the bundled recipes and calls, beside DaCe, OpenBLAS and Numba
	$(BIN)/python benchmarks/beside_dace.py --dace-python $(PEERS)/dace/bin/python $(EXAMPLES)
	$(BIN)/python benchmarks/recipes.py --dace-python $(PEERS)/dace/bin/python
	$(BIN)/python benchmarks/calls.py
	$(BIN)/python benchmarks/fourier.py

bench-simplify: setup $(PEERS)/dace/.installed ## Loading and simplifying beside DaCe, and growth with size
	$(BIN)/python benchmarks/simplify.py --dace-python $(PEERS)/dace/bin/python $(LARGE) $(RAW)

bench-optimize: setup ## optimize beside DaCe, docc, Numba and NumPy; KERNELS names other kernel folders
	mkdir -p build
	env -u OPENBLAS_CORETYPE $(BIN)/python benchmarks/optimizer.py $(LARGE) $(KERNELS)
	SDFGTOOL="$(CURDIR)/$(BIN)/sdfgtool" $(BIN)/python benchmarks/peers.py --json build/peers.json $(KERNELS)
	SDFGTOOL="$(CURDIR)/$(BIN)/sdfgtool" $(BIN)/python benchmarks/peers.py $(APPLICATIONS)
	$(BIN)/python benchmarks/threads.py
	$(BIN)/python benchmarks/chart.py build/peers.json build/speedups.svg

bench-model: setup ## How good the model's picks are, what optimize makes slower, and its growth with size
	env -u OPENBLAS_CORETYPE $(BIN)/python benchmarks/regret.py --seed 4
	env -u OPENBLAS_CORETYPE $(BIN)/python benchmarks/slowdowns.py $(KERNELS)
	$(BIN)/python benchmarks/growth.py

bench-tools: setup ## The time of analyze and view, and the accuracy of profile; needs Chromium
	$(BIN)/python benchmarks/analysis.py $(or $(CLOUDSC),$(EXAMPLES:%=%dace2.sdfg))
	$(BIN)/python benchmarks/algebras.py $(or $(CLOUDSC),examples/cholesky/dace2.sdfg)
	$(BIN)/python benchmarks/viewing.py $(or $(CLOUDSC),examples/hdiff/dace2.sdfg)
	env -u OPENBLAS_CORETYPE $(BIN)/python benchmarks/profiling.py
	$(BIN)/python benchmarks/gate.py

bench-verify: setup ## How many seeded mutations verify misses; MUTATED names other programs
	$(BIN)/python benchmarks/mutations.py $(LARGE) $(MUTATED)

bench-recipes: setup ## How many recorded recipes outlast seeded edits; EDITED names other folders of kernels
	$(BIN)/python benchmarks/edited_recipes.py --seed $(or $(SEED),90417) $(EDITED)

bench-jit: $(WITH_DACE)/.installed ## First calls under jit beside Numba, and warm starts
	env -u PYTHONDONTWRITEBYTECODE PYTHONPATH="$$(echo "$(abspath $(WITH_DACE))"/lib/*/site-packages)" \
		$(BIN)/python benchmarks/first_calls.py $(KERNELS)

bench-gpu-counts: setup ## What the emulator and ptxas say of the GPU code for KERNELS
	$(BIN)/python benchmarks/kernel_counts.py $(KERNELS:%=%/dace2.sdfg)

bench-mpi: setup ## The heat equation on two ranks, beside two threads
	$(BIN)/python benchmarks/ranks.py

bench-tuning: setup ## What tuning gains over optimize, and what its database gives to copies; TUNED names other folders
	env -u OPENBLAS_CORETYPE $(BIN)/python benchmarks/tuning.py tune $(TUNED)
	env -u OPENBLAS_CORETYPE $(BIN)/python benchmarks/tuning.py judge $(TUNED)

gpu-check: links ## Check and time GPU code beside CuPy and DaCe, in PYTHON as it is; WHEELS names a folder with what that lacks
	$(if $(WHEELS),$(PYTHON) -m pip install --quiet --no-index --no-deps --target build/installed "$(WHEELS)"/*.whl)
	PYTHONPATH="$(CURDIR)/build/installed$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON) benchmarks/gpu_check.py \
		--shared "$(SHARED)" $(GPU_CHECK) $(KERNELS)

.PHONY: test-cublas test-gt4py bench-gt4py
test-peers: test-cublas test-gt4py

test-cublas: setup $(PEERS)/cublas/.installed ## The part of test-peers that holds our calls against NVIDIA's wheel; needs nvcc
	PYTHONPATH="$$(echo "$(abspath $(PEERS))"/cublas/lib/*/site-packages)" $(BIN)/pytest -q tests/gpu/test_libraries.py -k real_cublas

test-gt4py: $(PEERS)/gt4py/.installed ## The part of test-peers that runs GT4Py and icon4py on our backends
	PYTHONPATH=benchmarks $(PEERS)/gt4py/bin/python -m pytest -q -W ignore::UserWarning tests/peers/gt4py_backends

bench-gt4py: $(PEERS)/gt4py/.installed ## Calls and builds beside GT4Py's CPU backends, whose first builds take long
	$(PEERS)/gt4py/bin/python -O benchmarks/beside_gt4py.py

clean: ## Remove .venv and all that was built
	rm -rf $(VENV) build

$(VENV)/.installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@

# What DaCe needs beyond .venv, which stays without it.
$(WITH_DACE)/.installed: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --no-warn-script-location --constraint requirements.lock --prefix $(@D) \
		dace==2.0.0b2
	touch $@

# Each peer gets an environment of its own, from its dependency group.
$(PEERS)/%/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'pip>=25.1'
	$(@D)/bin/python -m pip install --quiet --group $*
	touch $@

# GT4Py needs Python 3.12 or later. icon4py comes without its dependencies, since it pins an older GT4Py.
GT4PY_PYTHON ?= python3.12
$(PEERS)/gt4py/.installed: pyproject.toml
	$(GT4PY_PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'pip>=25.1'
	$(@D)/bin/python -m pip install --quiet --group gt4py --editable '.[gt4py]'
	$(@D)/bin/python -m pip install --quiet --no-deps --group icon4py
	touch $@
