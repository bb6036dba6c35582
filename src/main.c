// SPDX-License-Identifier: GPL-2.0
/* The dispatcher: finds the command, parses its options, and turns its result into a status. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/help.h"
#include "commands/cmd_complete.h"
#include "util/base.h"
#include "util/str.h"
#include "version.h"

static int run_command(const struct command *command, int argc, char **argv, struct error *error)
{
	struct arguments arguments;
	int result = arguments_parse(&arguments, command->groups, command->monitor != NULL, argc,
				     argv, error);

	if (!result && arguments.help) {
		help_print_command(command, stdout);
	} else if (!result && arguments.version) {
		puts("perf-prof " VERSION);
	} else if (!result) {
		result = command->run(command, &arguments, error);
	}
	arguments_release(&arguments);
	return result;
}

static int dispatch(int argc, char **argv, struct error *error)
{
	struct str_guess guess = { .word = argv[0] };
	struct command command;

	if (argc < 1) {
		help_print_overview(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[0], "-h") || !strcmp(argv[0], "--help") || !strcmp(argv[0], "help")) {
		help_print_overview(stdout);
		return EXIT_OK;
	}
	if (!strcmp(argv[0], "-V") || !strcmp(argv[0], "--version")) {
		puts("perf-prof " VERSION);
		return EXIT_OK;
	}
	if (!strcmp(argv[0], "--complete")) {
		complete(argc - 1, argv + 1);
		return EXIT_OK;
	}
	for (size_t i = 0; command_at(i, &command); i++) {
		if (!strcmp(argv[0], command.name))
			return run_command(&command, argc, argv, error);
		str_guess_offer(&guess, command.name);
	}
	error_write(error, true, "there is no command \"%s\"", argv[0]);
	if (guess.best)
		error_append(error, "\n  did you mean %s?", guess.best);
	error_append(error, "\n  the commands:");
	for (size_t i = 0; command_at(i, &command); i++)
		error_append(error, " %s", command.name);
	return -EINVAL;
}

/*
 * Fills any standard descriptor that is closed, or the next file that we open would become stdout
 * and get the report. The stand-ins fail every write, and a launched command finds the descriptors
 * closed, as we did.
 */
static void fill_closed_descriptors(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close_if_open(fd);
}

/* A closed pipe or a limit on file size then is a write error like any other. */
static void block_write_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &signals, NULL);
}

/* A limit can strike anywhere, and the way out is the same wherever it does. */
static void complain(struct error *error, int cause)
{
	static const char *const limits[] = {
		[EMFILE] = "\"ulimit -n\"",
		[ENOMEM] = "\"ulimit -v\", or lower --max-memory",
		[EAGAIN] = "\"ulimit -u\" or \"ulimit -v\"",
	};

	if (!error->text[0])
		error_write(error, false, "%s", strerror(cause));
	if ((size_t)cause < ARRAY_SIZE(limits) && limits[cause] && !strstr(error->text, "\n  "))
		error_append(error, "\n  raise %s", limits[cause]);
	log_printf(&console_log, "%s", error->text);
}

int main(int argc, char **argv)
{
	struct error error = { 0 };
	int result;

	fill_closed_descriptors();
	block_write_signals();
	setvbuf(stderr, NULL, _IOLBF, 0);
	result = dispatch(argc - 1, argv + 1, &error);
	if (result >= 0 && (fflush(stdout) || ferror(stdout)))
		result = error_system(&error, "cannot write stdout: %m");
	if (result >= 0)
		return result;
	complain(&error, -result);
	return error.usage ? EXIT_USAGE : EXIT_FAILED;
}
