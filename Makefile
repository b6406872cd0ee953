# Each target makes the virtual environment that it needs. To pick the extra: make lab CUDA=cu12
PYTHON ?= python3
CUDA ?= $(shell $(PYTHON) scripts/cuda_extra.py)
CUDA := $(CUDA)

VENV := .venv-$(CUDA)
# The tests run against the oldest releases that are supported.
OLDEST := .venv-oldest
OLDEST_PINS := 'nvidia-nvshmem-cu13==3.4.5' 'cuda-toolkit[nvcc,nvvm,curand]==13.0.*' 'cuda-python==13.0.*'
# cuda.core 1.3 refuses to import with that cuda-python, and pip cannot tell.
OLDEST_PINS += 'cuda-core==1.2.*'
# Some also run against $(VENV), and against a bare install, with no NVSHMEM, the newest CUDA,
# and the oldest IPython and ipywidgets.
BARE := .venv-bare
BARE_PINS := 'ipython==7.34.*' 'ipykernel==6.17.*' 'numpy==1.26.*; python_version < "3.13"' 'tree-sitter==0.25.*'
# cuTile needs a newer CUDA than the oldest, and brings nvcc, which the bare install must lack.
TILES := .venv-tiles
ON_THE_CPU := -m 'not gpu' -k 'not nvcc' tests/behaviour/test_cases.py tests/test_wheel.py
LINKING := $(foreach name,detection device_api shortcuts signatures,tests/compiler/test_$(name).py)
RUNNER := hatchling nbval psutil pytest pytest-timeout pytest-xdist
# pip copies the JupyterLab extension, even in an editable install.
INSTALLED := pyproject.toml Makefile $(shell find labextension -type f)
# Most of what is installed is never imported, and compiling it would double the time.
PIP_FLAGS := --quiet --no-compile
# So each module is compiled when it is first imported, and that has to be kept.
unexport PYTHONDONTWRITEBYTECODE
PYTEST = -m pytest --numprocesses $(if $(shell command -v nvidia-smi),0,auto) --dist worksteal
# In CI, pytest would put each failure's whole output in the summary, and hide the other failures.
PYTEST += --force-short-summary

.PHONY: demo lab test test-slow test-full test-install test-clusters environments lint bench notebooks

demo: $(VENV)/ready
	$(VENV)/bin/nvshmem-lab doctor
	$(VENV)/bin/ipython --no-banner scripts/demo.ipy

lab: $(VENV)/ready
	$(VENV)/bin/pip install $(PIP_FLAGS) --editable '.[$(CUDA),lab,cluster,triton,numba]'
	$(VENV)/bin/jupyter lab notebooks

test: $(OLDEST)/ready
	$(OLDEST)/bin/python $(PYTEST) $(FLAGS) -m 'not slow'

test-slow:
	$(MAKE) --jobs environments
	$(OLDEST)/bin/python $(PYTEST) $(FLAGS) -m slow
	$(VENV)/bin/python $(PYTEST) $(FLAGS) $(ON_THE_CPU) $(LINKING)
	$(VENV)/bin/python -m pytest tests/machines -k cuda_12
	$(BARE)/bin/python $(PYTEST) $(ON_THE_CPU) tests/behaviour/test_cuda.py tests/behaviour/test_views.py tests/views/test_numbers.py
	$(TILES)/bin/python -m pytest tests/behaviour/test_cutile.py

test-full:
	$(MAKE) test test-slow FLAGS=--exhaustive

test-install:
	PYTHON=$(PYTHON) scripts/try_installs.sh

# As root, with the packages that docs/clusters.md names. The namespaces have no route out.
test-clusters: $(OLDEST)/ready
	unshare --net --uts --mount $(OLDEST)/bin/python -m pytest tests/cluster/hosts

environments: $(VENV)/ready $(OLDEST)/ready $(BARE)/ready $(TILES)/ready

lint: $(OLDEST)/ready
	$(OLDEST)/bin/ruff check .
	$(OLDEST)/bin/ruff format --check .
	$(OLDEST)/bin/clang-format --dry-run --Werror $(shell find nvshmem_lab -name '*.cu*' -o -name '*.cpp' -o -name '*.h')
	$(OLDEST)/bin/mypy
	$(OLDEST)/bin/lint-imports

bench: $(VENV)/ready
	$(VENV)/bin/pip install $(PIP_FLAGS) --editable '.[$(CUDA),bench]'
	for name in edit_latency programs round_trips sequences by_hand recovery loading views cpu_backend large_kernels checker crashes soak; do \
		echo "== $$name"; $(VENV)/bin/python benchmarks/$$name.py || exit; done

notebooks: $(OLDEST)/ready
	$(OLDEST)/bin/python scripts/refresh_notebooks.py notebooks/*.ipynb

$(VENV)/ready: $(INSTALLED)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install $(PIP_FLAGS) --editable '.[$(CUDA)]' $(RUNNER)
	touch $@

$(OLDEST)/ready: $(INSTALLED)
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/pip install $(PIP_FLAGS) --editable '.[cu13,test,lint,browser,cluster,triton,numba,programs]' mpi4py $(OLDEST_PINS)
	touch $@

$(BARE)/ready: $(INSTALLED)
	$(PYTHON) -m venv $(BARE)
	$(BARE)/bin/pip install $(PIP_FLAGS) --editable . $(RUNNER) $(BARE_PINS)
	$(BARE)/bin/pip install $(PIP_FLAGS) --no-deps 'ipywidgets==7.7.*' ipython_genutils
	touch $@

$(TILES)/ready: $(INSTALLED)
	$(PYTHON) -m venv $(TILES)
	$(TILES)/bin/pip install $(PIP_FLAGS) --editable '.[cutile]' $(RUNNER)
	touch $@
