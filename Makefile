# A front for CMake and Ninja. BUILD names the folder; OPTIONS are passed to CMake, ARGS to the
# benchmarks' scripts, CTEST to ctest, and LAB and CLIENTS to pytest.
BUILD ?= build
OPTIONS ?=
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)

.PHONY: all install package demo test test-lab test-clients test-aarch64 bench speed-table clean

all:
	@cmake -S . -B "$(BUILD)" -G Ninja --log-level=WARNING $(OPTIONS)
	@cmake --build "$(BUILD)" -j $(JOBS)

install: all
	cmake --install "$(BUILD)" --prefix "$(PREFIX)"

package:
	@scripts/install-packages build deb
	@$(MAKE) --no-print-directory all
	@packaging/make-packages "$(BUILD)" "$(BUILD)/packages"

demo:
	@scripts/install-packages build
	@$(MAKE) --no-print-directory all
	"$(BUILD)/bin/mpicc" -O2 examples/heat.c -o "$(BUILD)/heat" -lm
	"$(BUILD)/bin/mpiexec" -n 4 "$(BUILD)/heat"

# The tests have a folder of their own, since their build has the assertions that users' builds leave out.
test:
	@scripts/install-packages build test
	@$(MAKE) --no-print-directory all
	@$(MAKE) --no-print-directory all BUILD="$(BUILD)-test" OPTIONS="-DWEFT_TESTS=ON $(OPTIONS)"
	ctest --test-dir "$(BUILD)-test" -j $(JOBS) --output-on-failure --no-tests=error $(CTEST)

test-lab:
	@scripts/install-packages build test lab
	@$(MAKE) --no-print-directory all
	PYTHONDONTWRITEBYTECODE=1 pytest-3 -q -o cache_dir="$(abspath $(BUILD))/lab-cache" tests/lab --build "$(BUILD)" $(LAB)

test-clients:
	@scripts/install-packages build test clients
	@$(MAKE) --no-print-directory all
	PYTHONDONTWRITEBYTECODE=1 pytest-3 -q -p no:cacheprovider tests/clients --build "$(BUILD)" $(CLIENTS)

# PART=quick runs a few of the tests.
test-aarch64:
	@scripts/install-packages build aarch64
	scripts/test-aarch64 "$(BUILD)-aarch64" $(or $(PART),all) $(OPTIONS)

bench: all
	python3 -B bench/sweep.py --weft "$(BUILD)" $(ARGS)

speed-table: all
	python3 -B bench/table.py --weft "$(BUILD)" $(ARGS)

clean:
	rm -rf -- "$(BUILD)" "$(BUILD)-test" "$(BUILD)-aarch64"
