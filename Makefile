# Each target makes the virtual environment that it needs. For a CUDA 13 driver: make lab CUDA=cu13
CUDA ?= cu12
PYTHON ?= python3

VENV := .venv-$(CUDA)
# The tests also run against the oldest releases that are supported.
OLDEST := .venv-oldest
OLDEST_PINS := 'nvidia-nvshmem-cu13==3.4.5' 'cuda-toolkit[nvcc,nvvm,curand]==13.0.*' 'cuda-python==13.0.*'
# And against a bare install of the newest, which has no NVSHMEM.
BARE := .venv-bare
ON_THE_CPU := -m 'not gpu' -k 'not nvcc' tests/behaviour/test_cases.py tests/notebook/test_tutorials.py
PYTEST = -m pytest --numprocesses $(if $(shell command -v nvidia-smi),0,auto) --dist worksteal

.PHONY: demo lab test test-full lint bench notebooks

demo: $(VENV)/ready
	$(VENV)/bin/nvshmem-lab doctor
	$(VENV)/bin/ipython --no-banner scripts/demo.ipy

lab: $(VENV)/ready
	$(VENV)/bin/pip install --quiet --editable '.[$(CUDA),lab]'
	$(VENV)/bin/jupyter lab notebooks

test: $(VENV)/ready $(OLDEST)/ready $(BARE)/ready
	$(OLDEST)/bin/python $(PYTEST) $(FLAGS)
	$(VENV)/bin/python $(PYTEST) $(FLAGS) $(ON_THE_CPU) tests/compiler
	$(BARE)/bin/python $(PYTEST) $(ON_THE_CPU) tests/behaviour/test_cuda.py

test-full:
	$(MAKE) test FLAGS=--exhaustive

lint: $(OLDEST)/ready
	$(OLDEST)/bin/ruff check .
	$(OLDEST)/bin/ruff format --check .
	$(OLDEST)/bin/clang-format --dry-run --Werror $(shell find nvshmem_lab -name '*.cu*')
	$(OLDEST)/bin/mypy
	$(OLDEST)/bin/lint-imports

bench: $(VENV)/ready
	$(VENV)/bin/pip install --quiet --editable '.[$(CUDA),bench]'
	for name in cpu_backend checker crashes soak edit_latency recovery; do \
		$(VENV)/bin/python benchmarks/$$name.py || exit; done

notebooks: $(VENV)/ready
	$(VENV)/bin/python scripts/refresh_notebooks.py notebooks/*.ipynb

$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable '.[$(CUDA),test]'
	touch $@

$(OLDEST)/ready: pyproject.toml Makefile
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/pip install --quiet --editable '.[cu13,test,lint,browser,cluster]' mpich mpi4py $(OLDEST_PINS)
	touch $@

$(BARE)/ready: pyproject.toml
	$(PYTHON) -m venv $(BARE)
	$(BARE)/bin/pip install --quiet --editable '.[test]'
	touch $@
