// SPDX-License-Identifier: GPL-2.0
/*
 * Attaches a BPF program that returns 0 to a tracepoint, as bcc's tools do. That drops the samples
 * of every perf event on it, so run this in a throwaway guest only.
 *
 *   kernel-bpf TRACEPOINT_ID
 *
 * Each line on stdin attaches the program or detaches it, in turn, and is answered with "done".
 */
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int must(long result)
{
	if (result < 0) {
		perror("kernel-bpf");
		exit(1);
	}
	return (int)result;
}

static int attach(int program, uint64_t tracepoint)
{
	struct perf_event_attr attr = { PERF_TYPE_TRACEPOINT, sizeof(attr), tracepoint };
	int event = must(syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0));

	must(ioctl(event, PERF_EVENT_IOC_SET_BPF, program));
	return event;
}

int main(int argc, char **argv)
{
	static const struct bpf_insn return_0[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	static union bpf_attr load;
	int program, event = -1;
	char line[64];

	load.prog_type = BPF_PROG_TYPE_TRACEPOINT;
	load.insn_cnt = 2;
	load.insns = (uintptr_t)return_0;
	load.license = (uintptr_t) "GPL";
	program = must(syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load)));
	while (argc == 2 && fgets(line, sizeof(line), stdin)) {
		event = event < 0 ? attach(program, strtoull(argv[1], NULL, 10)) : close(event) - 1;
		must(write(STDOUT_FILENO, "done\n", 5));
	}
	return 0;
}
