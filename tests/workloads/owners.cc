// SPDX-License-Identifier: GPL-2.0
// owners ROUNDS: keeps memory through the standard library and through wrappers of malloc.
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

#define SITE __attribute__((noinline))

namespace core
{
struct Session {
	std::string user;
	std::vector<char> buffer;
};

std::map<int, std::shared_ptr<Session>> sessions;

SITE void log_in(int number)
{
	auto session = std::make_shared<Session>();

	session->buffer.resize(3000); // the largest
	sessions[number] = session;
}
} // namespace core

std::vector<void *> kept;

extern "C" {
// Only its signature gives it away.
SITE void *grab(size_t size)
{
	void *block = malloc(size);

	if (!block)
		abort();
	return block;
}

SITE void *must_calloc(size_t size)
{
	return memset(grab(size), 0, size);
}

SITE void use_wrappers(size_t size)
{
	kept.push_back(must_calloc(size));
}

// It has a wrapper's name, and keeps the block itself.
SITE void keep_a_malloc(size_t size)
{
	kept.push_back(malloc(size));
}
}

int main(int, char **argv)
{
	int rounds = atoi(argv[1]);

	kept.reserve(3 * rounds);
	for (int i = 0; i < rounds; i++) {
		core::log_in(i);
		use_wrappers(200 + i % 2);
		keep_a_malloc(100 + i % 2);
	}
	std::thread([] { kept.push_back(new std::string(500, 'x')); }).join();
	_exit(0);
}
