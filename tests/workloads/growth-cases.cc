// SPDX-License-Identifier: GPL-2.0
// growth-cases CASE: contents that follow the clock for 3 seconds, however busy the machine is.
#include <chrono>
#include <cstring>
#include <string>
#include <unistd.h>
#include <vector>

#include "site.h"

constexpr double LENGTH = 3, BYTES_A_SECOND = 3e6;

std::vector<char> samples;
char *text;

static double elapsed()
{
	static const auto start = std::chrono::steady_clock::now();

	return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

SITE void burst()
{
	for (int i = 0; i < 10000; i++)
		keep(malloc(100));
}

SITE void fill(double seconds)
{
	while (samples.size() < seconds * BYTES_A_SECOND)
		samples.insert(samples.end(), 100, 'x');
}

SITE void append_odd(size_t size)
{
	text = static_cast<char *>(realloc(text, size | 1));
}

SITE void append_even(size_t size)
{
	text = static_cast<char *>(realloc(text, size & ~size_t(1)));
}

int main(int, char **argv)
{
	const std::string name = argv[1];
	int turn = 0, tooth = 0;

	if (name == "burst")
		burst();
	for (double now; name != "burst" && (now = elapsed()) < LENGTH; usleep(2000)) {
		if (name == "vector") {
			fill(now);
		} else if (name == "two_sites") {
			(turn++ % 2 ? append_odd : append_even)(size_t(now * BYTES_A_SECOND) + 2);
		} else if (name == "warm_up") {
			fill(std::min(now, 1.0));
		} else {
			if (!tooth && now > LENGTH / 2 && ++tooth)
				std::vector<char>().swap(samples);
			fill(now - tooth * LENGTH / 2);
		}
	}
	_exit(0);
}
