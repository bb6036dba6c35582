// SPDX-License-Identifier: GPL-2.0
/* Turns signals into requests, through signalfd. */
#include "signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include "util/base.h"

static const struct {
	int number;
	enum signal_request request;
} meanings[] = {
	{ SIGINT, SIGNAL_END },	     { SIGTERM, SIGNAL_END },  { SIGHUP, SIGNAL_END },
	{ SIGUSR1, SIGNAL_USR1 },    { SIGUSR2, SIGNAL_USR2 }, { SIGCHLD, SIGNAL_CHILD },
	{ SIGTSTP, SIGNAL_SUSPEND },
};

int signals_open(struct signals *signals, struct error *error)
{
	struct sigaction hangup, by_default = { .sa_handler = SIG_DFL };
	sigset_t wanted;

	sigemptyset(&wanted);
	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
		sigaddset(&wanted, meanings[i].number);
	sigdelset(&wanted, SIGTSTP);
	/* A blocked signal is queued even if it is ignored, which would defeat nohup. */
	if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler == SIG_IGN)
		sigdelset(&wanted, SIGHUP);
	/* While SIGCHLD is ignored, children leave no status. */
	sigaction(SIGCHLD, &by_default, &signals->inherited_child_action);
	sigprocmask(SIG_BLOCK, &wanted, &signals->inherited_mask);
	signals->wanted = wanted;
	signals->fd = signalfd(-1, &wanted, SFD_NONBLOCK | SFD_CLOEXEC);
	return signals->fd < 0 ? error_system(error, "cannot listen for signals: %m") : 0;
}

void signals_take_suspend(struct signals *signals)
{
	sigaddset(&signals->wanted, SIGTSTP);
	sigprocmask(SIG_BLOCK, &signals->wanted, NULL);
	signalfd(signals->fd, &signals->wanted, 0);
}

bool signals_suspend(bool (*is_still_due)(const void *context), const void *context)
{
	sigset_t suspend;

	sigemptyset(&suspend);
	sigaddset(&suspend, SIGTSTP);
	/* From here on, a SIGCONT takes the pending signal back. One that came earlier shows below.
	 */
	raise(SIGTSTP);
	if (!is_still_due(context)) {
		sigtimedwait(&suspend, NULL, &(struct timespec){ 0 });
		return false;
	}
	pthread_sigmask(SIG_UNBLOCK, &suspend, NULL);
	pthread_sigmask(SIG_BLOCK, &suspend, NULL);
	return true;
}

unsigned int signals_read(const struct signals *signals)
{
	struct signalfd_siginfo pending[ARRAY_SIZE(meanings)];
	ssize_t size = read(signals->fd, pending, sizeof(pending));
	unsigned int requests = 0;

	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*pending); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(meanings); j++) {
			if ((int)pending[i].ssi_signo == meanings[j].number)
				requests |= meanings[j].request;
		}
	}
	return requests;
}

bool signals_are_pending(enum signal_request request)
{
	sigset_t pending;

	sigpending(&pending);
	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++) {
		if (meanings[i].request == request && sigismember(&pending, meanings[i].number))
			return true;
	}
	return false;
}

bool signals_ask_to_end(void)
{
	return signals_are_pending(SIGNAL_END);
}

void signals_restore(const struct signals *signals)
{
	sigset_t mask = signals->inherited_mask;

	/* main() blocked these two for our own writes. */
	sigdelset(&mask, SIGPIPE);
	sigdelset(&mask, SIGXFSZ);
	sigaction(SIGCHLD, &signals->inherited_child_action, NULL);
	sigprocmask(SIG_SETMASK, &mask, NULL);
}
