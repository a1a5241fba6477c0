PYTHON ?= python3
BIN := .venv/bin
# NVIDIA's compiler (720 MB) has a folder of its own, so that nothing else loads JAX's CUDA plugin.
CUDA := .venv/cuda
JAXLIB = $(shell $(BIN)/python -c 'import jaxlib; print(jaxlib.__version__)')

.PHONY: run test lint gpu-check gpu-bundle

run: .venv/installed
	$(BIN)/python train.py

test: .venv/installed-dev
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

gpu-check: $(CUDA)/installed
	JAX_PLATFORMS=cpu PYTHONPATH=$(CUDA) $(BIN)/python -m benchmarks.gpu.check $(ONLY)

gpu-bundle: | $(BIN)/python
	$(BIN)/python -m benchmarks.gpu.bundle $(DATA)

$(CUDA)/installed: .venv/installed
	rm -rf $(CUDA)
	$(BIN)/python -m pip install --quiet --no-compile --no-deps --target $(CUDA) \
		jax-cuda13-plugin==$(JAXLIB) jax-cuda13-pjrt==$(JAXLIB) \
		'nvidia-cuda-nvcc==13.*' 'nvidia-nvvm==13.*' 'nvidia-cuda-runtime==13.*'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
