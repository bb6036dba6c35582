// SPDX-License-Identifier: GPL-2.0
/* A process's resident size, and the kernel's slabinfo, are a check on what was traced. */
#include "unexplained.h"

#include <stdlib.h>

#include "screen.h"
#include "util/base.h"
#include "util/units.h"

#define SIZE_COLUMNS 10
#define MAX_CACHES 5

int unexplained_make(struct unexplained *unexplained, const struct profile *profile)
{
	struct cache_totals *caches = &unexplained->caches;
	size_t kept = 0;
	int err = cache_totals_make(caches, profile);

	/* What --only has left out is no surprise. */
	for (size_t i = 0; !err && !profile->only_count && i < caches->count; i++) {
		if (cache_is_unexplained(&caches->items[i]))
			caches->items[kept++] = caches->items[i];
	}
	caches->count = kept;
	unexplained->account = account_make(profile);
	return err;
}

void unexplained_release(struct unexplained *unexplained)
{
	free(unexplained->caches.items);
}

static void print_account(const struct account *account, FILE *out)
{
	fprintf(out, "MEMORY: %s\n", account->heading.text);
	for (size_t i = 0; i < account->count; i++)
		fprintf(out, "%*s  %s\n", SIZE_COLUMNS, units_size(account->lines[i].bytes).text,
			account->lines[i].text.text);
	if (account->growth.text[0])
		fprintf(out, "  growing, in no stack: %s, mostly %s\n", account->growth.text,
			account->growing_part.text.text);
	if (account->before.text[0])
		fprintf(out, "  %s\n", account->before.text);
	if (account->growth.text[0])
		fprintf(out, "  hint: %s\n", account->growing_part.hint);
	for (size_t i = 0; i < account->count; i++) {
		if (account->lines[i].hint && account->lines[i].hint != account->growing_part.hint)
			fprintf(out, "  hint: %s\n", account->lines[i].hint);
	}
}

static void print_caches(const struct cache_totals *caches, FILE *out)
{
	struct screen screen = { out };

	fputs("CACHES: in the whole system, these grew by more than traced objects explain\n", out);
	for (size_t i = 0; i < MIN(caches->count, MAX_CACHES); i++) {
		const struct cache_total *cache = &caches->items[i];

		screen_line(&screen, "%*s  %s, of which %s is traced", SIZE_COLUMNS,
			    units_size(cache_growth(cache->change)).text, cache->name,
			    units_size(cache->live.bytes).text);
	}
}

void unexplained_print(const struct unexplained *unexplained, FILE *out)
{
	if (unexplained->account.exists && unexplained->account.unexplained)
		print_account(&unexplained->account, out);
	if (unexplained->caches.count)
		print_caches(&unexplained->caches, out);
}
