# h5py and onnxruntime have no build for Python 3.15 yet, so .python-version names 3.14, which is used if it is there.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
EXTRAS := tables cells images text molecules video report onnx tensorboard

.PHONY: demo test test-newest test-lowest test-avx2 docs

demo: .venv/.installed
	$(BIN)/manyview demo

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mkdocs build --site-dir build/manual
	$(ONE_THREAD) $(BIN)/pytest --numprocesses 2

test-newest test-lowest: test-%: .venv-%/.installed
	$(ONE_THREAD) .venv-$*/bin/pytest --numprocesses 2

test-avx2: .venv/.installed-dev
	ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2 OPENBLAS_CORETYPE=Haswell \
		$(ONE_THREAD) $(BIN)/pytest --numprocesses 2

docs: .venv/.installed-dev
	$(BIN)/mkdocs serve

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/.installed

# pip cannot choose the lowest versions, so these two environments are made with uv.
$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet uv

# The newest Python, without the libraries that have no build for it. The tests that need them are skipped.
.venv-newest/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python 3.15 $(@D)
	printf '%s\n' h5py anndata mudata mofapy2 kornia onnxruntime > $(@D)/unavailable.txt
	$(BIN)/uv pip install --quiet --python $(@D) --excludes $(@D)/unavailable.txt --editable ".[dev]"
	touch $@

# What users install is pinned to its lower bounds. The test tools and the peers are the newest that fit beside it.
.venv-lowest/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python 3.14 $(@D)
	$(BIN)/uv pip compile --quiet --python $(@D) --resolution lowest-direct --no-deps pyproject.toml \
		$(addprefix --extra ,$(EXTRAS)) --output-file $(@D)/lowest.txt
	$(BIN)/uv pip install --quiet --python $(@D) --constraint $(@D)/lowest.txt --editable ".[dev]"
	touch $@
