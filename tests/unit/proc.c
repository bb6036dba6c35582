// SPDX-License-Identifier: GPL-2.0
/* What /proc tells of our own threads. */
#include "support/unit.h"

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "proc/proc.h"

#define MORTALS 24
#define ROUNDS 100

struct crowd {
	pthread_barrier_t start;
	sem_t end;
	pid_t survivor;
	int sightings;
};

static void *die(void *context)
{
	struct crowd *crowd = context;

	pthread_barrier_wait(&crowd->start);
	return NULL;
}

static void *survive(void *context)
{
	struct crowd *crowd = context;

	crowd->survivor = gettid();
	pthread_barrier_wait(&crowd->start);
	sem_wait(&crowd->end);
	return NULL;
}

static int look_for_survivor(void *context, pid_t tid)
{
	struct crowd *crowd = context;

	crowd->sightings += tid == crowd->survivor;
	return 0;
}

TEST(a_thread_is_visited_once_while_those_before_it_exit)
{
	for (int round = 0; round < ROUNDS; round++) {
		pthread_t threads[MORTALS + 1];
		struct crowd crowd = { 0 };
		int walks = 0;

		pthread_barrier_init(&crowd.start, NULL, MORTALS + 2);
		sem_init(&crowd.end, 0, 0);
		for (int i = 0; i <= MORTALS; i++)
			assert_false(pthread_create(&threads[i], NULL, i < MORTALS ? die : survive,
						    &crowd));
		pthread_barrier_wait(&crowd.start);
		for (; walks < 20; walks++)
			threads_visit(getpid(), look_for_survivor, &crowd);
		sem_post(&crowd.end);
		for (int i = 0; i <= MORTALS; i++)
			pthread_join(threads[i], NULL);
		assert_int_equal(crowd.sightings, walks);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_thread_is_visited_once_while_those_before_it_exit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
