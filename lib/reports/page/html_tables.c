// SPDX-License-Identifier: GPL-2.0
/* Every cell is finished text. In each table the last column is words, and the others numbers. */
#include "html_tables.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/caches.h"
#include "analysis/group.h"
#include "analysis/short_name.h"
#include "reports/account.h"
#include "reports/census/census_wording.h"
#include "reports/census/kernel_wording.h"
#include "reports/escape.h"
#include "util/base.h"
#include "util/units.h"

#define MAX_HOLDINGS 12 /* of each kind */
#define MAX_GROUPS 1000
#define TEXTS(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct html_tables {
	const struct profile *profile;
	size_t tables, rows; /* so far; the rows are those of the last table */
	FILE *out;
};

static void print_texts(FILE *out, const char *const *texts)
{
	fputc('[', out);
	for (size_t i = 0; texts[i]; i++) {
		fputs(i ? "," : "", out);
		escape_print_json(out, texts[i]);
	}
	fputc(']', out);
}

static void begin_table(struct html_tables *tables, const char *id, const char *title,
			const char *const *head)
{
	fprintf(tables->out,
		"%s{\"id\":\"%s\",\"title\":\"%s\",\"head\":", tables->tables++ ? ",\n" : "", id,
		title);
	print_texts(tables->out, head);
	fputs(",\"rows\":[", tables->out);
	tables->rows = 0;
}

static void add_row(struct html_tables *tables, const char *const *cells)
{
	fputs(tables->rows++ ? "," : "", tables->out);
	print_texts(tables->out, cells);
}

/* Has the page show only the first rows of this table, until the user asks for all. */
static void end_long_table(const struct html_tables *tables, const char *note)
{
	fputs("],\"folds\":1,\"notes\":", tables->out);
	print_texts(tables->out, TEXTS(note));
	fputc('}', tables->out);
}

static void end_table(const struct html_tables *tables, const char *const *notes)
{
	fputs("],\"notes\":", tables->out);
	print_texts(tables->out, notes);
	fputc('}', tables->out);
}

static void print_account(struct html_tables *tables)
{
	struct account account = account_make(tables->profile);

	if (!account.exists)
		return;
	begin_table(tables, "memory", "Resident size",
		    TEXTS(wording_change(account.change).text, "in all"));
	add_row(tables, TEXTS(wording_change(tables->profile->memory[MEMORY_TRACED]).text,
			      "traced blocks"));
	for (struct account_line *line = account.lines; line < account.lines + account.count;
	     line++) {
		if (line->hint && account.unexplained)
			wording_add(&line->text, "; %s", line->hint);
		add_row(tables, TEXTS(wording_change(line->bytes).text, line->text.text));
	}
	end_table(tables, TEXTS(account.before.text));
}

static void print_split(struct html_tables *tables)
{
	const struct profile *profile = tables->profile;
	struct memory_split split = memory_split_make(profile);

	begin_table(tables, "account", "Memory",
		    TEXTS(wording_bytes(profile, split.total).text,
			  wording_make("%s in all (%s)", split.measure,
				       census_allocator_name(&profile->census))
				  .text));
	for (size_t i = 0; i < split.count; i++)
		add_row(tables, TEXTS(wording_bytes(profile, split.lines[i].bytes).text,
				      split.lines[i].text.text));
	end_table(tables, TEXTS(""));
}

static void print_ram(struct html_tables *tables)
{
	const struct profile *profile = tables->profile;
	struct ram_split split = ram_split_make(profile, 1);

	begin_table(tables, "account", "Memory",
		    TEXTS(wording_bytes(profile, split.total).text, "of RAM in all", "Where"));
	for (size_t i = 0; i < ARRAY_SIZE(split.sections); i++) {
		const struct ram_section *section = &split.sections[i];

		for (size_t j = 0; j < section->count; j++)
			add_row(tables, TEXTS(wording_bytes(profile, section->lines[j].bytes).text,
					      section->lines[j].text, section->title));
	}
	end_table(tables, TEXTS(wording_dying_cgroups(profile).text));
}

static void print_kernel_users(struct html_tables *tables, bool of_vmalloc)
{
	const struct profile *profile = tables->profile;
	const struct kernel_account *account = &profile->kernel;
	const struct kernel_user *users = of_vmalloc ? account->vmalloc_callers : account->caches;
	size_t count = of_vmalloc ? account->vmalloc_caller_count : account->cache_count;
	const char *measure = profile->difference ? "Change" : "Bytes";

	if (!count)
		return;
	if (of_vmalloc)
		begin_table(tables, "vmalloc", "Callers of vmalloc", TEXTS(measure, "Caller"));
	else
		begin_table(tables, "slabs", "Slab caches", TEXTS(measure, "Cache"));
	for (size_t i = 0; i < count; i++) {
		struct wording name = of_vmalloc ? wording_vmalloc_caller(profile, &users[i]) :
						   wording_cache(profile, &users[i]);

		if (users[i].bytes)
			add_row(tables,
				TEXTS(wording_bytes(profile, users[i].bytes).text, name.text));
	}
	end_long_table(tables, "");
}

static struct wording name_holding(const struct holding *holding)
{
	if (holding->kind != HOLDING_LOST)
		return wording_label(holding->name);
	return wording_make("%s: %s, and what they point to",
			    holding->excuse ? "perhaps lost" : "unreachable",
			    wording_label(holding->name).text);
}

static int print_holdings(struct html_tables *tables)
{
	const struct profile *profile = tables->profile;
	size_t listed[HOLDING_UNKNOWN + 1] = { 0 }, left_out = 0;
	struct holdings holdings;
	int err = holdings_make(&holdings, profile);

	begin_table(tables, "holders", "Holders",
		    TEXTS(profile->difference ? "Net change" : "Bytes", "Blocks", "Root"));
	for (size_t i = 0; !err && i < holdings.count; i++) {
		const struct holding *holding = &holdings.items[i];

		if (tally_empty(holding->live))
			continue;
		if (listed[holding->kind]++ >= MAX_HOLDINGS)
			left_out++;
		else
			add_row(tables, TEXTS(wording_bytes(profile, holding->live.bytes).text,
					      wording_number(holding->live.objects).text,
					      name_holding(holding).text));
	}
	end_table(tables,
		  TEXTS(left_out ?
				wording_make("%zu more are among the paths below.", left_out).text :
				""));
	holdings_release(&holdings);
	return err;
}

static void add_cache(struct html_tables *tables, const struct cache_total *cache)
{
	struct wording name = { "" };

	if (cache->name)
		wording_add(&name, "%s, %sreclaimable", cache->name,
			    cache->reclaimable ? "" : "un");
	add_row(tables, TEXTS(wording_each(tables->profile, cache->live, 0).text,
			      cache->change ? wording_change(cache_growth(cache->change)).text : "",
			      cache->name ? name.text : "[unknown]"));
}

static int print_caches(struct html_tables *tables)
{
	struct cache_totals caches;
	int err = cache_totals_make(&caches, tables->profile);

	if (!err && caches.count && (caches.count > 1 || caches.items[0].name)) {
		begin_table(tables, "caches", "Slab caches",
			    TEXTS("Traced", "In slabinfo", "Cache"));
		for (size_t i = 0; i < caches.count; i++)
			add_cache(tables, &caches.items[i]);
		end_long_table(tables, "");
	}
	free(caches.items);
	return err;
}

static void end_groups(const struct html_tables *tables, const struct groups *groups,
		       const char *by)
{
	struct wording more = { "" };

	if (groups->count > MAX_GROUPS)
		wording_add(&more, "%zu more are listed by --by %s --top %zu.",
			    groups->count - MAX_GROUPS, by, groups->count);
	end_long_table(tables, more.text);
}

/* A function that allocates much is often spread over many stacks, none of which is large. */
static int print_owners(struct html_tables *tables, const struct space_total *space,
			const struct owner_rules *rules)
{
	const char *name = space_traits[space->kind].name;
	struct groups groups;
	int err = groups_make(&groups, tables->profile, space, BY_OWNER, rules);

	begin_table(tables, wording_make("owners-%s", name).text,
		    wording_make("Owners (%s)", name).text,
		    TEXTS(tables->profile->difference ? "Change" : "In all", "Function"));
	for (size_t i = 0; !err && i < MIN(groups.count, MAX_GROUPS); i++) {
		const struct group *group = &groups.items[i];
		struct label shortened;

		add_row(tables, TEXTS(wording_each(tables->profile, group->live, 0).text,
				      short_name(group->name, true, &shortened)));
	}
	end_groups(tables, &groups, "owner");
	groups_release(&groups);
	return err;
}

static bool has_processes(const struct space_total *space)
{
	for (size_t i = 0; i < space->certain_rows; i++) {
		if (space->rows[i].process_count)
			return true;
	}
	return false;
}

static int print_processes(struct html_tables *tables, const struct space_total *space)
{
	const char *name = space_traits[space->kind].name;
	struct groups groups;
	int err = groups_make(&groups, tables->profile, space, BY_PROCESS, NULL);

	begin_table(tables, wording_make("processes-%s", name).text,
		    wording_make("Processes (%s)", name).text, TEXTS("Live", "pid", "Arguments"));
	for (size_t i = 0; !err && i < MIN(groups.count, MAX_GROUPS); i++) {
		const struct group *group = &groups.items[i];
		struct wording pid = { "" };

		if (group->pid)
			wording_add(&pid, "%" PRIu32 "%s", group->pid,
				    group->ended ? " (ended)" : "");
		add_row(tables, TEXTS(wording_each(tables->profile, group->live, 0).text, pid.text,
				      group->name));
	}
	end_groups(tables, &groups, "process");
	groups_release(&groups);
	return err;
}

int html_tables_print(const struct profile *profile, const struct owner_rules *rules, FILE *out)
{
	struct html_tables tables = { profile, .out = out };
	struct totals totals = profile_totals(profile);
	int err;

	fputc('[', out);
	print_account(&tables);
	if (origin_is_kernel_census(&profile->origin)) {
		print_ram(&tables);
		print_kernel_users(&tables, false);
		print_kernel_users(&tables, true);
		err = census_lacks_holders(profile) ? 0 : print_holdings(&tables);
	} else if (profile_is_census(profile)) {
		print_split(&tables);
		err = print_holdings(&tables);
	} else {
		err = print_caches(&tables);
	}
	for (size_t i = 0; !err && i < totals.count; i++) {
		if (profile->measure && totals.spaces[i].row_count)
			err = print_owners(&tables, &totals.spaces[i], rules);
		else if (has_processes(&totals.spaces[i]))
			err = print_processes(&tables, &totals.spaces[i]);
	}
	fputc(']', out);
	return err;
}
