// SPDX-License-Identifier: GPL-2.0
/*
 * Calls what makes libc and libstdc++ keep blocks for themselves. With an argument, it then leaks
 * the result of that function.
 */
#include <algorithm>
#include <clocale>
#include <cstring>
#include <ctime>
#include <dirent.h>
#include <execinfo.h>
#include <grp.h>
#include <iconv.h>
#include <iostream>
#include <locale>
#include <netdb.h>
#include <pwd.h>
#include <regex.h>
#include <search.h>
#include <sstream>
#include <string>
#include <thread>

#include "site.h"

/* Numeric, so that no server is asked. */
static addrinfo *resolve()
{
	addrinfo hints = { AI_NUMERICHOST }, *result;

	check(!getaddrinfo("127.0.0.1", "80", &hints, &result));
	return result;
}

static void use_runtime()
{
	time_t now = time(nullptr);
	void *frames[4];

	setlocale(LC_ALL, "C.UTF-8");
	getservbyname("http", "tcp");
	getprotobyname("tcp");
	getpwuid(0);
	getpwent(), endpwent();
	getgrgid(0);
	freeaddrinfo(resolve());
	iconv_close(iconv_open("UTF-16", "ISO-8859-2"));
	setenv("TZ", "EST5EDT", 1);
	localtime(&now);
	backtrace(frames, 4);
	hcreate(100);
	std::thread([] {}).join();
	std::ios::sync_with_stdio(false);
	std::locale::global(std::locale("C.UTF-8"));
	std::cout << "done" << std::endl;
}

static SITE void lose_result(const std::string &function)
{
	static regex_t pattern;
	char *text;

	if (function == "strdup")
		keep(strdup("text"));
	if (function == "strtok")
		strtok(strdup("7 bytes,and more"), ",");
	if (function == "putenv" && asprintf(&text, "NAME=%d", 1) > 0)
		putenv(text);
	if (function == "setenv") {
		for (int i = 0; i < 500; i++)
			setenv("COUNT", std::to_string(i).c_str(), 1);
	}
	if (function == "fopen")
		keep(fopen("/dev/null", "r"));
	if (function == "getaddrinfo")
		keep(resolve());
	if (function == "iconv_open")
		keep(iconv_open("UTF-16", "ISO-8859-2"));
	if (function == "opendir")
		keep(opendir("/"));
	if (function == "regcomp")
		check(!regcomp(&pattern, "a+b", 0));
	if (function == "locale")
		keep(new std::locale("C.UTF-8"));
}

int main(int argc, char **argv)
{
	use_runtime();
	if (argc > 1)
		lose_result(argv[1]);
}
