PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test test-all test-slow lint docs bench setup

demo: .venv/.installed
	$(BIN)/fabricops demo

test: lint
	$(PYTEST) -m "not slow and not last"

test-all: export FABRICOPS_VERDICTS := $(CURDIR)/.pytest_cache/verdicts
test-all: setup
	rm -rf "$$FABRICOPS_VERDICTS" && mkdir -p "$$FABRICOPS_VERDICTS"
	$(MAKE) test test-slow
	$(BIN)/pytest -q -m last

test-slow: setup
	$(PYTEST) -m slow --durations=15

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/ansible-lint --offline playbooks molecule

docs: setup
	$(BIN)/python -m docs.generate

bench: setup
	$(BIN)/python -m benchmarks

setup: .venv/.developing

# Debian's Python cannot make a virtual environment with pip until python3-venv is installed.
.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update -q && $$sudo apt-get install -qy --no-install-recommends python3-venv; } || { \
		echo "Python lacks its venv module: install python3-venv, and run make again." >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	@touch $@

.venv/.developing: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev]'
	@touch $@ .venv/.installed
