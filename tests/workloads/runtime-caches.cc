// SPDX-License-Identifier: GPL-2.0
/*
 * runtime-caches END [FUNCTION]: makes libc and libstdc++ fill many of their caches, and frees all
 * that they hand out. It then leaks one result of FUNCTION, if that is given. END is "exit",
 * "crash", or "wait", which makes it wait for a line before and after its work.
 */
#include <arpa/inet.h>
#include <clocale>
#include <csignal>
#include <cstring>
#include <ctime>
#include <dirent.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <filesystem>
#include <fstream>
#include <future>
#include <glob.h>
#include <grp.h>
#include <iconv.h>
#include <ifaddrs.h>
#include <iostream>
#include <libintl.h>
#include <locale>
#include <mntent.h>
#include <netdb.h>
#include <pwd.h>
#include <regex.h>
#include <search.h>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <unistd.h>

#include "site.h"

/* No server is asked: the address is numeric. */
static addrinfo *resolve()
{
	addrinfo hints = { AI_NUMERICHOST | AI_ADDRCONFIG }, *result = nullptr;

	if (getaddrinfo("127.0.0.1", "http", &hints, &result)) {
		hints.ai_flags = AI_NUMERICHOST;
		check(!getaddrinfo("127.0.0.1", "80", &hints, &result));
	}
	return result;
}

static void use_names()
{
	gid_t groups[64];
	int count = 64;
	glob_t found;

	getpwnam("root");
	getgrouplist("root", 0, groups, &count);
	getgrent(), endgrent();
	getservbyport(htons(80), "tcp");
	freeaddrinfo(resolve());
	if (!glob("~root", GLOB_TILDE, nullptr, &found))
		globfree(&found);
	ttyname(0);
}

static void use_locales()
{
	time_t now = time(nullptr);
	char text[64];
	regex_t pattern;

	setlocale(LC_ALL, "C.UTF-8");
	freelocale(newlocale(LC_ALL_MASK, "C.UTF-8", nullptr));
	iconv_close(iconv_open("UTF-16", "ISO-8859-2"));
	iconv_close(iconv_open("EUC-JP", "UTF-8"));
	snprintf(text, sizeof(text), "%ls", L"wide");
	keep(gettext("text"));
	keep(strerror(12345));
	setenv("TZ", "Europe/Prague", 1);
	strftime(text, sizeof(text), "%c %Z", localtime(&now));
	check(!regcomp(&pattern, "[[:alpha:]]+", REG_EXTENDED));
	regfree(&pattern);
}

static void use_loader()
{
	void *frames[4];

	dlclose(dlopen("libz.so.1", RTLD_NOW | RTLD_GLOBAL));
	dlopen("no such library", RTLD_NOW);
	dlerror();
	backtrace(frames, 4);
	for (int i = 0; i < 40; i++)
		atexit([] {});
}

static void use_cxx()
{
	std::ios::sync_with_stdio(false);
	std::locale::global(std::locale("C.UTF-8"));
	std::cerr.imbue(std::locale("C.UTF-8"));
	std::cerr << 1.5 << std::endl;
	std::cerr.iword(20) = 1;
	std::ifstream("/dev/null").get();
	check(std::filesystem::exists("/"));
	try {
		std::async(std::launch::async, [] {
			static thread_local std::string own = "longer than a short string";

			throw std::runtime_error(own);
		}).get();
	} catch (const std::runtime_error &) {
	}
}

static SITE void lose_result(const std::string &function)
{
	static regex_t pattern;
	ifaddrs *addresses;
	char *text;

	if (function == "malloc")
		keep(malloc(40));
	if (function == "strdup")
		keep(strdup("a text that is too long for a sample to miss"));
	if (function == "asprintf" && asprintf(&text, "%40d", 1) > 0)
		keep(text);
	if (function == "fopen")
		keep(fopen("/dev/null", "r"));
	if (function == "opendir")
		keep(opendir("/"));
	if (function == "regcomp")
		check(!regcomp(&pattern, "a+b", 0));
	if (function == "getaddrinfo")
		keep(resolve());
	if (function == "getifaddrs")
		check(!getifaddrs(&addresses));
	if (function == "iconv_open")
		keep(iconv_open("UTF-16", "ISO-8859-2"));
	if (function == "newlocale")
		keep(newlocale(LC_ALL_MASK, "C.UTF-8", nullptr));
	if (function == "string") {
		alignas(std::string) char room[sizeof(std::string)];

		keep(&(new (room) std::string)->append(100, 'x'));
	}
	if (function == "locale") {
		alignas(std::locale) char room[sizeof(std::locale)];

		keep(new (room) std::locale("C.UTF-8"));
	}
	for (int i = 0; function == "setenv" && i < 500; i++)
		setenv("COUNT", std::to_string(i).c_str(), 1);
}

static void await_order()
{
	char byte = 0;

	while (byte != '\n')
		check(read(0, &byte, 1) == 1);
}

static void answer()
{
	check(write(1, "done\n", 5) == 5);
}

int main(int argc, char **argv)
{
	bool waits = !strcmp(argv[1], "wait");

	if (waits) {
		/* What comes later hangs from these blocks, which are older than the trace. */
		getpwuid(0);
		setenv("OLDER", "1", 1);
		iconv_close(iconv_open("UTF-32", "ISO-8859-5"));
		await_order(), answer();
		await_order();
	}
	use_names();
	use_locales();
	use_loader();
	use_cxx();
	if (argc > 2)
		lose_result(argv[2]);
	if (waits)
		answer(), await_order();
	if (!strcmp(argv[1], "crash"))
		raise(SIGKILL);
}
