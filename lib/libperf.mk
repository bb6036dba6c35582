# libperf: the system's if pkg-config knows one, or else built from the kernel's source, which
# KERNEL_SOURCE may name as a tar archive. Only lib/perf/evsel.c sees its headers.

KERNEL_SOURCE ?= $(lastword $(sort $(wildcard /usr/src/linux-source-*.tar.*)))
# Builds with other flags share one copy.
LIBPERF_DIR ?= $(BUILD)/libperf

ifneq ($(call pkg_config,--modversion libperf),)
LIBPERF_CFLAGS := $(call pkg_config,--cflags libperf)
LIBS += $(call pkg_config,--libs libperf)
else
LIBPERF_TREE := $(LIBPERF_DIR)/source/tools/lib
LIBPERF := $(LIBPERF_TREE)/perf/libperf.a $(LIBPERF_TREE)/api/libapi.a
LIBPERF_CFLAGS := -isystem $(LIBPERF_TREE)/perf/include

$(LIBPERF_TREE): | $(BUILD)/checked
	@rm -rf $(LIBPERF_DIR) && mkdir -p $(LIBPERF_DIR)/unpacking
	$(call say,UNPACK) tar -xf $(KERNEL_SOURCE) -C $(LIBPERF_DIR)/unpacking --strip-components=1 \
		--wildcards --no-wildcards-match-slash '*/scripts' \
		$(foreach part,lib include build scripts arch,'*/tools/$(part)')
	@mv $(LIBPERF_DIR)/unpacking $(LIBPERF_DIR)/source

# The kernel's build system gets none of our flags. Its two runs share a tool, so they take turns.
$(LIBPERF): | $(LIBPERF_TREE)
	$(call say,MAKE) env -i PATH="$$PATH" make -s -C $(@D) $(@F) CC='$(CC)' AR='$(AR)' \
		ARCH="$$($(CC) -dumpmachine | sed 's/-.*//; s/aarch64/arm64/')" \
		LD="$$($(CC) -print-prog-name=ld)" EXTRA_CFLAGS='-O2 -g -fPIC -w' >/dev/null
$(lastword $(LIBPERF)): | $(firstword $(LIBPERF))
endif

$(BUILD)/lib/perf/evsel.o: FILE_CFLAGS := $(LIBPERF_CFLAGS)
$(BUILD)/lib/perf/evsel.o: | $(LIBPERF)
