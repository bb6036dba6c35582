# libperf: the system's if pkg-config knows one, or else built from the kernel's source, which
# KERNEL_SOURCE may name as a tar archive. Only lib/capture/counter.c sees its headers.

KERNEL_SOURCE ?= $(lastword $(sort $(wildcard /usr/src/linux-source-*.tar.*)))
# Builds with other flags share one copy.
LIBPERF_DIR ?= $(BUILD)/libperf

ifneq ($(call pkg_config,--modversion libperf),)
LIBPERF_CFLAGS := $(call pkg_config,--cflags libperf)
LIBS += $(call pkg_config,--libs libperf)
else
LIBPERF := $(LIBPERF_DIR)/libperf.a
LIBPERF_CFLAGS := -isystem $(LIBPERF_DIR)/source/tools/lib/perf/include

$(LIBPERF): | $(BUILD)/checked
	@rm -rf $(@D) && mkdir -p $(@D)/source
	$(call say,UNPACK) tar -xf $(KERNEL_SOURCE) -C $(@D)/source --strip-components=1 \
		--wildcards --no-wildcards-match-slash '*/scripts' \
		$(foreach part,lib include build scripts arch,'*/tools/$(part)')
	$(call say,MAKE) env -u MAKEFLAGS -u MAKELEVEL -u CFLAGS -u LDFLAGS -u DESTDIR \
		make -s -C $(@D)/source/tools/lib/perf CC='$(CC)' AR='$(AR)' \
		$(if $(filter command environment,$(origin LD)),LD='$(LD)') \
		EXTRA_CFLAGS='-O2 -g -fPIC -w' libperf.a >$(@D)/log
	@cp $(@D)/source/tools/lib/perf/libperf.a $@
endif

$(BUILD)/lib/capture/counter.o: FILE_CFLAGS := $(LIBPERF_CFLAGS)
$(BUILD)/lib/capture/counter.o: | $(LIBPERF)
