// SPDX-License-Identifier: GPL-2.0
/*
 * Maps 30,000 areas, says "full", and then keeps replacing the oldest until it is killed. Each is
 * one vm_area_struct. With an argument, it leaves the oldest mapped.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "site.h"

#define AREAS 30000
#define MOST_AREAS 60000 /* vm.max_map_count is 65,530 */
#define REPLACED_IN_TURN 10

static char *areas;
static size_t page;

/* A hole on either side keeps the kernel from merging it with its neighbours. */
static void *place_of(size_t index)
{
	return areas + 2 * index * page;
}

static SITE void map_area(size_t index)
{
	check(mmap(place_of(index), page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		   0) != MAP_FAILED);
}

int main(int argc, char **argv)
{
	size_t next = 0;

	(void)argv;
	page = (size_t)getpagesize();
	areas = mmap(NULL, 2 * page * MOST_AREAS, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(areas != MAP_FAILED && !munmap(areas, 2 * page * MOST_AREAS));
	while (next < AREAS)
		map_area(next++);
	check(write(STDOUT_FILENO, "full\n", 5) == 5);
	for (; next < MOST_AREAS; next++) {
		map_area(next);
		if (argc == 1)
			munmap(place_of(next - AREAS), page);
		if (next % REPLACED_IN_TURN == 0)
			usleep(2000);
	}
	pause();
	return 0;
}
