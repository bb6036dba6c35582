// SPDX-License-Identifier: GPL-2.0
/* Lays the help out: the usage, the options by group, examples, and the exit statuses. */
#include "help.h"

#include <ctype.h>
#include <string.h>

#define HELP_COLUMN 32

void help_print_overview(FILE *out)
{
	struct command command;

	fputs("usage: perf-prof COMMAND [OPTIONS]\n\n"
	      "Finds the call stack that leaks memory, in the kernel or in a program.\n\n",
	      out);
	for (size_t i = 0; command_at(i, &command); i++)
		fprintf(out, "  %-12s%s\n", command.name, command.summary);
	fputs("\n\"perf-prof COMMAND --help\" has a command's options, and examples.\n", out);
}

bool help_offers(const struct command *command, const struct option_spec *spec, const char *choice)
{
	char word[64];

	snprintf(word, sizeof(word), "%s%s%s", spec->name, choice ? " " : "", choice ? choice : "");
	for (const char *const *other = command->unoffered; other && *other; other++) {
		if (!strcmp(*other, word))
			return false;
	}
	return spec->type != OPTION_REFUSED && spec->type != OPTION_IGNORED;
}

static void print_option(const struct command *command, const struct option_spec *spec, FILE *out)
{
	int width = spec->letter ? fprintf(out, "  -%c, --%s", spec->letter, spec->name) :
				   fprintf(out, "      --%s", spec->name);
	char separator = ' ';

	if (spec->value)
		width += fprintf(out, " %s", spec->value);
	for (size_t i = 0; !spec->value && spec->choices && spec->choices[i]; i++) {
		if (!help_offers(command, spec, spec->choices[i]))
			continue;
		width += fprintf(out, "%c%s", separator, spec->choices[i]);
		separator = '|';
	}
	if (width > HELP_COLUMN - 2) {
		fputc('\n', out);
		width = 0;
	}
	fprintf(out, "%*s%s\n", HELP_COLUMN - width, "", spec->help);
}

static void print_group(const struct command *command, const struct option_group *group, FILE *out)
{
	fprintf(out, "\n%s:\n", group->title);
	for (const struct option_spec *spec = group->specs; spec->name; spec++) {
		if (help_offers(command, spec, NULL))
			print_option(command, spec, out);
	}
}

static bool has_gate(const struct command *command)
{
	for (size_t i = 0; command->groups[i]; i++) {
		for (const struct option_spec *spec = command->groups[i]->specs; spec->name;
		     spec++) {
			if (!strcmp(spec->name, "fail-on"))
				return true;
		}
	}
	return false;
}

static void print_statuses(const struct command *command, FILE *out)
{
	fputs("\nExit status:\n", out);
	fprintf(out, "  %2d  it ran%s\n", EXIT_OK, has_gate(command) ? ", and any gate held" : "");
	fprintf(out, "  %2d  %s\n", EXIT_FAILED, command->failure ? command->failure : "it failed");
	fprintf(out, "  %2d  wrong usage\n", EXIT_USAGE);
	if (has_gate(command)) {
		fprintf(out, "  %2d  the gate found leaks\n", EXIT_LEAKS);
		fprintf(out, "  %2d  the evidence cannot settle the gate\n", EXIT_UNSETTLED);
	}
	if (command->monitor)
		fprintf(out, "  If COMMAND fails%s, the status is its own.\n",
			has_gate(command) ? " and the gate finds no leak" : "");
}

void help_print_command(const struct command *command, FILE *out)
{
	fprintf(out, "usage: perf-prof %s%s%s\n\n%c%s.\n", command->name,
		*command->usage ? " " : "", command->usage,
		toupper((unsigned char)*command->summary), command->summary + 1);
	for (size_t i = 0; command->groups[i]; i++)
		print_group(command, command->groups[i], out);
	print_group(command, &general_option_group, out);
	fputs("\nExamples:\n", out);
	for (const struct usage_example *example = command->examples; example->purpose; example++)
		fprintf(out, "  # %s\n  perf-prof %s%s%s\n", example->purpose, command->name,
			*example->arguments ? " " : "", example->arguments);
	print_statuses(command, out);
}
