/*
 * Running totals for each stack and each call site, and what they were at one chosen moment.
 * Private to the matcher.
 *
 * Remembering a moment is O(1): it only counts an epoch up. A stack whose epoch is stale has not
 * changed since, so it saves its totals just before it next does.
 */
#pragma once

#include "profile.h"
#include "util/hashmap.h"

enum standing {
	STANDING_LIVE,
	STANDING_LOSSY, /* live while frees were lost */
	STANDING_EVICTED, /* live when it was folded into its stack's totals */
	STANDING_LEFT, /* live when its process ended */
	STANDING_LEFT_LOSSY,
	STANDING_LEFT_FOLDED,
	STANDINGS
};

struct site {
	const struct frame *frame; /* NULL where a stack stands in for its unknown site */
	uint64_t allocations;
	uint64_t live;
	uint64_t newcomers; /* of those, born since the sites were last visited */
	uint64_t unseen; /* objects whose address came back with no free and no gap */
	bool truncated; /* some of its objects were freed in a batch too long to show */
	bool blind; /* its frees are known to have no event */
};

struct holdings {
	struct tally parts[STANDINGS];
	struct tally allocated;
};

struct account {
	struct site *site; /* NULL until the stack's first object */
	enum space_kind space;
	struct holdings now;
};

struct saved_account {
	uint64_t epoch;
	struct holdings then;
};

struct ledger {
	struct account *accounts; /* by stack id */
	size_t capacity;
	struct table sites;
	struct tally running[SPACE_KINDS]; /* all but what ended processes left */
	struct tally left[SPACE_KINDS];

	bool remembers;
	struct saved_account *saved; /* by stack id, if it remembers */
	size_t saved_capacity;
	uint64_t epochs[SPACE_KINDS];
};

void ledger_release(struct ledger *ledger);
size_t ledger_memory(const struct ledger *ledger);

int ledger_open_account(struct ledger *ledger, const struct stack *stack);

static inline bool ledger_has_account(const struct ledger *ledger, uint32_t stack)
{
	return stack < ledger->capacity && ledger->accounts[stack].site;
}

/* An account that is about to change. */
static inline struct account *ledger_edit(struct ledger *ledger, uint32_t stack)
{
	struct account *account = &ledger->accounts[stack];

	if (ledger->remembers && ledger->saved[stack].epoch != ledger->epochs[account->space])
		ledger->saved[stack] =
			(struct saved_account){ ledger->epochs[account->space], account->now };
	return account;
}

static inline struct tally *ledger_total(struct ledger *ledger, const struct account *account,
					 enum standing standing)
{
	return &(standing >= STANDING_LEFT ? ledger->left : ledger->running)[account->space];
}

static inline void ledger_credit(struct ledger *ledger, struct account *account,
				 enum standing standing, struct tally tally)
{
	tally_add(&account->now.parts[standing], tally);
	tally_add(ledger_total(ledger, account, standing), tally);
}

static inline void ledger_debit(struct ledger *ledger, struct account *account,
				enum standing standing, struct tally tally)
{
	tally_subtract(&account->now.parts[standing], tally);
	tally_subtract(ledger_total(ledger, account, standing), tally);
}

/* Frees were lost: all that is live becomes lossy. */
void ledger_doubt_all(struct ledger *ledger);
/* Writes off what has been folded into totals. */
void ledger_forget_folded(struct ledger *ledger);

/* Makes the present the remembered moment of one kind of space. */
static inline void ledger_remember(struct ledger *ledger, enum space_kind space)
{
	ledger->epochs[space]++;
}

/* What a stack held at the remembered moment; or holds now, if there has been none. */
const struct holdings *ledger_recall(const struct ledger *ledger, uint32_t stack);
