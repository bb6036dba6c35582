/*
 * Leaves out the allocator, and all that lies outside the user's outermost call. Of what lies
 * inside the owner, only the call that the owner made is named.
 */
#include "call_chain.h"

#include <string.h>

#include "analysis/short_name.h"
#include "reports/wording.h"
#include "util/str.h"

#define MAX_NAME 48
#define SEPARATOR " < "
#define MORE SEPARATOR "..."

struct call_chain {
	struct screen *screen;
	const struct owner_rules *rules;
	bool started, full;
};

static void put_link(struct call_chain *chain, const char *text)
{
	size_t width = screen_width(text);

	if (chain->full)
		return;
	width = strlen(SEPARATOR) + (width < MAX_NAME ? width : MAX_NAME) + strlen(MORE);
	chain->full = chain->screen->column + width > SCREEN_COLUMNS;
	if (chain->started)
		screen_put(chain->screen, chain->full ? MORE : SEPARATOR, SCREEN_COLUMNS);
	if (!chain->full)
		screen_put(chain->screen, text, MAX_NAME);
	chain->started = true;
}

static struct wording name_of(const struct call *call)
{
	struct wording name = { "" };
	struct label made_up, shortened;

	wording_add(&name, "%s", short_name(call_name(call, &made_up), false, &shortened));
	return name;
}

/* Prints a run of calls that are not the user's, of which `last` is the outermost. */
static void put_folded(struct call_chain *chain, const struct call *last, size_t count)
{
	struct wording text = { "" };
	enum code_kind kind;

	if (!count)
		return;
	kind = call_code_kind(last, chain->rules);
	/* Rust's containers are part of its allocator's crate. */
	if (kind == CODE_STANDARD_LIBRARY ||
	    (kind == CODE_ALLOCATOR && strstr(name_of(last).text, "::")))
		wording_add(&text, "[%s of std::]", wording_count((int64_t)count, "frame").text);
	else if (count == 1)
		text = name_of(last);
	else
		wording_add(&text, "[%s]" SEPARATOR "%s",
			    wording_count((int64_t)count - 1, "frame").text, name_of(last).text);
	put_link(chain, text.text);
}

static void put_callees(struct call_chain *chain, const struct call *owner)
{
	struct call call = { owner->stack }, last = call;
	size_t count = 0;

	while (call_next(&call) && !call_equal(&call, owner)) {
		count += count || call_code_kind(&call, chain->rules) != CODE_ALLOCATOR;
		last = call;
	}
	put_folded(chain, &last, count);
}

/* Moves past the calls of the same name, and returns how many there were. */
static size_t skip_recursion(struct call *call, const char *name)
{
	size_t count = 1;

	for (struct call next = *call; call_next(&next) && !strcmp(name_of(&next).text, name);) {
		*call = next;
		count++;
	}
	return count;
}

void call_chain_print(struct screen *screen, const struct stack *stack,
		      const struct owner_rules *rules)
{
	struct call owner = stack_owner(stack, rules), call = owner, last = owner;
	struct call_chain chain = { screen, rules };
	size_t folded = 0;

	if (!owner.frame)
		return;
	put_callees(&chain, &owner);
	do {
		struct wording name = name_of(&call);
		bool is_main = !strcmp(name.text, "main");
		size_t repeats;

		if (!call_equal(&call, &owner) && call_code_kind(&call, rules) != CODE_USER) {
			last = call;
			folded++;
			continue;
		}
		/* These have no code of the user's, and only start a program up. */
		if (folded && (!strcmp(name.text, "_start") ||
			       (is_main && !call.line->file &&
				call_code_kind(&last, rules) == CODE_STANDARD_LIBRARY)))
			break;
		put_folded(&chain, &last, folded);
		folded = 0;
		repeats = skip_recursion(&call, name.text);
		if (repeats > 1)
			wording_add(&name, " x%zu", repeats);
		put_link(&chain, name.text);
		if (is_main)
			break;
	} while (!chain.full && call_next(&call));
}
