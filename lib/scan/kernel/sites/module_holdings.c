// SPDX-License-Identifier: GPL-2.0
/*
 * A module's objects are those of the stacks that it owns. What its init code allocated is left out
 * unless something has a reference to the module, since a test leaves many helper modules behind.
 */
#include "module_holdings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/owner.h"
#include "analysis/stack_pattern.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"
#include "util/units.h"

#define MAX_FUNCTIONS_TOLD 3

struct owned_stack {
	const struct stack *stack;
	struct tally live;
	const char *root; /* This is NULL if no holder was found. */
};

struct function_holding {
	const char *function, *root;
	enum space_kind space;
	struct tally live;
};

struct function_holdings {
	struct function_holding *items;
	size_t count, capacity;
};

int module_holdings_count(struct module_holdings *holdings, const struct stack *stack,
			  uint64_t size)
{
	struct owned_stack *holding =
		hashmap_obtain(&holdings->by_stack, stack->id, sizeof(*holding));

	if (!holding)
		return -ENOMEM;
	holding->stack = stack;
	tally_add(&holding->live, (struct tally){ .bytes = (int64_t)size, .objects = 1 });
	return 0;
}

void module_holdings_set_holder(struct module_holdings *holdings, const struct holder_path *path)
{
	struct owned_stack *holding = hashmap_get(&holdings->by_stack, path->stack->id);

	if (holding)
		holding->root = path->root;
}

static bool is_from_loading(const struct stack *stack)
{
	for (uint32_t i = 0; i < stack->depth; i++) {
		if (str_equal(frame_function(stack->frames[i]), "do_init_module"))
			return true;
	}
	return false;
}

/* Returns the function of the module that owns a stack, or NULL if the module does not. */
static const char *owner_in(const struct loaded_module *module, const struct stack *stack)
{
	size_t length = strlen(module->name);
	struct call owner;
	const char *path;

	stack_name(stack);
	owner = stack_owner(stack, NULL);
	if (!owner.frame || !frame_is_in_kernel_module(owner.frame))
		return NULL;
	path = owner.frame->module->path;
	if (strncmp(path + 1, module->name, length) != 0 || path[1 + length] != ']')
		return NULL;
	return module->references > 0 || !is_from_loading(stack) ? frame_function(owner.frame) :
								   NULL;
}

static int add_holding(struct function_holdings *list, const char *function,
		       const struct owned_stack *holding)
{
	struct function_holding first = { function, holding->root, holding->stack->space,
					  holding->live };

	for (struct function_holding *at = list->items; at < list->items + list->count; at++) {
		if (strcmp(at->function, function) != 0 || at->space != first.space)
			continue;
		if (holding->root && (!at->root || holding->live.objects > at->live.objects))
			at->root = holding->root;
		tally_add(&at->live, holding->live);
		return 0;
	}
	return ARRAY_PUSH(list->items, list->count, list->capacity, first);
}

/* A lost reference repeats with the test, so a count tells more than a size. */
static int by_count(const void *left, const void *right)
{
	const struct function_holding *a = left, *b = right;

	return COMPARE(b->live.objects, a->live.objects) ?: strcmp(a->function, b->function);
}

static int by_size(const void *left, const void *right)
{
	const struct function_holding *a = left, *b = right;
	int order = COMPARE(b->live.bytes, a->live.bytes);

	return order ? order : by_count(left, right);
}

static void tell_module(const struct loaded_module *module, const struct function_holdings *list,
			const struct log *log)
{
	size_t told = MIN(list->count, module->references > 0 ? MAX_FUNCTIONS_TOLD : 1);
	struct error text = { 0 };
	struct tally rest = { 0 };

	for (const struct function_holding *at = list->items; at < list->items + told; at++) {
		error_append(&text, "%s%s in %" PRId64 " object%s (%s) from %s",
			     told > 1 ? "\n  " : " ", units_size(at->live.bytes).text,
			     at->live.objects, at->live.objects == 1 ? "" : "s",
			     space_traits[at->space].name, at->function);
		if (at->root)
			error_append(&text, ", held by %s", at->root);
	}
	for (size_t i = told; i < list->count; i++)
		tally_add(&rest, list->items[i].live);
	if (told < list->count)
		error_append(&text, "%sand %s more, which --only %s lists",
			     told > 1 ? "\n  " : "; ", units_size(rest.bytes).text, module->name);
	if (!list->count)
		error_append(&text, " no traced object");
	if (module->references > 0)
		log_printf(log, "module %s has %d reference%s left, and %sowns%s", module->name,
			   module->references, module->references == 1 ? "" : "s",
			   list->count ? "still " : "", text.text);
	else
		log_printf(log, "module %s is still loaded, and owns%s", module->name, text.text);
}

static int look_at_module(const struct module_holdings *holdings,
			  const struct loaded_module *module, const struct log *log)
{
	struct function_holdings list = { 0 };
	const struct owned_stack *holding;
	int err = 0;

	HASHMAP_FOREACH(holding, &holdings->by_stack) {
		const char *function = owner_in(module, holding->stack);

		if (function && !err)
			err = add_holding(&list, function, holding);
	}
	ARRAY_SORT(list.items, list.count, module->references > 0 ? by_count : by_size);
	if (!err && (list.count || module->references > 0))
		tell_module(module, &list, log);
	free(list.items);
	return err;
}

int module_holdings_tell(const struct module_holdings *holdings, const struct module_list *before,
			 const struct log *log)
{
	struct module_list now = { 0 };
	int err = module_list_read(&now);

	for (size_t i = 0; i < now.count && !err; i++) {
		const struct loaded_module *earlier = module_list_find(before, now.items[i].name);

		if (!earlier || earlier->base != now.items[i].base ||
		    now.items[i].references > earlier->references)
			err = look_at_module(holdings, &now.items[i], log);
	}
	free(now.items);
	return err;
}

void module_holdings_release(struct module_holdings *holdings)
{
	hashmap_clear(&holdings->by_stack, free);
}
