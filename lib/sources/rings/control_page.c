// SPDX-License-Identifier: GPL-2.0
/*
 * Sets up the control page, and runs its thread. Nothing that a target can write to is followed as
 * a pointer, or waited for.
 */
#include "control_page.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/base.h"
#include "util/clock.h"

#define STOP_STEP (100 * MILLISECOND)

int shared_memory_new(size_t size, void **start)
{
	int fd = memfd_create(ABI_MEMORY_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING), err;

	if (fd < 0)
		return error_from_errno();
	if (!ftruncate(fd, (off_t)size) &&
	    !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)) {
		void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

		if (mapped != MAP_FAILED) {
			*start = mapped;
			return fd;
		}
	}
	err = error_from_errno();
	close(fd);
	return err;
}

void futex_wake_all(_Atomic uint32_t *futex)
{
	syscall(SYS_futex, futex, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

int control_page_open(struct control_page *page, uint32_t flags, uint64_t sample_interval,
		      struct error *error)
{
	void *memory = NULL;

	page->control_fd = shared_memory_new(ABI_CONTROL_SIZE, &memory);
	page->control = memory;
	page->event_fd = memory ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
	if (page->event_fd < 0)
		return error_system(error, "cannot make memory to share with the command: %m");
	page->control->flags = flags;
	page->control->sample_interval = sample_interval;
	return 0;
}

/*
 * The thread has a robust list of our own making, since a pthread mutex would keep the list's
 * pointers in the shared page.
 */
static void own_robust_futex(struct control_page *page)
{
	page->robust_entry.next = &page->robust_head.list;
	page->robust_head = (struct robust_list_head){
		.list.next = &page->robust_entry,
		.futex_offset =
			(long)((uintptr_t)&page->control->tracer - (uintptr_t)&page->robust_entry),
	};
	atomic_store(&page->control->tracer, (uint32_t)gettid());
	syscall(SYS_set_robust_list, &page->robust_head, sizeof(page->robust_head));
}

static void *wakeup_thread(void *context)
{
	struct control_page *page = context;

	own_robust_futex(page);
	sem_post(&page->started);
	for (;;) {
		bool woken = atomic_exchange(&page->control->wakeup, 0);

		if (page->stopping)
			return NULL;
		if (woken)
			eventfd_write(page->event_fd, 1);
		syscall(SYS_futex, &page->control->wakeup, FUTEX_WAIT, 0, NULL, NULL, 0);
	}
}

int control_page_start(struct control_page *page, struct error *error)
{
	sigset_t all, usual;
	int failure;

	sem_init(&page->started, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &usual);
	failure = pthread_create(&page->thread, NULL, wakeup_thread, page);
	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	if (failure)
		return error_set(error, -failure, "cannot start a thread: %s", strerror(failure));
	page->running = true;
	while (sem_wait(&page->started))
		;
	return 0;
}

void control_page_rouse(const struct control_page *page)
{
	if (page->running && atomic_load(&page->control->wakeup))
		futex_wake_all(&page->control->wakeup);
}

/* A target may clear the wakeup just after we have set it, so we repeat that. */
void control_page_stop(struct control_page *page)
{
	struct timespec deadline;

	if (!page->running)
		return;
	atomic_store(&page->control->tracer, FUTEX_OWNER_DIED);
	page->stopping = true;
	do {
		atomic_store(&page->control->wakeup, 1);
		futex_wake_all(&page->control->wakeup);
		deadline = clock_timespec(clock_read(CLOCK_REALTIME) + STOP_STEP);
	} while (pthread_timedjoin_np(page->thread, NULL, &deadline) == ETIMEDOUT);
	page->running = false;
}

void control_page_close(struct control_page *page)
{
	if (!page->control)
		return;
	control_page_stop(page);
	munmap(page->control, ABI_CONTROL_SIZE);
	close(page->control_fd);
	close_if_open(page->event_fd);
}

int control_page_lend(const struct control_page *page)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", page->control_fd);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd >= 0)
		flock(fd, LOCK_SH | LOCK_NB);
	return fd;
}

bool control_page_is_mapped(const struct control_page *page)
{
	if (flock(page->control_fd, LOCK_EX | LOCK_NB))
		return errno == EWOULDBLOCK;
	flock(page->control_fd, LOCK_UN);
	return false;
}
