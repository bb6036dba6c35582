# SPDX-License-Identifier: GPL-2.0
# The agent that is mapped into running processes. It links to nothing, and perf-prof carries it.
# Its flags are its own: it must tail-call, and use no stack protector, AVX or libc.

INJECTED_AGENT := $(BUILD)/agent/inject/agent.elf
INJECTED_SOURCES := $(wildcard agent/inject/*.c) lib/allocators/allocator_api.c \
	lib/seccomp/seccomp_filter.c \
	$(addprefix agent/,ring_writer.c sampler.c scrub.c self_unwind.c eh_frame.c safe_read.c \
		traced_calls.c tracer_wakeup.c)
INJECTED_OBJECTS := $(patsubst %.c,$(BUILD)/agent/inject/objects/%.o,$(INJECTED_SOURCES))
INJECTED_CFLAGS := -O2 -DAGENT_INJECTED -U_FORTIFY_SOURCE -march=x86-64 -mprfchw -fPIE \
	-fvisibility=hidden -fno-stack-protector -fcf-protection=none -fno-tree-vectorize \
	-fasynchronous-unwind-tables -ffunction-sections -fdata-sections

$(INJECTED_OBJECTS): $(BUILD)/agent/inject/objects/%.o: %.c Makefile agent/inject/inject.mk \
		| $(BUILD)/checked
	@mkdir -p $(@D)
	$(call say,CC) $(CC) $(PROJECT_CFLAGS) $(INJECTED_CFLAGS) -MMD -MP -c -o $@ $<

$(INJECTED_AGENT): agent/inject/tables.ld $(INJECTED_OBJECTS)
	$(call say,LINK) $(CC) -nostdlib -static-pie -o $@ -T $^ -Wl,-e,inject_agent,--gc-sections \
		-Wl,--eh-frame-hdr,-z,noseparate-code,-z,norelro,-z,text,-z,max-page-size=4096

# With -flto, the code would be parted from the symbols that only the assembler knows.
$(BUILD)/lib/ptrace/inject_call.o $(BUILD)/lib/ptrace/continuation.o \
	$(BUILD)/lib/sources/inject/agent_image.o: FILE_CFLAGS := -fno-lto

# Elsewhere perf-prof has no agent, and declines to inject.
ifneq ($(findstring x86_64,$(shell $(CC) -dumpmachine)),)
$(BUILD)/lib/sources/inject/agent_image.o: $(INJECTED_AGENT)
$(BUILD)/lib/sources/inject/agent_image.o: FILE_CFLAGS += -DAGENT_FILE='"$(INJECTED_AGENT)"'
endif
