# Thin wrappers over CMakePresets.json that first install what is missing. See docs/building.md.

# NVIDIA's installer leaves nvcc off the PATH.
export PATH := $(PATH):/usr/local/cuda/bin

JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
TEST_PRESET ?= test
HAS_GPU = $(shell nvidia-smi -L 2>/dev/null | grep -m1 '^GPU')
RUN_PRESET ?= $(if $(HAS_GPU),release,cpu)

.PHONY: run build test sanitize compile-time reference lint format clean
.NOTPARALLEL:

run: build
	build/estoc bench

build:
	@scripts/install-packages build
	cmake --preset $(RUN_PRESET)
	cmake --build --preset $(RUN_PRESET) --parallel $(JOBS)

test:
	@scripts/install-packages build test $(if $(filter sanitize,$(TEST_PRESET)),,frameworks)
	cmake --preset $(TEST_PRESET)
	cmake --build --preset $(TEST_PRESET) --parallel $(JOBS)
	ctest --preset $(TEST_PRESET) --parallel $(JOBS)

sanitize:
	$(MAKE) test TEST_PRESET=sanitize

compile-time:
	scripts/compile_time.py

reference:
	@scripts/install-packages reference
	rm -rf build/reference && mkdir -p build/reference
	doxygen docs/reference/Doxyfile
	@echo "Open build/reference/index.html"

lint:
	@scripts/install-packages build test lint
	cmake --preset $(TEST_PRESET)
	scripts/lint

format:
	@scripts/install-packages lint
	scripts/lint --format

clean:
	rm -rf build
