/* Takes the census of the kernel's RAM. */
#include "ram_census.h"

#include <errno.h>

#include "scan/kernel/kernel_scan.h"
#include "util/base.h"

int ram_census_check(struct error *error)
{
	struct error skipped = {};

	return kernel_scan_check(&skipped, error);
}

int ram_census_take(const struct ram_census_options *options UNUSED, struct profile *profile UNUSED,
		    struct ram_census_totals *totals UNUSED, struct error *error)
{
	return error_set(error, -ENOSYS, "this build cannot mark the kernel's RAM");
}
