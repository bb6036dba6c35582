// SPDX-License-Identifier: GPL-2.0
/*
 * census-shop N: a server's heap with known parts. It answers "ready", and then obeys "grow".
 *
 *   sessions   holds 5 N + 1 blocks. Each Session has a buffer of 300 bytes.
 *   app        holds N / 2 Order and N / 4 Refund objects, behind pointers to their base class.
 *   cache      holds at most 200 texts of 5,000 bytes.
 *   lost       are N / 10 Request objects, each with a text of 200 bytes.
 *   free       are about 980 N bytes, between the blocks that `pins` keeps.
 *
 * "grow" adds N / 10 sessions, and turns the cache over.
 */
#include <cstdlib>
#include <cstring>
#include <deque>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

struct Session {
	std::string user;
	std::vector<char> buffer;
};

struct Event {
	virtual ~Event() = default;
};

struct Order : Event {
	std::string note = std::string(100, 'o');
};

struct Refund : Event {
	double amounts[20] = {};
};

struct Request {
	virtual ~Request() = default;
	std::string body = "GET /cart?" + std::string(190, 'q');
};

struct App {
	std::map<long, std::unique_ptr<Event>> history;
};

std::unordered_map<std::string, std::shared_ptr<Session>> sessions;
std::deque<std::string> cache;
std::vector<char *> pins;
App *app;
Request *volatile latest;

static void log_in(long count)
{
	while (count--) {
		auto session = std::make_shared<Session>();

		session->user = "user-with-a-long-name-" + std::to_string(sessions.size());
		session->buffer.resize(300);
		sessions.emplace(session->user, session);
		cache.emplace_back(5000, 'x');
		if (cache.size() > 200)
			cache.pop_front();
	}
}

static void fragment(long count)
{
	std::vector<char *> burst(count);

	for (char *&block : burst)
		block = static_cast<char *>(memset(new char[1000], 1, 1000));
	for (long i = 0; i < count; i++) {
		if (i % 50 == 49)
			pins.push_back(burst[i]);
		else
			delete[] burst[i];
	}
}

int main(int, char **argv)
{
	long count = atol(argv[1]);

	app = new App;
	for (long i = 0; i < count; i++) {
		log_in(1);
		if (i % 2 == 0)
			app->history[i] = std::make_unique<Order>();
		else if (i % 4 == 1)
			app->history[i] = std::make_unique<Refund>();
		if (i % 10 == 0)
			latest = new Request;
		latest = nullptr;
	}
	fragment(count);
	for (std::string order; std::cout << "ready" << std::endl, std::getline(std::cin, order);)
		log_in(count / 10);
}
