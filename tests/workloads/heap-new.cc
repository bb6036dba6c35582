// SPDX-License-Identifier: GPL-2.0
/* Every form of new and delete. As a library, it does the same in plugin_run(). */
#include <cstdint>
#include <new>

#include "site.h"

namespace shop
{

static inline __attribute__((always_inline)) void *inlined()
{
	return keep(new int); /* the inlined call */
}

SITE void make()
{
	inlined(); /* its caller */
}

} // namespace shop

static const std::align_val_t wide{ 64 };
static volatile size_t huge = SIZE_MAX / 4;
static void *reserve;

static SITE void leak_each_form()
{
	keep(operator new(1));
	keep(operator new(2, std::nothrow));
	keep(operator new(4, wide));
	keep(operator new(8, wide, std::nothrow));
	keep(operator new[](16));
	keep(operator new[](32, std::nothrow));
	keep(operator new[](65, wide));
	keep(operator new[](129, wide, std::nothrow));
}

static SITE void delete_each_form()
{
	operator delete(keep(operator new(8)));
	operator delete(keep(operator new(8)), 8);
	operator delete(keep(operator new(8)), std::nothrow);
	operator delete(keep(operator new(64, wide)), wide);
	operator delete(keep(operator new(64, wide)), 64, wide);
	operator delete(keep(operator new(64, wide)), wide, std::nothrow);
	operator delete[](keep(operator new[](8)));
	operator delete[](keep(operator new[](8)), 8);
	operator delete[](keep(operator new[](8)), std::nothrow);
	operator delete[](keep(operator new[](64, wide)), wide);
	operator delete[](keep(operator new[](64, wide)), 64, wide);
	operator delete[](keep(operator new[](64, wide)), wide, std::nothrow);
}

static void give_up_reserve()
{
	operator delete(reserve);
	std::set_new_handler(nullptr);
}

static SITE void run_out()
{
	reserve = operator new(1000);
	std::set_new_handler(give_up_reserve);
	try {
		keep(operator new[](huge));
	} catch (const std::bad_alloc &) {
		puts("caught");
	}
	check(!operator new(huge, std::nothrow));
}

extern "C" void plugin_run()
{
	run_out();
	leak_each_form();
	delete_each_form();
	shop::make();
}

int main(int argc, char **)
{
	/* Some allocators abort where the standard has them throw. */
	if (argc > 1)
		run_out();
	leak_each_form();
	delete_each_form();
	shop::make();
	return 0;
}
