// SPDX-License-Identifier: GPL-2.0
/* One thread waits for signals, for its children's messages, and for the next look at /proc. */
#include "supervisor.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "cli/command.h"
#include "roster.h"
#include "run/descriptor_limit.h"
#include "run/signals.h"
#include "service_log.h"
#include "util/base.h"
#include "util/clock.h"
#include "watch/http/http_process.h"
#include "watch/http/listener.h"
#include "watch/served_name.h"
#include "watch/state_dir.h"

#define LOOK_PERIOD SECOND
#define LONGEST_LOOK_PERIOD (3 * SECOND)
/* Looking at /proc may take one part in so many of a CPU. */
#define LOOK_COST_SHARE 1000
/* This is the wait while tracers are queueing to start, or notices to be posted. */
#define SHORT_WAIT (100 * MILLISECOND)
#define HTTP_RESTART_PERIOD SECOND
/* A tracer that is killed after this leaves its guardian to clean up. */
#define TIME_TO_STOP (30 * SECOND)

struct posted_choice {
	struct choice_status status;
	bool is_posted;
};

struct supervisor {
	struct supervision supervision;
	struct chooser *chooser; /* This is NULL if only the kernel is watched. */
	struct posted_choice *choices;
	size_t choice_count;
	struct roster roster;
	struct signals signals;
	int listener;
	struct child_process http;
	uint64_t next_look, look_cost, next_http_start;
	bool has_looked, has_failed_to_stop;
};

static int list_choices(struct supervisor *supervisor, const struct choice *choice)
{
	supervisor->choices = calloc(choice_count(choice) + 1, sizeof(*supervisor->choices));
	if (!supervisor->choices)
		return -ENOMEM;
	supervisor->choice_count = choice_count(choice);
	for (size_t i = 0; i < supervisor->choice_count; i++) {
		char text[TARGET_NAME_SIZE];

		choice_describe(choice, i, text);
		served_name_make(supervisor->choices[i].status.text, text);
	}
	return 0;
}

static void note_matches(struct supervisor *supervisor, const bool *matched)
{
	for (size_t i = 0; i < supervisor->choice_count; i++) {
		struct posted_choice *choice = &supervisor->choices[i];

		if (!matched[i] && !supervisor->has_looked)
			service_say(NULL, "%s matches no running process; we keep looking for one",
				    choice->status.text);
		choice->is_posted &= choice->status.is_matched == matched[i];
		choice->status.is_matched = matched[i];
	}
	supervisor->has_looked = true;
}

/* One look may be slow because many processes are new, so the cheaper of two sets the pace. */
static uint64_t time_to_next_look(struct supervisor *supervisor, uint64_t cost)
{
	uint64_t usual_cost = MIN(cost, supervisor->look_cost);

	supervisor->look_cost = cost;
	if (!supervisor->supervision.free_starts)
		return SHORT_WAIT;
	if (supervisor->supervision.awaits_young_process)
		return AGE_TO_ATTACH;
	return MIN(MAX(LOOK_PERIOD, LOOK_COST_SHARE * usual_cost), LONGEST_LOOK_PERIOD);
}

static int look(struct supervisor *supervisor, uint64_t now, struct error *error)
{
	uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID), cost;
	struct chosen chosen = { 0 };
	int err = supervisor->chooser ? chooser_look(supervisor->chooser, &chosen, error) : 0;

	if (err)
		return err;
	cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
	if (chosen.matched)
		note_matches(supervisor, chosen.matched);
	err = roster_update(&supervisor->roster, &chosen, &supervisor->supervision, now);
	supervisor->next_look = clock_now() + time_to_next_look(supervisor, cost);
	return err;
}

/* Returns false if some notice has to wait. */
static bool post(struct supervisor *supervisor)
{
	for (size_t i = 0; i < supervisor->choice_count; i++) {
		struct posted_choice *choice = &supervisor->choices[i];
		struct notice notice = { NOTICE_CHOICE, .choice = choice->status };

		if (!choice->is_posted && channel_send(supervisor->http.channel, &notice,
						       sizeof(notice), (int[]){ -1, -1 }))
			return false;
		choice->is_posted = true;
	}
	return roster_post(&supervisor->roster, supervisor->http.channel);
}

static void restart_http(struct supervisor *supervisor, uint64_t now)
{
	struct error error = { 0 };

	supervisor->next_http_start = now + HTTP_RESTART_PERIOD;
	if (http_process_start(&supervisor->http, supervisor->listener, &error)) {
		service_say(NULL, "%s", error.text);
		supervisor->next_http_start = now + MINUTE;
	}
	roster_unpost(&supervisor->roster);
	for (size_t i = 0; i < supervisor->choice_count; i++)
		supervisor->choices[i].is_posted = false;
}

/* As the first process of a container, we also inherit the guardians of tracers that were killed.
 */
static void reap(struct supervisor *supervisor)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		struct supervised *target = roster_find_tracer(&supervisor->roster, pid);
		uint64_t now = clock_now();

		if (target) {
			supervisor->has_failed_to_stop |= supervisor->supervision.is_stopping &&
							  status && target->has_figures;
			supervised_bury(target, status, &supervisor->supervision, now);
			supervisor->next_look = MIN(supervisor->next_look, now + SHORT_WAIT);
		} else if (pid == supervisor->http.pid) {
			service_say(NULL, "the HTTP process has ended, and is being replaced");
			child_process_release(&supervisor->http);
		}
	}
}

/* Waits, takes what the children have sent, and returns the requests of any signals. */
static unsigned int await_children(struct supervisor *supervisor, uint64_t deadline)
{
	const struct roster *roster = &supervisor->roster;
	uint64_t now = clock_now();
	struct timespec timeout = clock_timespec(deadline - MIN(deadline, now));
	struct pollfd fds[2 * MAX_TARGETS + 2];
	unsigned int requests;

	fds[0] = (struct pollfd){ supervisor->signals.fd, POLLIN };
	fds[1] = (struct pollfd){ supervisor->http.messages, POLLIN };
	for (size_t i = 0; i < roster->count; i++) {
		fds[2 * i + 2] = (struct pollfd){ roster->targets[i]->tracer.channel, POLLIN };
		fds[2 * i + 3] = (struct pollfd){ roster->targets[i]->tracer.messages, POLLIN };
	}
	ppoll(fds, 2 * roster->count + 2, &timeout, NULL);
	if (fds[1].revents)
		service_relay(&supervisor->http, "the HTTP process", NULL, 0);
	for (size_t i = 0; i < roster->count; i++) {
		if (fds[2 * i + 2].revents || fds[2 * i + 3].revents)
			supervised_listen(roster->targets[i], &supervisor->supervision);
	}
	requests = fds[0].revents ? signals_read(&supervisor->signals) : 0;
	supervisor->supervision.is_stopping |= (requests & SIGNAL_END) != 0;
	if (requests & SIGNAL_CHILD)
		reap(supervisor);
	return requests;
}

static int serve(struct supervisor *supervisor, struct error *error)
{
	uint64_t duration = supervisor->supervision.options->duration, now = clock_now();
	uint64_t end = duration ? now + duration : UINT64_MAX;

	for (; now < end && !supervisor->supervision.is_stopping; now = clock_now()) {
		int err = now >= supervisor->next_look ? look(supervisor, now, error) : 0;
		uint64_t deadline = MIN(end, supervisor->next_look);

		if (err)
			return err;
		if (!supervisor->http.pid && now >= supervisor->next_http_start)
			restart_http(supervisor, now);
		if (!post(supervisor))
			deadline = MIN(deadline, now + SHORT_WAIT);
		if (await_children(supervisor, deadline) & SIGNAL_USR2)
			roster_signal(&supervisor->roster, SIGUSR2);
	}
	return 0;
}

/* Each tracer takes its changes out of its target, and writes a last snapshot. */
static void stop_children(struct supervisor *supervisor)
{
	uint64_t deadline = clock_now() + TIME_TO_STOP;

	supervisor->supervision.is_stopping = true;
	roster_signal(&supervisor->roster, SIGTERM);
	roster_signal(&supervisor->roster, SIGCONT);
	while (roster_signal(&supervisor->roster, 0) && clock_now() < deadline)
		await_children(supervisor, deadline);
	if (roster_signal(&supervisor->roster, SIGKILL)) {
		service_say(NULL, "some tracers have not ended in time, and were killed");
		supervisor->has_failed_to_stop = true;
	}
	if (supervisor->http.pid && !kill(supervisor->http.pid, SIGKILL))
		waitpid(supervisor->http.pid, NULL, 0);
	child_process_release(&supervisor->http);
}

static int start(struct supervisor *supervisor, const struct choice *choice, struct error *error)
{
	const struct watch_options *options = supervisor->supervision.options;
	int err = choice_count(choice) ? chooser_open(&supervisor->chooser, choice, error) : 0;

	if (!err)
		err = tracer_check(options, error);
	if (!err)
		err = list_choices(supervisor, choice);
	if (!err && options->kernel)
		err = roster_add_kernel(&supervisor->roster, clock_now());
	if (err)
		return err;
	supervisor->listener = listener_open(options->listen, error);
	if (supervisor->listener < 0)
		return supervisor->listener;
	supervisor->supervision.state = state_dir_open(options->state_dir, error);
	if (supervisor->supervision.state < 0)
		return supervisor->supervision.state;
	raise_descriptor_limit();
	err = signals_open(&supervisor->signals, error);
	return err ? err : http_process_start(&supervisor->http, supervisor->listener, error);
}

int supervisor_run(const struct watch_options *options, const struct choice *choice,
		   struct error *error)
{
	struct supervisor supervisor = {
		.supervision = { options, -1 }, .signals.fd = -1, .listener = -1, .http = NO_CHILD
	};
	int err = start(&supervisor, choice, error);

	if (!err) {
		if (!options->quiet)
			service_say(NULL, "serving http://%s/, and keeping snapshots in %s",
				    listener_endpoint(supervisor.listener).text,
				    options->state_dir);
		err = serve(&supervisor, error);
		stop_children(&supervisor);
	}
	roster_release(&supervisor.roster);
	chooser_close(supervisor.chooser);
	close_if_open(supervisor.signals.fd);
	close_if_open(supervisor.listener);
	close_if_open(supervisor.supervision.state);
	free(supervisor.choices);
	if (err)
		return err;
	return supervisor.has_failed_to_stop ? EXIT_FAILED : EXIT_OK;
}
