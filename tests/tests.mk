# SPDX-License-Identifier: GPL-2.0
# The targets that test, measure and lint. All but "check" install what they need first.

programs = $(patsubst %.c,$(BUILD)/%,$(wildcard $(1)))
UNIT_TESTS := $(call programs,tests/unit/*.c)
FUZZERS := $(call programs,tests/fuzz/*.c)
BENCH_PROGRAMS := $(call programs,tests/bench/*.c)
SUPPORT := $(BUILD)/tests/libsupport.a

GUESTS ?= 6.1 6.12 7.3 systemd
SUITES ?= bookworm trixie
SANITIZE := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
# The path may have spaces, which make's own functions would split it at.
BUILD_PATH := PERF_PROF_BUILD="$$(realpath -m $(BUILD))"
PYTEST := $(BUILD_PATH) $(PYTHON) -B -m pytest -c tests/pytest.ini \
	$(if $(ONLY),-k '$(ONLY)')
# Many tests wait for their targets. More at a time would make tracers lose events.
TWO_AT_A_TIME := -n 2 --dist loadfile
REMAKE = -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS)) LIBPERF_DIR=$(LIBPERF_DIR)

.PHONY: setup demo test check test-extended test-guest bench lint format units sanitized fuzzers fuzz-programs \
	bench-programs test-fresh test-newest lint-workflow arm64 test-arm64 coverage

$(BUILD)/tests/%.o: FILE_CFLAGS := -iquote tests

$(SUPPORT): $(call objects,tests/support/*.c)
	@mkdir -p $(@D)
	$(call say,AR) rm -f $@ && $(AR) rcs $@ $^

$(UNIT_TESTS): TEST_LIBS := -lcmocka
$(FUZZERS): TEST_LIBS := -fsanitize=fuzzer
$(UNIT_TESTS) $(FUZZERS) $(BENCH_PROGRAMS): %: %.o $(SUPPORT) $(ARCHIVE) $(LIBPERF)
	$(call say,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(TEST_LIBS) $(LIBS)

units: $(UNIT_TESTS)
fuzz-programs: $(FUZZERS)
bench-programs: $(BENCH_PROGRAMS)

sanitized: $(LIBPERF)
	@$(MAKE) $(REMAKE) BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZE)' units

fuzzers: $(LIBPERF)
	@$(MAKE) $(REMAKE) BUILD=$(BUILD)/fuzz CC=clang \
		CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' fuzz-programs

setup:
	@tests/setup build

demo: setup
	@$(MAKE) $(REMAKE) all
	@tests/demo $(BUILD)

test:
	@tests/setup build test
	@$(MAKE) -s check

check:
	@$(MAKE) $(REMAKE) all units
	@$(PYTEST) $(TWO_AT_A_TIME) -m 'not extended' tests --ignore tests/arm64

test-extended:
	@tests/setup build test extended portable guest
	@$(MAKE) $(REMAKE) all
	@$(MAKE) $(REMAKE) sanitized
	@$(MAKE) $(REMAKE) fuzzers
	@$(PYTEST) -m extended tests --ignore tests/arm64

test-guest:
	@tests/setup build test guest
	@$(MAKE) $(REMAKE) all
	@$(MAKE) $(REMAKE) -k --output-sync $(GUESTS:%=guest-%)

GUEST_TESTS = tests/guest $(shell grep -rl --include='test_*.py' mark.guest tests/live)
# The service adds nothing that depends on the kernel, so one guest is enough for it.
guest-6.1: GUEST_TESTS += --ignore tests/guest/test_service_limits.py
# What is new in this one is its slab.
guest-7.3: GUEST_TESTS = tests/guest/test_scan_fates.py
# With ONLY, one of the two guests may have no test to run, and pytest then gives 5.
OR_NONE_CHOSEN = $(if $(ONLY),|| [ $$? = 5 ])
# These need a kernel that has lost nothing, and they lose much. So they get a guest of their own.
CENSUS_TESTS = tests/guest/test_census_ram.py
guest-7.3: CENSUS_TESTS += -k '$(if $(ONLY),($(ONLY)) and )(old_objects or idle)'
SYSTEMD_TESTS := tests/guest/test_systemd.py

guest-systemd:
	@echo 'Linux 6.12 with systemd:'
	@$(BUILD_PATH) GUEST_SYSTEMD=1 tests/guest/boot 6.12 env $(PYTEST) $(SYSTEMD_TESTS) \
		$(OR_NONE_CHOSEN)

guest-%:
	@echo 'Linux $*:'
	@$(BUILD_PATH) tests/guest/boot $* env $(PYTEST) -m guest $(GUEST_TESTS) \
		--ignore $(firstword $(CENSUS_TESTS)) --ignore $(SYSTEMD_TESTS) $(OR_NONE_CHOSEN)
	@$(BUILD_PATH) tests/guest/boot $* env $(PYTEST) $(CENSUS_TESTS) $(OR_NONE_CHOSEN)

bench:
	@tests/setup build test extended bench
	@$(MAKE) $(REMAKE) all bench-programs
	@$(BUILD_PATH) PEER='$(PEER)' $(PYTHON) -B tests/bench/run.py $(ONLY)

FILES ?= $(shell find agent include lib monitors src tests -name '*.[ch]' -o -name '*.cc')
SCRIPTS = $(shell grep -rlE '^\#!/bin/(ba)?sh' .ci scripts src tests)
# Kernel modules build only against a guest's headers.
MODULES = $(addsuffix %,$(dir $(shell find tests -name Kbuild)))
TIDY_FILES = $(filter-out $(MODULES) $(BPF_SOURCE),$(filter %.c,$(FILES)))
TIDY_PASSES ?= $(BUILD)/tidy-passes

format:
	clang-format -i $(FILES)

lint:
	@tests/setup build test lint
	@$(MAKE) $(REMAKE) $(BUILD)/checked $(LIBPERF)
	@clang-format --dry-run --Werror $(FILES)
	@shellcheck $(SCRIPTS)
	@$(PYTHON) -m flake8 tests monitors
	@$(if $(TIDY_FILES),ls -S $(TIDY_FILES),true) | xargs -r -P$(JOBS) -I{} tests/tidy $(TIDY_PASSES) {} \
		$(PROJECT_CFLAGS) $(LIBPERF_CFLAGS) -iquote tests
	@$(if $(filter $(BPF_SOURCE),$(FILES)),tests/tidy $(TIDY_PASSES) $(BPF_SOURCE) $(BPF_CFLAGS))

# Debian has no package of actionlint, and conda-forge has one.
lint-workflow:
	@command -v actionlint >/dev/null || test -x $(BUILD)/actionlint/bin/actionlint || \
		micromamba create -q -y -p "$$(realpath -m $(BUILD))/actionlint" -c conda-forge actionlint >/dev/null || \
		{ echo 'this needs actionlint, or micromamba to install it' >&2; exit 1; }
	@PATH="$$PATH:$(BUILD)/actionlint/bin" actionlint .github/workflows/*.yml

# The newest compiler, headers and libraries find what the next releases would.
test-newest:
	@tests/release/build-in testing $(BUILD)/testing

test-fresh:
	@tests/setup fresh
	@$(foreach suite,$(SUITES),tests/release/fresh $(suite) &&) true

ARM64_ROOT := $(abspath $(BUILD))/arm64-root
ARM64_TOOLS := CC='aarch64-linux-gnu-gcc --sysroot=$(ARM64_ROOT)' AR=aarch64-linux-gnu-ar \
	PKG_CONFIG='env PKG_CONFIG_SYSROOT_DIR=$(ARM64_ROOT) \
		PKG_CONFIG_LIBDIR=$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig pkg-config'

arm64:
	@tests/setup build arm64
	@test $(ARM64_ROOT)/ready -nt tests/arm64/sysroot || tests/arm64/sysroot $(ARM64_ROOT)
	@$(MAKE) -s -j$(JOBS) BUILD=$(BUILD)/arm64 $(ARM64_TOOLS) all units

test-arm64: arm64
	@tests/setup test guest arm64-guest
	@$(PYTEST) tests/arm64

# Every user's runs add to the counts, so all may write them. The scan of the kernel runs only in
# the guests, which cannot.
coverage: $(LIBPERF)
	@tests/setup build test extended coverage
	@$(MAKE) $(REMAKE) BUILD=$(BUILD)/coverage CFLAGS='-O1 -g --coverage' all units
	@find $(BUILD)/coverage -name '*.gcno' | sed 's/gcno$$/gcda/' | xargs -n1 install -m 666 /dev/null
	-@$(subst -m $(BUILD),-m $(BUILD)/coverage,$(PYTEST)) tests/unit tests/live \
		tests/replay -k 'not sanitized' --tb=no
	@gcovr -j $(JOBS) --filter lib/ --filter monitors/ --filter src/leaks/ --exclude lib/scan/kernel/ \
		--fail-under-line 90 $(BUILD)/coverage
