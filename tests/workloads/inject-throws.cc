// SPDX-License-Identifier: GPL-2.0
// For each line of stdin, leaks ten blocks of 1001 bytes by new, catches a bad_alloc, and says
// "ok". Its new_handler must run once for each failure.
#include <new>
#include <unistd.h>

#include "site.h"

static volatile size_t too_much = size_t{ 1 } << 62;

static int handler_calls;

static void handler()
{
	handler_calls++;
	throw std::bad_alloc();
}

extern "C" SITE void leak()
{
	for (int i = 0; i < 10; i++) {
		keep(operator new(1001));
		delete[] static_cast<char *>(keep(new char[1004]));
	}
}

int main()
{
	char line[64];

	std::set_new_handler(handler);
	while (read(STDIN_FILENO, line, sizeof(line)) > 0) {
		leak();
		handler_calls = 0;
		check(!operator new(too_much, std::nothrow) && handler_calls == 1);
		try {
			keep(operator new[](too_much));
		} catch (const std::bad_alloc &) {
			check(handler_calls == 2 && std::get_new_handler() == handler);
			check(write(STDOUT_FILENO, "ok\n", 3) == 3);
		}
	}
}
