/* The bell. Nothing that a target can write to is followed as a pointer, or waited for. */
#include "control_page.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/clock.h"

struct bell {
	struct wire_control *control;
	int control_fd, event_fd;
	pthread_t thread;
	sem_t standing;
	bool running;
	_Atomic bool stopping;
	struct robust_list_head robust_head;
	struct robust_list robust_entry;
};

int shared_memory_new(size_t size, void **start)
{
	int fd = memfd_create(WIRE_MEMORY_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING), err;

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

int bell_open(struct bell **result, uint32_t wishes, uint64_t sample_interval, struct error *error)
{
	struct bell *bell = *result = calloc(1, sizeof(*bell));
	void *page = NULL;

	if (!bell)
		return -ENOMEM;
	bell->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	bell->control_fd = shared_memory_new(sizeof(*bell->control), &page);
	bell->control = page;
	if (bell->event_fd < 0 || !page)
		return error_system(error, "cannot make memory to share with the command: %m");
	bell->control->wishes = wishes;
	bell->control->sample_interval = sample_interval;
	return 0;
}

/* A list of our own, since a pthread mutex would keep the list's pointers in the shared page. */
static void own_robust_futex(struct bell *bell)
{
	bell->robust_entry.next = &bell->robust_head.list;
	bell->robust_head = (struct robust_list_head){
		.list.next = &bell->robust_entry,
		.futex_offset =
			(long)((uintptr_t)&bell->control->tracer - (uintptr_t)&bell->robust_entry),
	};
	atomic_store(&bell->control->tracer, (uint32_t)gettid());
	syscall(SYS_set_robust_list, &bell->robust_head, sizeof(bell->robust_head));
}

static void *stand(void *context)
{
	/* A target may clear the bell just after bell_stop() has rung it. */
	struct timespec patience = clock_timespec(SECOND);
	struct bell *bell = context;

	own_robust_futex(bell);
	sem_post(&bell->standing);
	for (;;) {
		bool rung = atomic_exchange(&bell->control->bell, 0);

		if (bell->stopping)
			return NULL;
		if (rung)
			eventfd_write(bell->event_fd, 1);
		syscall(SYS_futex, &bell->control->bell, FUTEX_WAIT, 0, &patience, NULL, 0);
	}
}

int bell_start(struct bell *bell, struct error *error)
{
	sigset_t all, usual;
	int failure;

	sem_init(&bell->standing, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &usual);
	failure = pthread_create(&bell->thread, NULL, stand, bell);
	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	if (failure)
		return error_set(error, -failure, "cannot start a thread: %s", strerror(failure));
	bell->running = true;
	while (sem_wait(&bell->standing))
		;
	return 0;
}

void bell_stop(struct bell *bell)
{
	if (!bell->running)
		return;
	atomic_store(&bell->control->tracer, FUTEX_OWNER_DIED);
	bell->stopping = true;
	atomic_store(&bell->control->bell, 1);
	futex_wake_all(&bell->control->bell);
	pthread_join(bell->thread, NULL);
	bell->running = false;
}

void bell_close(struct bell *bell)
{
	if (!bell)
		return;
	bell_stop(bell);
	if (bell->control) {
		munmap(bell->control, sizeof(*bell->control));
		close(bell->control_fd);
	}
	if (bell->event_fd >= 0)
		close(bell->event_fd);
	free(bell);
}

int bell_fd(const struct bell *bell)
{
	return bell->event_fd;
}

void bell_answer(struct bell *bell)
{
	eventfd_t count;

	eventfd_read(bell->event_fd, &count);
}

int bell_control_fd(const struct bell *bell)
{
	return bell->control_fd;
}

uint32_t bell_strays(const struct bell *bell)
{
	return atomic_load(&bell->control->strays);
}
