// For each line of stdin, leaks ten blocks of 1001 bytes by new, catches a bad_alloc, and says
// "ok".
#include <new>
#include <unistd.h>

#include "site.h"

static volatile size_t too_much = size_t{ 1 } << 62;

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

	while (read(STDIN_FILENO, line, sizeof(line)) > 0) {
		leak();
		try {
			keep(operator new(too_much));
		} catch (const std::bad_alloc &) {
			check(write(STDOUT_FILENO, "ok\n", 3) == 3);
		}
	}
}
