// SPDX-License-Identifier: GPL-2.0
/* The command-line parser: getopt_long(), driven by tables. */
#include "option_parser.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "util/array.h"
#include "util/clock.h"
#include "util/str.h"
#include "util/units.h"

#define MAX_OPTIONS 128
#define FIRST_LONG_CODE 256

#define FIELD(name) offsetof(struct arguments, name)

static const struct option_spec general_specs[] = {
	{ "help", 'h', OPTION_FLAG, FIELD(help), .help = "print this help" },
	{ "version", 'V', OPTION_FLAG, FIELD(version), .help = "print the version" },
	{ 0 },
};

const struct option_group general_option_group = { "General", general_specs };

/* All groups of a command in one list, and that list as getopt_long() wants it. */
struct catalogue {
	struct known_option {
		const struct option_spec *spec;
		void *field;
	} entries[MAX_OPTIONS];
	size_t count;
	struct option longs[MAX_OPTIONS + 1];
	char shorts[2 * MAX_OPTIONS + 3];
};

bool option_takes_value(const struct option_spec *spec)
{
	return spec->value || spec->choices;
}

static void catalogue_add(struct catalogue *catalogue, const struct option_group *group,
			  void *values)
{
	for (const struct option_spec *spec = group->specs;
	     spec->name && catalogue->count < MAX_OPTIONS; spec++) {
		char *letters = catalogue->shorts + strlen(catalogue->shorts);
		size_t i = catalogue->count++;

		catalogue->entries[i] =
			(struct known_option){ spec, (char *)values + spec->offset };
		catalogue->longs[i] = (struct option){
			.name = spec->name,
			.has_arg = option_takes_value(spec) ? required_argument : no_argument,
			.val = spec->letter ? spec->letter : FIRST_LONG_CODE + (int)i,
		};
		if (spec->letter) {
			letters[0] = spec->letter;
			letters[1] = option_takes_value(spec) ? ':' : '\0';
		}
	}
}

static const struct known_option *catalogue_find(const struct catalogue *catalogue, int code)
{
	for (size_t i = 0; i < catalogue->count; i++) {
		if (catalogue->longs[i].val == code)
			return &catalogue->entries[i];
	}
	return NULL;
}

static int store_number(const struct option_spec *spec, const char *text, uint64_t *number,
			struct error *error)
{
	const char *expected = "a whole number";
	char digits[32], least[sizeof(struct units_text)];
	int err;

	if (spec->type == OPTION_SIZE) {
		expected = "a size such as 4096, 512K or 1.5G";
		err = units_parse_size(text, number);
	} else if (spec->type == OPTION_TIME) {
		expected = "a time such as 500ms, 10s or 2h";
		err = units_parse_time(text, spec->unit ? spec->unit : SECOND, number);
	} else if (spec->type == OPTION_PERCENT) {
		size_t length = strlen(text);

		expected = "a percentage such as 50";
		snprintf(digits, sizeof(digits), "%.*s",
			 (int)(length - (length && text[length - 1] == '%')), text);
		err = units_parse_number(digits, number);
	} else {
		err = units_parse_number(text, number);
	}
	if (err == -ERANGE)
		return error_usage(error, "--%s %s is too large", spec->name, text);
	if (err)
		return error_usage(error, "--%s takes %s, not \"%s\"", spec->name, expected, text);
	if (*number >= spec->min)
		return 0;
	if (spec->type == OPTION_SIZE)
		snprintf(least, sizeof(least), "%s", units_size((int64_t)spec->min).text);
	else if (spec->type == OPTION_TIME)
		snprintf(least, sizeof(least), "%s", units_time(spec->min).text);
	else
		snprintf(least, sizeof(least), "%" PRIu64, spec->min);
	return error_usage(error, "--%s %s is too small: give at least %s", spec->name, text,
			   least);
}

static int store_choice(const struct option_spec *spec, const char *text, int *choice,
			struct error *error)
{
	for (int i = 0; spec->choices[i]; i++) {
		if (!strcmp(text, spec->choices[i])) {
			*choice = i;
			return 0;
		}
	}
	error_write(error, true, "--%s has no choice \"%s\"\n  its choices:", spec->name, text);
	for (int i = 0; spec->choices[i]; i++)
		error_append(error, " %s", spec->choices[i]);
	return -EINVAL;
}

static int store_item(struct option_list *list, const char *text)
{
	return ARRAY_PUSH(list->items, list->count, list->capacity, text);
}

static int store(const struct known_option *entry, const char *text, struct error *error)
{
	const struct option_spec *spec = entry->spec;

	switch (spec->type) {
	case OPTION_FLAG:
		*(bool *)entry->field = true;
		return 0;
	case OPTION_REPEATED:
		++*(uint64_t *)entry->field;
		return 0;
	case OPTION_NUMBER:
	case OPTION_PERCENT:
	case OPTION_SIZE:
	case OPTION_TIME:
		return store_number(spec, text, entry->field, error);
	case OPTION_CHOICE:
		return store_choice(spec, text, entry->field, error);
	case OPTION_TEXT:
		*(const char **)entry->field = text;
		return 0;
	case OPTION_LIST:
		return store_item(entry->field, text);
	case OPTION_REFUSED:
		return error_usage(error, "--%s is not supported: %s", spec->name, spec->help);
	case OPTION_IGNORED:
		break;
	}
	return 0;
}

static int reject(const struct catalogue *catalogue, const char *command, const char *word,
		  struct error *error)
{
	const struct known_option *entry = catalogue_find(catalogue, optopt);
	char name[64] = { (char)optopt };
	struct str_guess guess = { .word = name };
	bool ambiguous = false;

	if (entry)
		return error_usage(error, "--%s %s", entry->spec->name,
				   option_takes_value(entry->spec) ? "needs a value" :
								     "takes no value");
	if (!optopt)
		snprintf(name, sizeof(name), "%.*s", (int)strcspn(word + 2, "="), word + 2);
	error_write(error, true, "%s has no option %s%s", command, optopt ? "-" : "--", name);
	for (size_t i = 0; !optopt && i < catalogue->count; i++) {
		const char *known = catalogue->entries[i].spec->name;

		str_guess_offer(&guess, known);
		if (str_starts_with(known, name)) {
			error_append(error, "%s --%s", ambiguous ? "" : "\n  it could be:", known);
			ambiguous = true;
		}
	}
	if (guess.best && !ambiguous)
		error_append(error, "\n  did you mean --%s?", guess.best);
	error_append(error, "\n  \"perf-prof %s --help\" lists them all", command);
	return -EINVAL;
}

int arguments_parse(struct arguments *arguments, const struct option_group *const *groups,
		    bool launches, int argc, char **argv, struct error *error)
{
	struct catalogue catalogue = { .shorts = { launches ? '+' : '\0' } };
	int code;

	*arguments = (struct arguments){ .groups = groups };
	for (size_t i = 0; groups[i]; i++) {
		arguments->values[i] = calloc(1, groups[i]->size);
		if (!arguments->values[i])
			return -ENOMEM;
		if (groups[i]->defaults)
			memcpy(arguments->values[i], groups[i]->defaults, groups[i]->size);
		catalogue_add(&catalogue, groups[i], arguments->values[i]);
	}
	catalogue_add(&catalogue, &general_option_group, arguments);

	optind = opterr = 0;
	while ((code = getopt_long(argc, argv, catalogue.shorts, catalogue.longs, NULL)) != -1) {
		const struct known_option *entry = catalogue_find(&catalogue, code);
		int err = entry ? store(entry, optarg, error) :
				  reject(&catalogue, argv[0], argv[optind - 1], error);

		if (err)
			return err;
	}
	arguments->operands = argv + optind;
	arguments->operand_count = argc - optind;
	arguments->after_dashes = !strcmp(argv[optind - 1], "--");
	return 0;
}

void arguments_release(struct arguments *arguments)
{
	for (size_t i = 0; arguments->groups[i] && arguments->values[i]; i++) {
		char *values = arguments->values[i];

		for (const struct option_spec *spec = arguments->groups[i]->specs; spec->name;
		     spec++) {
			if (spec->type == OPTION_LIST)
				free(((struct option_list *)(void *)(values + spec->offset))
					     ->items);
		}
		free(values);
	}
}

const void *arguments_of(const struct arguments *arguments, const struct option_group *group)
{
	for (size_t i = 0; arguments->groups[i]; i++) {
		if (arguments->groups[i] == group)
			return arguments->values[i];
	}
	return NULL;
}
