PYTHON ?= python3
UV := build/uv/bin/uv
BIN := .venv/bin
READY := .venv/.synced

.PHONY: setup demo test lint

setup: $(READY)

demo: $(READY)
	$(BIN)/sightd demo

test: $(READY) build/opencv4/.ready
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

# OpenCV 4 has the Haar cascades and the answers that ours are compared with. It can't share our environment.
build/opencv4/.ready: | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) build/opencv4
	$(UV) pip install --quiet --python build/opencv4 'opencv-python-headless==4.14.*'
	touch $@

build/links/sightd:
	mkdir -p $@
	ln -s ../../../daemon ../../../pipeline ../../../models $@
