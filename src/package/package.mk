# SPDX-License-Identifier: GPL-2.0
# Installing and packaging.

VERSION := $(shell sed -n 's/^\#define VERSION "\(.*\)"/\1/p' include/version.h)
MANUALS := $(patsubst Documentation/%.scd,$(BUILD)/man/%,$(wildcard Documentation/*.scd))
PAGES := README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md \
	$(filter-out %.scd,$(wildcard Documentation/*))
SOURCES := Makefile README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md LICENSE \
	.ci .github .clang-format .clang-tidy .flake8 .gitignore \
	Documentation agent include lib monitors scripts src tests

# Every file that is installed, as MODE:FROM:TO. The program looks for its library in
# ../lib/perf-prof from where it is, so the whole tree can be moved.
INSTALLED := 755:$(BUILD)/perf-prof:bin/perf-prof \
	644:$(PRELOAD):lib/perf-prof/$(notdir $(PRELOAD)) \
	644:src/package/completion.bash:share/bash-completion/completions/perf-prof \
	644:src/package/completion.zsh:share/zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)/_perf-prof \
	644:src/package/perf-prof-watch.service:lib/systemd/system/perf-prof-watch.service \
	644:src/package/alerts.yml:share/perf-prof/alerts.yml \
	$(foreach page,$(MANUALS),644:$(page):share/man/man$(subst .,,$(suffix $(page)))/$(notdir $(page))) \
	$(foreach page,$(PAGES),644:$(page):share/doc/perf-prof/$(page))
part = $(word $(1),$(subst :, ,$(2)))
destination = '$(DESTDIR)$(PREFIX)/$(call part,3,$(1))'

.PHONY: install uninstall deb dist portable

$(BUILD)/man/%: Documentation/%.scd
	@command -v scdoc >/dev/null || { echo 'the manual pages need the package scdoc' >&2; exit 1; }
	@mkdir -p $(@D)
	$(call say,SCDOC) scdoc <$< >$@

install: all $(MANUALS)
	@$(foreach file,$(INSTALLED),install -D -m $(call part,1,$(file)) $(call part,2,$(file)) \
		$(call destination,$(file)) &&) echo 'Installed under $(DESTDIR)$(PREFIX)'

uninstall:
	@rm -f $(foreach file,$(INSTALLED),$(call destination,$(file)))
	@for folder in lib/perf-prof share/perf-prof share/doc/perf-prof/Documentation share/doc/perf-prof; do \
		rmdir '$(DESTDIR)$(PREFIX)'/$$folder 2>/dev/null || true; \
	done

deb:
	@tests/setup build package
	@rm -rf $(BUILD)/deb
	@$(MAKE) $(REMAKE) install PREFIX=/usr DESTDIR=$(BUILD)/deb/debian/perf-prof >/dev/null
	@src/package/deb $(BUILD) $(VERSION)

# The program is static. Its library needs no more than glibc 2.28 in any build.
PORTABLE := perf-prof-$(VERSION)-$(shell $(CC) -dumpmachine | cut -d- -f1)

# The usual program loads libmicrohttpd when it needs it, and this one is linked with it. GnuTLS
# cannot be linked statically, and we serve no TLS, so one function stands in for all of its own.
HTTP_CALLS := src/watch/http/microhttpd_calls
STATIC_OBJECTS := $(filter-out %/$(HTTP_CALLS).o,$(PROGRAM_OBJECTS)) $(BUILD)/static/linked_calls.o
MICROHTTPD = $(shell $(CC) -print-file-name=libmicrohttpd.a)
NO_TLS = $(shell nm -u $(MICROHTTPD) 2>/dev/null | \
	sed -n 's/.* \(gnutls_.*\)/-Wl,--defsym=\1=microhttpd_no_tls/p' | sort -u)

$(BUILD)/static/linked_calls.o: $(HTTP_CALLS).c $(HTTP_CALLS).h | $(BUILD)/checked
	@mkdir -p $(@D)
	$(call say,CC) $(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) -fno-lto -DLINKS_MICROHTTPD \
		-c -o $@ $<

$(BUILD)/static/perf-prof: $(STATIC_OBJECTS) $(ARCHIVE) $(LIBPERF)
	$(call say,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -static -s -o $@ $^ $(MICROHTTPD) $(NO_TLS) \
		-Wl,--start-group \
		$(call pkg_config,--static --libs $(PACKAGES)) $(LIBS) -Wl,--end-group

portable:
	@tests/setup build portable
	@rm -rf $(BUILD)/$(PORTABLE)
	@$(MAKE) $(REMAKE) $(BUILD)/static/perf-prof
	@$(MAKE) $(REMAKE) install PREFIX= DESTDIR=$(BUILD)/$(PORTABLE) >/dev/null
	@cp $(BUILD)/static/perf-prof $(BUILD)/$(PORTABLE)/bin
	@cp LICENSE $(BUILD)/$(PORTABLE)/share/doc/perf-prof
	@tar -caf $(BUILD)/$(PORTABLE).tar.gz --sort=name --owner=0 --group=0 -C $(BUILD) $(PORTABLE)
	@echo $(BUILD)/$(PORTABLE).tar.gz

dist:
	@mkdir -p $(BUILD)
	@tar -caf $(BUILD)/perf-prof-$(VERSION).tar.gz --sort=name --owner=0 --group=0 \
		--exclude=__pycache__ --transform 's|^|perf-prof-$(VERSION)/|S' $(SOURCES)
	@echo $(BUILD)/perf-prof-$(VERSION).tar.gz
