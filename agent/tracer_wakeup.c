// SPDX-License-Identifier: GPL-2.0
/* Wakes the tracer, and waits for it to catch up. Both agents do that in the same way. */
#include "connection.h"
#include "raw_syscall.h"

void connection_wake(void)
{
	if (!atomic_exchange(&control->wakeup, 1))
		raw_syscall(SYS_futex, &control->wakeup, FUTEX_WAKE, 1);
}

bool connection_sync(void)
{
	struct abi_area *area = connection_area();
	uint32_t ticket, served;

	if (!area)
		return true;
	ticket = atomic_fetch_add(&area->asked, 1) + 1;
	do
		served = atomic_load(&area->served);
	while ((int32_t)(ticket - served) > 0 && connection_await(&area->served, served));
	return (int32_t)(ticket - served) <= 0;
}
