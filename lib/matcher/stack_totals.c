/* The accounts of stacks and call sites. */
#include "stack_totals.h"

#include <errno.h>
#include <stdlib.h>

#include "util/array.h"

void ledger_release(struct ledger *ledger)
{
	free(ledger->accounts);
	free(ledger->saved);
	table_clear(&ledger->sites, free);
}

size_t ledger_memory(const struct ledger *ledger)
{
	return ledger->capacity * sizeof(*ledger->accounts) +
	       ledger->saved_capacity * sizeof(*ledger->saved) + table_memory(&ledger->sites) +
	       ledger->sites.count * sizeof(struct site);
}

int ledger_open_account(struct ledger *ledger, const struct stack *stack)
{
	uintptr_t key = stack->site ? (uintptr_t)stack->site : (uintptr_t)stack;
	struct site *site = table_get(&ledger->sites, key);
	size_t wanted = (size_t)stack->id + 1;

	if (ARRAY_RESERVE(ledger->accounts, ledger->capacity, wanted) ||
	    (ledger->remembers && ARRAY_RESERVE(ledger->saved, ledger->saved_capacity, wanted)))
		return -ENOMEM;
	if (!site) {
		site = calloc(1, sizeof(*site));
		if (!site || table_put(&ledger->sites, key, site)) {
			free(site);
			return -ENOMEM;
		}
		site->frame = stack->site;
	}
	ledger->accounts[stack->id] = (struct account){ .site = site, .space = stack->space };
	return 0;
}

/* Empties one part of an account, and yields what it held. */
static struct tally withdraw(struct ledger *ledger, uint32_t stack, enum standing standing)
{
	struct tally tally = ledger->accounts[stack].now.parts[standing];

	if (!tally_empty(tally))
		ledger_debit(ledger, ledger_edit(ledger, stack), standing, tally);
	return tally;
}

void ledger_doubt_all(struct ledger *ledger)
{
	for (uint32_t stack = 0; stack < ledger->capacity; stack++)
		ledger_credit(ledger, &ledger->accounts[stack], STANDING_LOSSY,
			      withdraw(ledger, stack, STANDING_LIVE));
}

void ledger_forget_folded(struct ledger *ledger)
{
	for (uint32_t stack = 0; stack < ledger->capacity; stack++) {
		withdraw(ledger, stack, STANDING_EVICTED);
		withdraw(ledger, stack, STANDING_LEFT_FOLDED);
	}
}

const struct holdings *ledger_recall(const struct ledger *ledger, uint32_t stack)
{
	const struct account *account = &ledger->accounts[stack];
	uint64_t epoch = ledger->epochs[account->space];

	return epoch && ledger->saved[stack].epoch == epoch ? &ledger->saved[stack].then :
							      &account->now;
}
