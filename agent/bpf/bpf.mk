# SPDX-License-Identifier: GPL-2.0
# The BPF programs of kmemleak --sample. clang compiles them, and perf-prof carries their object,
# which is the same for every processor. They need the system's headers, which $(CC) can find.

export CLANG ?= clang
BPF_SOURCE := agent/bpf/kernel_sampler.c
BPF_OBJECT := $(BUILD)/agent/bpf/kernel_sampler.bpf
SYSTEM_HEADERS = $(shell LC_ALL=C $(CC) -v -E - </dev/null 2>&1 | \
	sed -n '/^.include <...> search starts/,/^End of search/s/^ /-idirafter /p')
BPF_CFLAGS = -target bpf -mcpu=v3 -std=gnu11 -ffreestanding -nostdlibinc -iquote lib \
	-Wall -Wextra -Wshadow -Wno-missing-field-initializers $(if $(CI)$(WERROR),-Werror) \
	$(patsubst -I%,-isystem %,$(call pkg_config,--cflags libbpf)) $(SYSTEM_HEADERS)

# BTF comes only with -g.
$(BPF_OBJECT): $(BPF_SOURCE) agent/bpf/bpf.mk | $(BUILD)/checked
	@mkdir -p $(@D)
	$(call say,CLANG) $(CLANG) $(BPF_CFLAGS) -O2 -g -fdebug-compilation-dir=. -fno-stack-protector \
		-MMD -MP -c -o $@ $<

# With -flto, the object would be parted from the symbols that only the assembler knows.
$(BUILD)/lib/sources/bpf/bpf_programs.o: $(BPF_OBJECT)
$(BUILD)/lib/sources/bpf/bpf_programs.o: FILE_CFLAGS := -fno-lto -DBPF_OBJECT='"$(BPF_OBJECT)"'
