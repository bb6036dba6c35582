# SPDX-License-Identifier: GPL-2.0
# The library that is preloaded into other programs. It links to libc alone, and takes no sanitizer,
# whose runtime would have to be loaded ahead of it.

AGENT_CFLAGS = $(filter-out -fsanitize% -fno-sanitize% -flto% --coverage,$(CFLAGS)) \
	$(if $(findstring x86_64,$(shell $(CC) -dumpmachine)),-mprfchw)
# What it shares with the tracer is compiled again, and the linker drops what it does not use.
AGENT_SHARED := $(patsubst %,$(BUILD)/agent/shared/%.o,allocators/allocator_api elf/program_check \
	abi/known_files seccomp/seccomp_filter)

# Its own unwinder must be able to step through it, and is slower with vector registers.
define compile_agent
@mkdir -p $(@D)
$(call say,CC) $(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(AGENT_CFLAGS) -U_FORTIFY_SOURCE -fPIC -fno-plt \
	-ftls-model=initial-exec -fno-tree-vectorize -fvisibility=hidden -fasynchronous-unwind-tables -ffunction-sections \
	-MMD -MP -c -o $@ $<
endef

$(AGENT_OBJECTS): $(BUILD)/%.o: %.c Makefile agent/preload/preload.mk | $(BUILD)/checked
	$(compile_agent)

$(AGENT_SHARED): $(BUILD)/agent/shared/%.o: lib/%.c Makefile agent/preload/preload.mk | $(BUILD)/checked
	$(compile_agent)

# It names libdl, which is empty since glibc 2.34, so that it also loads with an older one.
$(PRELOAD): $(AGENT_OBJECTS) $(AGENT_SHARED) agent/preload/agent.map
	$(call say,LINK) $(CC) $(AGENT_CFLAGS) \
		$(filter-out -fsanitize% -static% -pie %-Bsymbolic-functions,$(LDFLAGS)) -shared \
		-Wl,-z,now,-z,defs,-z,nodelete,--gc-sections,--version-script=agent/preload/agent.map \
		-o $@ $(filter %.o,$^) -Wl,--no-as-needed -l:libdl.so.2 -Wl,--as-needed -pthread
