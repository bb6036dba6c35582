// SPDX-License-Identifier: GPL-2.0
/* A perf map gives a file for JavaScript and Python, and a signature for Java. */
#include "script_frames.h"

#include <string.h>

#include "stack_pattern.h"
#include "util/base.h"
#include "util/str.h"

static const char *const runtimes[] = { "^libjvm.so", "^node$", "^libnode.so", "^python3",
					"^libpython3" };
static const char *const standard_scripts[] = { "^node:", "^<frozen ", "/lib/python3",
						"/lib64/python3" };
static const char *const standard_packages[] = { "^java.", "^javax.", "^jdk.", "^sun.",
						 "^com.sun." };

static bool is_compiled(const struct call *call)
{
	return call->frame->module && str_equal(call->frame->module->path, JIT_MODULE_PATH);
}

bool call_is_in_runtime(const struct call *call)
{
	return is_compiled(call) ||
	       patterns_match(runtimes, ARRAY_SIZE(runtimes), frame_library(call->frame));
}

/* Python's site-packages and dist-packages lie inside its standard library's folder. */
static bool is_users_file(const char *file)
{
	return strstr(file, "-packages/") ||
	       !patterns_match(standard_scripts, ARRAY_SIZE(standard_scripts), file);
}

/* "void shop.Cart.add(int)" is a method. "Interpreter" and "StubRoutines (1)" are not. */
static bool is_users_method(const char *signature)
{
	const char *parameters = strchr(signature, '('), *name = parameters;

	if (!parameters)
		return false;
	while (name > signature && name[-1] != ' ')
		name--;
	return memchr(name, '.', (size_t)(parameters - name)) &&
	       !patterns_match(standard_packages, ARRAY_SIZE(standard_packages), name);
}

bool call_is_in_users_script(const struct call *call)
{
	const struct line *line = call->line;

	if (!is_compiled(call) || !line || !line->function)
		return false;
	return line->file ? is_users_file(line->file) : is_users_method(line->function);
}
