PYTHON ?= python3
# ONNX Runtime would otherwise send telemetry from the peers' scripts.
export ORT_DISABLE_TELEMETRY := 1
SHARED ?= ../shared
UV := build/uv/bin/uv
BIN := .venv/bin
READY := .venv/.synced
NODE_MODULES := node_modules/.package-lock.json
SCENES := scenes from Houses (Ahmed and Moustafa), SUN, 15 Scenes and Soderberg's collection

.PHONY: setup demo test lint lint-page check-wheel check-container accuracy bench papers soak tracker person person-upper face eye

setup: $(READY)

demo: $(READY)
	$(BIN)/sightd demo

# Without npm, the page's accessibility test is skipped.
test: $(READY) build/opencv4/.ready $(if $(shell command -v npm),$(NODE_MODULES))
	$(BIN)/pytest -n $$(($$(nproc) + 1)) --dist worksteal $(PYTEST_ARGS)

lint: $(READY) build/links/sightd
	$(UV) lock --quiet --check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/links $(BIN)/lint-imports

lint-page: $(NODE_MODULES)
	npm run --silent lint

check-container: $(READY)
	$(BIN)/pytest tests/deploy/check_container.py

check-wheel: $(READY)
	UV=$(abspath $(UV)) $(BIN)/pytest -n 2 --dist loadgroup tests/end_to_end/check_wheel.py

# These aren't tests. All but `soak` need the public data sets, in SHARED.
accuracy: $(READY)
	$(BIN)/python -m tests.benchmarks.accuracy $(SHARED)

bench: $(READY) build/peers/.ready
	$(BIN)/python -m tests.benchmarks $(SHARED) $(BENCH_ARGS)

papers: $(READY)
	$(BIN)/python -m tests.benchmarks.papers $(SHARED) $(PAPERS_ARGS)

tracker: $(READY)
	$(BIN)/python -m recipes.tracker $(SHARED)

person: $(READY)
	$(BIN)/sightd train $(SHARED)/data/inria/train --backgrounds $(SHARED)/data/backgrounds \
		--moves --height 100 --trees 1280 \
		--credit "INRIA Person (Dalal and Triggs); $(SCENES)" --out models/pretrained/person.sightd

# A short draft model aligns the boxes that the final one learns from.
person-upper: $(READY)
	$(BIN)/python -m recipes.person_upper $(SHARED) build/person-upper
	$(BIN)/sightd train build/person-upper --backgrounds $(SHARED)/data/backgrounds \
		--moves --height 40 --trees 128 --out build/person-upper-draft.sightd
	$(BIN)/python -m recipes.person_upper $(SHARED) build/person-upper build/person-upper-draft.sightd
	$(BIN)/sightd train build/person-upper --backgrounds $(SHARED)/data/backgrounds \
		--moves --part --height 40 --trees 1024 --reject 0.06 \
		--credit "INRIA Person (Dalal and Triggs); FDDB folds 1 to 4 (Jain and Learned-Miller); $(SCENES)" \
		--out models/pretrained/person-upper.sightd

face: $(READY)
	$(BIN)/sightd train $(SHARED)/data/fddb/train --backgrounds $(SHARED)/data/backgrounds \
		--height 40 --reject 0.1 \
		--credit "FDDB folds 1 to 4 (Jain and Learned-Miller); $(SCENES)" --out models/pretrained/face.sightd

eye: $(READY)
	$(BIN)/python -m recipes.eye $(SHARED) build/eyes
	$(BIN)/sightd train build/eyes --backgrounds $(SHARED)/data/backgrounds --trees 384 \
		--credit "BioID; FDDB (Jain and Learned-Miller), its eyes model-labelled by YuNet; $(SCENES)" \
		--out models/pretrained/eye.sightd

soak: $(READY)
	$(BIN)/python -m tests.benchmarks.soak $(SOAK_ARGS)

$(UV):
	$(PYTHON) -m venv build/uv
	build/uv/bin/pip install --quiet uv

$(READY): pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --frozen --python $(PYTHON)
	touch $@

$(NODE_MODULES): package.json package-lock.json
	npm ci --silent --no-audit --no-fund

# OpenCV 4 has the Haar cascades and the answers that ours are compared with. It can't share our environment.
build/opencv4/.ready: | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) build/opencv4
	$(UV) pip install --quiet --python build/opencv4 'opencv-python-headless==4.14.*'
	touch $@

build/peers/.ready: $(SHARED)/peers/requirements.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) build/peers
	$(UV) pip install --quiet --python build/peers -r $<
	touch $@

build/links/sightd:
	mkdir -p $@
	ln -s ../../../daemon ../../../pipeline ../../../models $@

# Not in CI: emulation is slow. Needs qemu-user and micromamba.
.PHONY: test-arm
test-arm: $(READY) build/links/sightd
	UV=$(UV) tests/arm/run.sh

# Not in CI: it installs and compiles everything again. These tests use each dependency at least once.
FLOOR_TESTS := tests/models tests/daemon/test_config.py tests/daemon/transport tests/daemon/sinks/test_mqtt.py \
	tests/daemon/sinks/alerts/test_settings.py tests/daemon/sinks/alerts/test_targets.py \
	tests/daemon/cli/test_errors.py tests/daemon/cli/test_evaluate.py tests/end_to_end/test_init.py \
	tests/end_to_end/test_run.py tests/pipeline/datasets/test_formats.py tests/pipeline/test_images.py \
	tests/pipeline/test_video.py tests/pipeline/training/test_classifiers.py
.PHONY: test-floors
test-floors: | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) build/floors
	$(UV) pip install --python build/floors --resolution lowest-direct --only-binary :all: -r pyproject.toml
	$(UV) pip install --quiet --python build/floors --group dev --editable .
	NUMBA_CACHE_DIR=$(abspath build/floors/kernels) build/floors/bin/pytest $(FLOOR_TESTS) $(PYTEST_ARGS)
