PYTHON ?= python3
BIN := .venv/bin
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
EXTRAS := tables images molecules video report onnx tensorboard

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

# Without SCIPY_ARRAY_API, scikit-learn 1.6 cannot import its estimator checks beside array-api-compat, which mudata brings.
test-lowest: export SCIPY_ARRAY_API = 1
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

.venv-newest/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python 3.13 $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --refresh --editable ".[dev]"
	touch $@

# What users install is pinned to its lower bounds. The test tools and the peers are the newest.
.venv-lowest/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python 3.11 $(@D)
	$(BIN)/uv pip compile --quiet --python $(@D) --resolution lowest-direct --no-deps pyproject.toml \
		$(addprefix --extra ,$(EXTRAS)) --output-file $(@D)/lowest.txt
	$(BIN)/uv pip install --quiet --python $(@D) --override $(@D)/lowest.txt --editable ".[dev]"
	touch $@
