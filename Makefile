# The pins in constraints.txt were tested on Python 3.11.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PLATFORMS := x86_64-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc
# torch's wheels for macOS need version 14. uv reads none of pip's settings, so it is given the index.
INDEX = $(or $(PIP_INDEX_URL),$(shell $(BIN)/python -m pip config get global.index-url 2> /dev/null))
RESOLVE = MACOSX_DEPLOYMENT_TARGET=14.0 $(BIN)/uv pip compile --quiet --no-config --system-certs \
  --python $(BIN)/python --constraint constraints.txt --extra dev

# The tests start Python hundreds of times, and each start would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test quick lint pins

run: .venv/.run
	$(BIN)/python src/train.py $(ARGS)

# Idle threads sleep, since spinning ones take the cores from the other worker.
test quick: export OMP_WAIT_POLICY = PASSIVE

test: lint pins
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

quick: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow" $(ARGS)

# Resolves the pins as each platform's users would. Only metadata is downloaded.
pins: export UV_INDEX_URL ?= $(INDEX)
pins: .venv/.dev
	for platform in $(PLATFORMS); do \
	  $(RESOLVE) --python-platform $$platform pyproject.toml > /dev/null || exit 1; \
	done

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/.run: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[dev]"
	touch $@ .venv/.run
