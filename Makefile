# SPDX-License-Identifier: GPL-2.0
# make            builds build/perf-prof, and installs nothing
# make demo       sets the machine up, builds, and finds a planted leak
# make test       sets the machine up, builds, and runs the tests; ONLY=WORD picks some
# make check      builds and runs the same tests, and installs nothing
# make test-extended runs those that need browsers or other runtimes, or take long
# make test-guest runs the tests that need kprobes or modules, in QEMU
# make bench      measures; ONLY=NAME picks a benchmark, PEER=PATH adds another perf-prof
# make install    installs under PREFIX, in DESTDIR; uninstall, deb and dist are there too
# make portable   an archive for machines with no compiler: a static program, and its library
# make lint       runs the formatters and the linters; FILES=... picks C files

BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)

PACKAGES := libtraceevent libelf libdw libbsd jansson zlib libzstd libxxhash libbpf
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 \
	-Wno-missing-field-initializers -Wvla $(if $(CI)$(WERROR),-Werror)
pkg_config = $(shell $(PKG_CONFIG) $(1) 2>/dev/null)
PROJECT_CFLAGS := -std=gnu11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -pthread \
	-iquote include -iquote lib -iquote src -iquote . $(WARNINGS) \
	$(patsubst -I%,-isystem %,$(call pkg_config,--cflags $(PACKAGES)))
LIBS := $(call pkg_config,--libs $(PACKAGES)) -liberty -lm -pthread

objects = $(patsubst %.c,$(BUILD)/%.o,$(wildcard $(1)))
LIB_OBJECTS := $(call objects,lib/*/*.c lib/*/*/*.c lib/*/*/*/*.c)
AGENT_OBJECTS := $(call objects,agent/*.c agent/preload/*.c)
PROGRAM_OBJECTS := $(call objects,src/*.c src/*/*.c src/*/*/*.c monitors/*.c)
PRELOAD := $(BUILD)/libperf-prof-preload.so
ARCHIVE := $(BUILD)/libperf-prof.a

# A quiet build; V=1 shows the commands.
say = $(if $(V),,@printf '  %-6s %s\n' $(1) $@;)

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/perf-prof $(PRELOAD)

clean:
	rm -rf $(BUILD)

$(BUILD)/checked: scripts/needs
	@CC='$(CC)' PKG_CONFIG='$(PKG_CONFIG)' KERNEL_SOURCE='$(KERNEL_SOURCE)' \
		sh scripts/needs $(PACKAGES)
	@mkdir -p $(@D) && touch $@

include scripts/libperf.mk

$(BUILD)/%.o: %.c Makefile | $(BUILD)/checked
	@mkdir -p $(@D)
	$(call say,CC) $(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(FILE_CFLAGS) -MMD -MP -c -o $@ $<

# gcc would load two halves of a struct tally, just stored apart, as one vector, which stalls.
$(BUILD)/lib/growth/%.o $(BUILD)/lib/matcher/%.o: FILE_CFLAGS := -fno-tree-slp-vectorize

# The assembler reads these, so the compiler cannot list them.
$(call objects,lib/reports/*.c): $(wildcard lib/reports/assets/*)
# With -flto, an archive's index would lack the symbols that only the assembler knows.
$(BUILD)/lib/reports/assets.o: FILE_CFLAGS := -fno-lto

$(ARCHIVE): $(LIB_OBJECTS)
	$(call say,AR) rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/perf-prof: $(PROGRAM_OBJECTS) $(ARCHIVE) $(LIBPERF)
	$(call say,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

include agent/preload/preload.mk
include agent/inject/inject.mk
include agent/bpf/bpf.mk
include src/package/package.mk
include tests/tests.mk

-include $(shell find $(addprefix $(BUILD)/,agent lib monitors src tests) -name '*.d' 2>/dev/null)
