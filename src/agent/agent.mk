# The library that is injected into other programs. It links to libc alone, and takes no sanitizer,
# whose runtime would have to be loaded ahead of it.

AGENT_CFLAGS = $(filter-out -fsanitize% -fno-sanitize% -flto% --coverage,$(CFLAGS)) \
	$(if $(findstring x86_64,$(shell $(CC) -dumpmachine)),-mprfchw)

# Its own unwinder must be able to step through it, and is slower with vector registers.
$(AGENT_OBJECTS): $(BUILD)/%.o: %.c Makefile src/agent/agent.mk | $(BUILD)/checked
	@mkdir -p $(@D)
	$(call say,CC) $(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(AGENT_CFLAGS) -fPIC -fno-plt \
		-fno-tree-vectorize -fvisibility=hidden -fasynchronous-unwind-tables -MMD -MP -c -o $@ $<

$(PRELOAD): $(AGENT_OBJECTS)
	$(call say,LINK) $(CC) $(AGENT_CFLAGS) \
		$(filter-out -fsanitize% -static% -pie %-Bsymbolic-functions,$(LDFLAGS)) -shared \
		-Wl,-z,now,-z,defs,-z,nodelete,--as-needed -o $@ $^ -ldl -pthread
