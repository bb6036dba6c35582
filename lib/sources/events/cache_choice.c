// SPDX-License-Identifier: GPL-2.0
/* Finds the caches that the user has named, and writes the kernel's filters for them. */
#include "cache_choice.h"

#include <event-parse.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "perf/evlist.h"
#include "slabinfo.h"
#include "util/arena.h"
#include "util/str.h"

struct known_caches {
	struct slabinfo slabinfo;
	struct slab_aliases aliases;
};

static bool has_word(const char *words, const char *word)
{
	size_t length = strlen(word);

	for (; *words; words += strspn(words, " ")) {
		size_t here = strcspn(words, " ");

		if (here == length && !strncmp(words, word, length))
			return true;
		words += here;
	}
	return false;
}

bool cache_choice_has(const struct cache_choice *choice, const char *name)
{
	for (size_t i = 0; choice && i < choice->count; i++) {
		if (!strcmp(choice->caches[i].name, name) ||
		    has_word(choice->caches[i].aliases, name))
			return true;
	}
	return !choice;
}

static struct slab_cache *find_cache(const struct known_caches *known, const char *given)
{
	char name[MAX_CACHE_NAME];
	struct slab_cache *cache;

	snprintf(name, sizeof(name), "%s", given);
	slabinfo_drop_copy_number(name);
	cache = slabinfo_find(&known->slabinfo, name);
	for (struct slab_cache *other = known->slabinfo.caches; other && !cache;
	     other = other->next) {
		if (slab_aliases_match(&known->aliases, other->name, name))
			cache = other;
	}
	return cache;
}

static int reject_name(const struct known_caches *known, const char *name, struct error *error)
{
	struct str_guess guess = { .word = name };

	for (const struct slab_cache *cache = known->slabinfo.caches; cache; cache = cache->next)
		str_guess_offer(&guess, cache->name);
	for (size_t i = 0; i < known->aliases.count; i++)
		str_guess_offer(&guess, known->aliases.items[i].name);
	error_write(error, true, "this kernel has no slab cache \"%s\"", name);
	if (guess.best)
		error_append(error, "\n  did you mean %s?", guess.best);
	error_append(error, "\n  /sys/kernel/slab lists them all; a module's cache is there "
			    "once the module is loaded");
	return -EINVAL;
}

static int describe(struct known_caches *known, struct slab_cache *cache, struct arena *arena,
		    struct chosen_cache *chosen)
{
	char *aliases = slab_aliases_of(&known->aliases, cache->name);
	int err = aliases ? slabinfo_examine(&known->slabinfo, cache) : -ENOMEM;

	if (!err) {
		*chosen = (struct chosen_cache){
			.name = arena_string(arena, cache->name),
			.aliases = arena_string(arena, aliases),
			.size = cache->size,
			.object_size = cache->object_size,
			.serves_kmalloc = slabinfo_is_size_class(&known->slabinfo, cache),
		};
		chosen->serves_cache_alloc = !chosen->serves_kmalloc || cache->merged;
		err = chosen->name && chosen->aliases ? 0 : -ENOMEM;
	}
	free(aliases);
	return err;
}

static int choose(struct known_caches *known, struct cache_choice *choice, const char *name,
		  struct arena *arena, const struct log *notes, struct error *error)
{
	struct chosen_cache *chosen = &choice->caches[choice->count];
	struct slab_cache *cache = find_cache(known, name);

	if (cache_choice_has(choice, cache ? cache->name : name))
		return 0;
	if (!cache && strcmp(name, LARGE_KMALLOC) != 0)
		return reject_name(known, name, error);
	if (!cache)
		*chosen = (struct chosen_cache){ LARGE_KMALLOC, "", .serves_kmalloc = true };
	else if (describe(known, cache, arena, chosen))
		return -ENOMEM;
	choice->count++;
	if (chosen->aliases[0])
		log_printf(notes,
			   "the kernel has merged %s with other caches, so all of them are traced\n"
			   "  they are shown as %s, which also stands for: %s",
			   name, chosen->name, chosen->aliases);
	return 0;
}

/* Writes the test that an event of this cache passes. It writes nothing if there can be none. */
static void write_test(FILE *out, const struct rule *rule, const struct chosen_cache *cache)
{
	const char * or = ftell(out) ? " || " : "";
	bool is_kmalloc = rule->slab.event == SLAB_KMALLOC;

	if (!rule->frees && !(is_kmalloc ? cache->serves_kmalloc : cache->serves_cache_alloc))
		return;
	if (rule->slab.name.size)
		fprintf(out, "%sname == \"%s\"", or, cache->name);
	else if (!cache->size)
		fprintf(out, "%sbytes_alloc > %d", or, 2 * getpagesize());
	else
		fprintf(out, "%sbytes_alloc == %" PRIu32, or, cache->size);
	/* With slub_debug the two sizes differ, and kmalloc's events may have either. */
	if (is_kmalloc && cache->object_size && cache->object_size != cache->size)
		fprintf(out, " || bytes_alloc == %" PRIu32, cache->object_size);
}

static int narrow_rule(struct rule_set *rules, struct rule *rule, struct error *error)
{
	char *filter = NULL;
	size_t length = 0;
	FILE *out = open_memstream(&filter, &length);
	int taken = 0;

	if (!out)
		return -ENOMEM;
	for (size_t i = 0; i < rules->caches->count; i++)
		write_test(out, rule, &rules->caches->caches[i]);
	if (fclose(out))
		taken = -ENOMEM;
	else if (length)
		taken = evlist_try_filter(rule->name, (uint64_t)rule->format->id, filter, error);
	rule->is_unused = !length;
	if (taken > 0 && !(rule->kernel_filter = arena_string(rules->arena, filter)))
		taken = -ENOMEM;
	free(filter);
	return taken < 0 ? taken : 0;
}

/*
 * A free may be left out only if no object of its cache can get through. That is not so where an
 * allocation is chosen by its size.
 */
static bool goes_by_names(const struct rule_set *rules)
{
	for (const struct rule *rule = rules->first; rule; rule = rule->next) {
		if (rule->meaning.space == SPACE_SLAB && !rule->frees && !rule->is_unused &&
		    !rule->slab.name.size)
			return false;
	}
	return true;
}

static int narrow_rules(struct rule_set *rules, struct error *error)
{
	int err = 0;

	for (struct rule *rule = rules->first; rule && !err; rule = rule->next) {
		if (rule->meaning.recycled_cache)
			rule->is_unused =
				!cache_choice_has(rules->caches, rule->meaning.recycled_cache);
		else if (rule->slab.event && !rule->frees)
			err = narrow_rule(rules, rule, error);
	}
	for (struct rule *rule = rules->first; rule && !err; rule = rule->next) {
		if (rule->slab.event == SLAB_CACHE_FREE && rule->slab.name.size &&
		    goes_by_names(rules))
			err = narrow_rule(rules, rule, error);
	}
	return err;
}

static bool traces_slab(const struct rule_set *rules)
{
	const struct rule *rule = rules->first;

	while (rule && !rule->slab.event)
		rule = rule->next;
	return rule != NULL;
}

int cache_choice_apply(struct rule_set *rules, const struct option_list *names,
		       const struct log *notes, struct error *error)
{
	struct cache_choice *choice = arena_alloc(rules->arena, 1, sizeof(*choice));
	struct known_caches known = { 0 };
	int err;

	if (!traces_slab(rules))
		return error_usage(error, "--cache chooses among the caches of the slab preset\n"
					  "  add slab to --preset");
	if (!choice ||
	    !(choice->caches = arena_alloc(rules->arena, names->count, sizeof(*choice->caches))))
		return -ENOMEM;
	err = slabinfo_read(&known.slabinfo);
	if (!err && known.slabinfo.failure)
		err = error_set(error, known.slabinfo.failure,
				"--cache cannot read /proc/slabinfo: %s\n"
				"  that takes root; without --cache, --by cache lists every cache",
				strerror(-known.slabinfo.failure));
	if (!err)
		err = slab_aliases_read(&known.aliases);
	for (size_t i = 0; !err && i < names->count; i++)
		err = choose(&known, choice, names->items[i], rules->arena, notes, error);
	slab_aliases_release(&known.aliases);
	slabinfo_release(&known.slabinfo);
	rules->caches = choice;
	return err ? err : narrow_rules(rules, error);
}
