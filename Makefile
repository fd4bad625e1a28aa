# A front for CMake. BUILD names the folder; OPTIONS are passed to CMake, ARGS to the benchmarks' scripts,
# CTEST to ctest, and LAB, CLIENTS and PORTABLE to pytest.
BUILD ?= build
OPTIONS ?=
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
# A folder keeps the generator that it was made with.
GENERATOR = $(shell [ ! -e "$(BUILD)/CMakeCache.txt" ] && command -v ninja >/dev/null && echo -G Ninja)
PORTABLE_TESTS = PYTHONDONTWRITEBYTECODE=1 pytest-3 -q -rs -p no:cacheprovider

.PHONY: all install package portable demo test test-gpu test-lab test-clients test-portable \
	test-compilers test-aarch64 bench speed-table clean

all:
	@cmake -S . -B "$(BUILD)" $(GENERATOR) --log-level=NOTICE $(OPTIONS)
	@MAKEFLAGS=--no-print-directory cmake --build "$(BUILD)" -j $(JOBS)

install: all
	cmake --install "$(BUILD)" --prefix "$(PREFIX)"

package:
	@scripts/install-packages --if-root build package
	@$(MAKE) --no-print-directory all
	@packaging/make-packages "$(BUILD)" "$(BUILD)/packages"

portable:
	@MAKEFLAGS=--no-print-directory JOBS=$(JOBS) packaging/make-portable "$(BUILD)-portable" "$(BUILD)/packages" $(OPTIONS)

demo:
	@scripts/install-packages --if-root build
	@$(MAKE) --no-print-directory all
	"$(BUILD)/bin/mpicc" -O2 examples/heat.c -o "$(BUILD)/heat" -lm
	"$(BUILD)/bin/mpiexec" -n 4 "$(BUILD)/heat"

# The tests have a folder of their own, since their build has the assertions that users' builds leave out.
test:
	@scripts/install-packages build test
	@$(MAKE) --no-print-directory all
	@$(MAKE) --no-print-directory all BUILD="$(BUILD)-test" OPTIONS="-DWEFT_TESTS=ON $(OPTIONS)"
	ctest --test-dir "$(BUILD)-test" -j $(JOBS) --output-on-failure --no-tests=error $(CTEST)

test-gpu:
	@scripts/install-packages build test
	@$(MAKE) --no-print-directory all
	@$(MAKE) --no-print-directory all BUILD="$(BUILD)-test" OPTIONS="-DWEFT_TESTS=ON $(OPTIONS)"
	tests/cuda/run-on-gpu "$(BUILD)"

test-lab:
	@scripts/install-packages build test lab
	@$(MAKE) --no-print-directory all
	PYTHONDONTWRITEBYTECODE=1 pytest-3 -q -o cache_dir="$(abspath $(BUILD))/lab-cache" tests/lab --build "$(BUILD)" $(LAB)

test-clients:
	@scripts/install-packages build test clients
	@$(MAKE) --no-print-directory all
	PYTHONDONTWRITEBYTECODE=1 pytest-3 -q -p no:cacheprovider tests/clients --build "$(BUILD)" $(CLIENTS)

test-portable:
	@scripts/install-packages build test package
	@$(MAKE) --no-print-directory portable
	$(PORTABLE_TESTS) tests/portable/test_packages.py --build "$(BUILD)" $(PORTABLE)

# Each of these tests is a whole build.
test-compilers:
	@scripts/install-packages build test
	$(PORTABLE_TESTS) tests/portable/test_from_source.py --build "$(BUILD)" $(PORTABLE)

# PART=quick runs a few of the tests.
test-aarch64:
	@scripts/install-packages build aarch64
	scripts/test-aarch64 "$(BUILD)-aarch64" $(or $(PART),all) $(OPTIONS)

bench: all
	python3 -B bench/sweep.py --weft "$(BUILD)" $(ARGS)

speed-table: all
	python3 -B bench/table.py --weft "$(BUILD)" $(ARGS)

clean:
	rm -rf -- "$(BUILD)" "$(BUILD)-test" "$(BUILD)-portable" "$(BUILD)-aarch64"
