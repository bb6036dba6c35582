# SPDX-License-Identifier: GPL-2.0
# libperf: the system's if pkg-config knows one, or else built from the kernel's source, which
# KERNEL_SOURCE may name as a tar archive. Only lib/perf/evsel.c sees its headers.

KERNEL_SOURCE ?= $(lastword $(sort $(wildcard /usr/src/linux-source-*.tar.*)))
# Builds with other flags share one copy.
LIBPERF_DIR ?= $(BUILD)/libperf

ifneq ($(and $(filter-out command environment,$(firstword $(origin KERNEL_SOURCE))),$(call pkg_config,--modversion libperf)),)
LIBPERF_CFLAGS := $(call pkg_config,--cflags libperf)
LIBS += $(call pkg_config,--libs libperf)
else
LIBPERF := $(LIBPERF_DIR)/libperf.a $(LIBPERF_DIR)/libapi.a
LIBPERF_CFLAGS := -isystem $(LIBPERF_DIR)/include

$(LIBPERF_DIR)/libapi.a: | $(BUILD)/checked
	$(call say,MAKE) CC='$(CC)' AR='$(AR)' sh scripts/build-libperf '$(KERNEL_SOURCE)' $(LIBPERF_DIR)
$(LIBPERF_DIR)/libperf.a: | $(LIBPERF_DIR)/libapi.a ;
endif

$(BUILD)/lib/perf/evsel.o: FILE_CFLAGS := $(LIBPERF_CFLAGS)
$(BUILD)/lib/perf/evsel.o: | $(LIBPERF)
