// SPDX-License-Identifier: GPL-2.0
/* The cgroups that systemd and the container runtimes make, and the choice of our own children. */
#include "support/unit.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "proc/cgroup_path.h"
#include "proc/chooser.h"
#include "proc/proc.h"
#include "util/clock.h"

#define ID "3f4e1b7c9a0d5e6f8b2c4d6e8f0a1b3c5d7e9f1a2b4c6d8e0f1a3b5c7d9e0f2a"
#define NODE "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define POD "7d0c1e52-9b3a-4f6e-8a21-5c4b3d2e1f00"
#define POD_ "7d0c1e52_9b3a_4f6e_8a21_5c4b3d2e1f00"
#define STATIC_POD "5c1d7e0a9b3f4c6d8e2a1b0c9d8e7f6a"
#define BURSTABLE "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" POD_ ".slice"
#define USER "/user.slice/user-1000.slice/user@1000.service"

TEST(a_path_tells_its_unit_container_and_pod)
{
	static const struct {
		const char *path, *unit, *container, *pod;
	} cases[] = {
		{ "/", "", "", "" },
		{ "/system.slice/redis.service", "redis.service", "", "" },
		{ "/system.slice/systemd-udevd.service/udev", "systemd-udevd.service", "", "" },
		{ "/system.slice/_cpu.service", "cpu.service", "", "" },
		{ "/system.slice/system-postgresql.slice/postgresql@15-main.service",
		  "postgresql@15-main.service", "", "" },
		{ USER "/app.slice/shop.service", "shop.service", "", "" },
		{ "/docker/" ID, "", ID, "" },
		{ "/system.slice/docker-" ID ".scope", "docker-" ID ".scope", ID, "" },
		{ "/../docker-" ID ".scope", "docker-" ID ".scope", ID, "" },
		{ "/default/" ID, "", ID, "" },
		{ "/kubepods/burstable/pod" POD "/" ID, "", ID, POD },
		{ "/kubepods/burstable/pod" STATIC_POD "/crio-" ID, "", ID, STATIC_POD },
		{ BURSTABLE "/cri-containerd-" ID ".scope", "cri-containerd-" ID ".scope", ID,
		  POD },
		{ BURSTABLE "/crio-" ID ".scope/container", "crio-" ID ".scope", ID, POD },
		{ BURSTABLE "/crio-conmon-" ID ".scope", "crio-conmon-" ID ".scope", "", POD },
		{ "/system.slice/containerd.service/kubepods-pod" POD_ ".slice:cri-containerd:" ID,
		  "", ID, POD },
		{ "/machine.slice/libpod-" ID ".scope/container/system.slice/redis.service",
		  "libpod-" ID ".scope", ID, "" },
		{ "/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", "",
		  "" },
		{ "/system.slice/shop.service/libpod-payload-" ID, "shop.service", ID, "" },
		{ "/libpod_parent/libpod-" ID, "", ID, "" },
		{ "/machine.slice/machine-libpod_pod_" NODE ".slice", "", "", "" },
		{ "/docker/" NODE "/kubelet/kubepods/pod" POD "/" ID, "", ID, POD },
		{ "/jobs/" ID "0", "", "", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct cgroup_owners owners = cgroup_path_owners(cases[i].path);

		assert_string_equal(owners.unit, cases[i].unit);
		assert_string_equal(owners.container, cases[i].container);
		assert_string_equal(owners.pod, cases[i].pod);
	}
}

TEST(a_unit_is_named_as_for_systemctl)
{
	assert_true(cgroup_path_in_unit("/system.slice/redis.service", "redis"));
	assert_true(cgroup_path_in_unit("/system.slice/redis.service/sub", "redis.service"));
	assert_true(cgroup_path_in_unit("/system.slice/redis.service", "system.slice"));
	assert_true(cgroup_path_in_unit("/system.slice/php8.2-fpm.service", "php8.2-fpm"));
	assert_true(cgroup_path_in_unit("/system.slice/a\\x2db.service", "a\\x2db"));
	assert_true(cgroup_path_in_unit("/system.slice/redis@a.service", "redis@*"));
	assert_false(cgroup_path_in_unit("/system.slice/redis-server.service", "redis"));
	assert_false(cgroup_path_in_unit("/docker/" ID "/system.slice/redis.service", "redis"));
	assert_false(cgroup_path_in_unit(
		"/system.slice/containerd.service/kubepods.slice:cri-containerd:" ID,
		"containerd"));
}

TEST(the_main_path_is_found_under_both_versions)
{
	static const char *const texts[] = {
		"0::/system.slice/a.service\n",
		"4:memory:/system.slice\n1:name=systemd:/system.slice/a.service\n",
		"4:memory:/system.slice/a.service\n1:name=systemd:/\n0::/\n",
	};
	char path[PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		cgroup_path_main(texts[i], path);
		assert_string_equal(path, "/system.slice/a.service");
	}
}

struct scene {
	char name[16], glob[16];
	const char *item;
	struct choice choice;
	struct chooser *chooser;
	struct chosen chosen;
};

static int set_up(void **state)
{
	struct scene *scene = calloc(1, sizeof(*scene));
	struct error error;

	require(scene);
	snprintf(scene->name, sizeof(scene->name), "zq%d-s", getpid());
	snprintf(scene->glob, sizeof(scene->glob), "zq%d-*", getpid());
	scene->item = scene->glob;
	scene->choice.names = (struct option_list){ &scene->item, 1 };
	*state = scene;
	return chooser_open(&scene->chooser, &scene->choice, &error);
}

static int tear_down(void **state)
{
	struct scene *scene = *state;

	chooser_close(scene->chooser);
	free(scene);
	return 0;
}

static size_t look(struct scene *scene)
{
	struct error error;

	assert_int_equal(chooser_look(scene->chooser, &scene->chosen, &error), 0);
	return scene->chosen.count;
}

/* A server is a shell that renames itself, runs the script, and says a pid. It ends with us. */
static pid_t start(const struct scene *scene, const char *script, pid_t *said)
{
	char text[256], line[16] = "";
	int input[2], output[2];
	pid_t pid;

	snprintf(text, sizeof(text), "exec 9<&0; printf %s >/proc/self/comm; %s; read x",
		 scene->name, script);
	require(!pipe(input) && !pipe(output));
	pid = fork();
	if (!pid) {
		dup2(input[0], STDIN_FILENO);
		dup2(output[1], STDOUT_FILENO);
		close(input[1]);
		execl("/bin/sh", "sh", "-c", text, NULL);
		_exit(1);
	}
	require(pid > 0 && read(output[0], line, sizeof(line) - 1) > 0);
	*said = (pid_t)strtol(line, NULL, 10);
	return pid;
}

/* It stays a zombie, which must not be chosen. */
static void end(pid_t pid)
{
	kill(pid, SIGKILL);
	while (!thread_has_ended(pid))
		clock_sleep(MILLISECOND);
}

TEST(workers_and_daemons_stay_in_their_servers_target)
{
	struct scene *scene = *state;
	pid_t worker, master;
	uint64_t generation;

	assert_int_equal(look(scene), 0);
	assert_false(scene->chosen.matched[0]);
	master = start(scene, "read x <&9 & echo $!", &worker);
	assert_int_equal(look(scene), 1);
	assert_true(scene->chosen.matched[0]);
	assert_string_equal(scene->chosen.targets[0]->name, scene->name);
	assert_int_equal(scene->chosen.targets[0]->pid_count, 2);
	generation = scene->chosen.targets[0]->generation;
	end(master);
	assert_int_equal(look(scene), 1);
	assert_string_equal(scene->chosen.targets[0]->name, scene->name);
	assert_int_equal(scene->chosen.targets[0]->pid_count, 1);
	assert_int_equal(scene->chosen.targets[0]->pids[0], worker);
	assert_int_equal(scene->chosen.targets[0]->generation, generation);
	end(worker);
	assert_int_equal(look(scene), 0);
}

TEST(two_servers_of_one_program_get_their_names_back)
{
	struct scene *scene = *state;
	pid_t first, second;
	uint64_t generation;
	char numbered[32];

	snprintf(numbered, sizeof(numbered), "%s-2", scene->name);
	start(scene, "echo $$ port 1", &first);
	assert_int_equal(look(scene), 1);
	start(scene, "echo $$ port 2", &second);
	assert_int_equal(look(scene), 2);
	generation = scene->chosen.targets[1]->generation;
	end(first);
	end(second);
	assert_int_equal(look(scene), 0);
	start(scene, "echo $$ port 2", &second);
	assert_int_equal(look(scene), 1);
	assert_string_equal(scene->chosen.targets[0]->name, numbered);
	assert_int_not_equal(scene->chosen.targets[0]->generation, generation);
	start(scene, "echo $$ port 1", &first);
	assert_int_equal(look(scene), 2);
	assert_string_equal(scene->chosen.targets[0]->name, scene->name);
	assert_int_equal(scene->chosen.targets[0]->pids[0], first);
	end(first);
	end(second);
}

TEST(an_old_process_is_found_once_it_takes_the_name)
{
	struct scene *scene = *state;
	int go[2], done[2], looks = 0;
	char byte;
	pid_t pid;

	require(!pipe(go) && !pipe(done));
	pid = fork();
	if (!pid) {
		dup2(go[0], STDIN_FILENO);
		dup2(done[1], STDOUT_FILENO);
		close(go[1]);
		execl("/bin/sh", "sh", "-c", "read x; printf $0 >/proc/self/comm; echo; read x",
		      scene->name, NULL);
		_exit(1);
	}
	for (int i = 0; i < 10; i++)
		assert_int_equal(look(scene), 0);
	require(write(go[1], "\n", 1) == 1 && read(done[0], &byte, 1) == 1);
	/* The kernel may count its time only once it sleeps again. */
	for (; !look(scene); clock_sleep(MILLISECOND))
		assert_true(++looks < 10000);
	assert_int_equal(scene->chosen.targets[0]->pids[0], pid);
	end(pid);
}

TEST(we_never_choose_ourselves)
{
	struct scene *scene = *state;

	prctl(PR_SET_NAME, scene->name);
	assert_int_equal(look(scene), 0);
	assert_false(scene->chosen.matched[0]);
	prctl(PR_SET_NAME, "chooser");
}

#define SCENE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_tells_its_unit_container_and_pod),
		cmocka_unit_test(a_unit_is_named_as_for_systemctl),
		cmocka_unit_test(the_main_path_is_found_under_both_versions),
		SCENE(workers_and_daemons_stay_in_their_servers_target),
		SCENE(two_servers_of_one_program_get_their_names_back),
		SCENE(an_old_process_is_found_once_it_takes_the_name),
		SCENE(we_never_choose_ourselves),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
