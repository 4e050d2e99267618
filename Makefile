PYTHON ?= python3
UV := build/uv/bin/uv
BIN := .venv/bin
READY := .venv/.synced

.PHONY: setup demo test lint

setup: $(READY)

demo: $(READY)
	$(BIN)/sightd demo

test: $(READY)
	$(BIN)/pytest $(PYTEST_ARGS)

lint: $(READY) build/links/sightd
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/links $(BIN)/lint-imports

$(UV):
	$(PYTHON) -m venv build/uv
	build/uv/bin/pip install --quiet uv

$(READY): pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --locked --python $(PYTHON)
	touch $@

build/links/sightd:
	mkdir -p $@
	ln -s ../../../daemon ../../../pipeline ../../../models $@
