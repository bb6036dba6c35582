// SPDX-License-Identifier: GPL-2.0
/* What the scripts in src/package ask for, as "perf-prof --complete WORD...". */
#include "cmd_complete.h"

#include <string.h>

#include "cli/help.h"
#include "probes/tracefs.h"
#include "sources/events/slabinfo.h"
#include "util/str.h"

static void offer(const char *typed, const char *dashes, const char *word, const char *help)
{
	char whole[256];

	snprintf(whole, sizeof(whole), "%s%s", dashes, word);
	if (str_starts_with(whole, typed))
		printf("%s\t%s\n", whole, help);
}

static int offer_event(void *typed, const char *event)
{
	offer(typed, "", event, "tracepoint");
	return 0;
}

static void offer_events(char *typed)
{
	struct tracefs tracefs;
	struct error ignored;

	if (tracefs_open(&tracefs, &ignored))
		return;
	tracefs_visit_events(&tracefs, "*", offer_event, typed);
	tracefs_close(&tracefs);
}

static void offer_caches(const char *typed)
{
	struct slabinfo slabinfo = { 0 };

	slabinfo_read(&slabinfo);
	for (const struct slab_cache *cache = slabinfo.caches; cache; cache = cache->next)
		offer(typed, "", cache->name, "slab cache");
	slabinfo_release(&slabinfo);
}

static void offer_values(const struct command *command, const struct option_spec *spec, char *typed)
{
	const char *kind = spec->value ? spec->value : "";

	for (size_t i = 0; spec->choices && spec->choices[i]; i++) {
		if (help_offers(command, spec, spec->choices[i]))
			offer(typed, "", spec->choices[i], spec->help);
	}
	if (!strcmp(kind, "FILE") || !strcmp(kind, "NAME"))
		puts(":files");
	else if (!strcmp(kind, "DIR"))
		puts(":folders");
	else if (!strcmp(kind, "EVENTS"))
		offer_events(typed);
	else if (!strcmp(kind, "CACHE"))
		offer_caches(typed);
}

static bool spells(const char *word, const struct option_spec *spec)
{
	return word[1] == '-' ? !strcmp(word + 2, spec->name) :
				spec->letter && word[1] == spec->letter && !word[2];
}

/* Returns the option that a word names, if the next word is its value. */
static const struct option_spec *awaits_value(const struct command *command, const char *word)
{
	for (size_t i = 0; *word == '-' && command->groups[i]; i++) {
		for (const struct option_spec *spec = command->groups[i]->specs; spec->name;
		     spec++) {
			if (spells(word, spec) && option_takes_value(spec))
				return spec;
		}
	}
	return NULL;
}

static void offer_options(const struct command *command, const char *typed)
{
	for (size_t i = 0; command->groups[i]; i++) {
		for (const struct option_spec *spec = command->groups[i]->specs; spec->name;
		     spec++) {
			if (help_offers(command, spec, NULL))
				offer(typed, "--", spec->name, spec->help);
		}
	}
	offer(typed, "--", "help", "print the help");
	offer(typed, "--", "version", "print the version");
}

static void complete_in(const struct command *command, int last, char *const *words)
{
	const struct option_spec *pending = NULL;

	for (int i = 1; i < last; i++) {
		bool dashes = !strcmp(words[i], "--");

		if (!pending && command->monitor && (dashes || *words[i] != '-')) {
			printf(":command %d\n", i + dashes);
			return;
		}
		pending = pending ? NULL : awaits_value(command, words[i]);
	}
	if (pending)
		offer_values(command, pending, words[last]);
	else if (*words[last] == '-')
		offer_options(command, words[last]);
	else if (command->monitor)
		printf(":command %d\n", last);
	else if (strstr(command->usage, "PATTERN"))
		offer_events(words[last]);
	else if (*command->usage)
		puts(":files");
}

void complete(int count, char *const *words)
{
	struct command command;

	for (size_t i = 0; count && command_at(i, &command); i++) {
		if (count == 1)
			offer(words[0], "", command.name, command.summary);
		else if (!strcmp(words[0], command.name))
			complete_in(&command, count - 1, words);
	}
}
