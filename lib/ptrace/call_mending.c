// SPDX-License-Identifier: GPL-2.0
/* Sets up a stopped thread so that the system call that it was blocked in goes on. */
#include <elf.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <unistd.h>

#include "call_notes.h"
#include "continuation.h"
#include "file_settings.h"
#include "proc/proc.h"
#include "thread_regs.h"
#include "util/base.h"
#include "util/clock.h"

/* Returns false for a 32-bit program. */
static bool transfer_registers(long request, pid_t tid, struct user_regs_struct *registers)
{
	struct iovec room = { registers, sizeof(*registers) };

	return !thread_request(request, tid, NT_PRSTATUS, (uintptr_t)&room) &&
	       room.iov_len == sizeof(*registers);
}

/*
 * Returns the note of a thread that has stayed in one call since the survey, or NULL. Our stop
 * counts as one more sleep.
 */
static struct call_note *find_note(struct blocked_calls *calls, pid_t tid, long number, uint64_t pc)
{
	struct call_note *note = hashmap_get(&calls->notes, (uint64_t)tid);

	if (!note || note->call.number != number || note->pc != pc)
		return NULL;
	return thread_sleeps(tid) == note->sleeps + 1 ? note : NULL;
}

/*
 * Counts that a call's timeout starts afresh. Only a wait on a socket, or a call with a timeout
 * among its arguments, has one.
 */
static void count_renewal(struct call_note *note, pid_t tid)
{
	const struct call_kind *kind = note ? call_kind_of(note->call.number) : NULL;
	uint64_t timeout;

	if (!note || note->call.number == SYS_semop || note->call.number == SYS_ioctl ||
	    (kind && kind->shape < CALL_WAITS_SOCKET &&
	     !call_timeout(tid, kind, &note->call, &timeout)))
		return;
	note->renewals++;
	note->sleeps_if_renewed = note->sleeps + 2;
}

#ifdef __x86_64__

#define SPLICE_FLAGS_PLACE 5

/* A wait is given this in place of the program's own timeout. */
struct shorter_wait {
	struct ring_wait ring;
	struct timespec time;
	struct pollfd file;
};

struct stopped_call {
	struct blocked_calls *calls;
	pid_t pid, tid;
	struct user_regs_struct registers;
	const struct call_kind *kind; /* or NULL */
	struct call_note *note; /* or NULL */
	struct continuation next;
	/* One of these may be the data of the next call. */
	struct shorter_wait wait;
	struct call_pieces pieces;
};

static uint64_t room_of(const struct stopped_call *stop)
{
	const struct code_places *places = blocked_calls_places(stop->calls, stop->pid, stop->tid);

	return continuation_find_room(stop->tid, places->vdso_start, places->vdso_end);
}

static void restart(struct stopped_call *stop)
{
	stop->registers.rax = (uint64_t)-ERESTARTNOHAND;
	transfer_registers(PTRACE_SETREGSET, stop->tid, &stop->registers);
}

/* libc's functions do not use an argument again after the call, and our own code restores it. */
static bool may_change_arguments(const struct stopped_call *stop)
{
	const struct code_places *places = blocked_calls_places(stop->calls, stop->pid, stop->tid);
	uint64_t pc = stop->registers.rip;

	return (places->libc_start <= pc && pc < places->libc_end) ||
	       continuation_holds(room_of(stop), pc);
}

static uint64_t time_left(const struct stopped_call *stop, uint64_t timeout)
{
	uint64_t waited = clock_now() - stop->note->began;

	return timeout - MIN(timeout, waited);
}

/*
 * Changes the next call to wait only for what is left of its timeout. Returns false if that is
 * unknown.
 */
static bool shorten_wait(struct stopped_call *stop)
{
	struct shorter_wait *wait = &stop->wait;
	uint64_t *arguments = stop->next.call.arguments, timeout, left;
	uint64_t place = continuation_place(stop->registers.rsp, sizeof(*wait));

	if (!stop->kind || !stop->note || !stop->note->began ||
	    !call_timeout(stop->tid, stop->kind, &stop->next.call, &timeout))
		return false;
	left = time_left(stop, timeout);
	if (stop->kind->shape == CALL_WAITS_MILLISECONDS) {
		arguments[stop->kind->place] = howmany(left, MILLISECOND);
		return true;
	}
	*wait = (struct shorter_wait){ .time = clock_timespec(left) };
	if (stop->kind->shape == CALL_WAITS_RING) {
		if (!process_read(stop->tid, arguments[RING_WAIT_PLACE], &wait->ring,
				  sizeof(wait->ring)))
			return false;
		wait->ring.timeout = place + offsetof(struct shorter_wait, time);
		arguments[RING_WAIT_PLACE] = place;
	} else {
		arguments[stop->kind->place] = place + offsetof(struct shorter_wait, time);
	}
	stop->next.data = wait;
	stop->next.data_size = sizeof(*wait);
	return true;
}

/* A thread that is in our code already has the copy of its timeout, so no frames pile up. */
static bool shorten_again(const struct stopped_call *stop)
{
	const struct shorter_wait *wait = &stop->wait;
	const struct user_regs_struct *registers = &stop->registers;
	const uint64_t *arguments = stop->note->call.arguments;
	uint64_t place = arguments[stop->kind->place];

	if (stop->kind->shape == CALL_WAITS_RING)
		place = arguments[RING_WAIT_PLACE] + offsetof(struct shorter_wait, time);
	return continuation_holds(room_of(stop), registers->rip) &&
	       place - registers->rsp < CONTINUATION_FRAME_SIZE + sizeof(*wait) &&
	       process_write(stop->tid, place, &wait->time, sizeof(wait->time));
}

/* A socket's timeout cannot be changed for one call, so the rest of it is spent in ppoll(). */
static bool wait_for_socket(struct stopped_call *stop)
{
	static const struct filtered_call poll_call = {
		"ppoll", SYS_ppoll, { ANY_ARGUMENT, 1, ANY_ARGUMENT, 0, ANY_ARGUMENT, ANY_ARGUMENT }
	};
	uint64_t place = continuation_place(stop->registers.rsp, sizeof(stop->wait)), timeout;
	const struct call_kind *kind = stop->kind;
	int fd;

	if (!kind || !call_blocks_on_file(kind) || !stop->note || !stop->note->began)
		return false;
	fd = (int)stop->next.call.arguments[kind->file_place];
	timeout = file_settings_of(stop->pid, fd, kind->receives).timeout;
	if (!timeout || !thread_may_call(stop->tid, &poll_call))
		return false;
	stop->wait.time = clock_timespec(time_left(stop, timeout));
	stop->wait.file = (struct pollfd){ fd, kind->receives ? POLLIN : POLLOUT };
	return continuation_start(
		stop->tid, room_of(stop),
		&(struct continuation){
			{ SYS_ppoll,
			  { place + offsetof(struct shorter_wait, file), 1,
			    place + offsetof(struct shorter_wait, time) } },
			.expired = kind->number == SYS_connect ? -EINPROGRESS : -EAGAIN,
			.data = &stop->wait,
			.data_size = sizeof(stop->wait),
		});
}

static void mend_failure(struct stopped_call *stop)
{
	bool may_write = !stop->calls->forbids_writes, is_shorter;

	if (may_write && wait_for_socket(stop))
		return;
	is_shorter = shorten_wait(stop);
	if (is_shorter && !stop->next.data && may_change_arguments(stop)) {
		stop->registers.r10 = stop->next.call.arguments[stop->kind->place];
	} else if (!is_shorter || !may_write) {
		count_renewal(stop->note, stop->tid);
	} else if (!stop->next.data || !shorten_again(stop)) {
		if (continuation_start(stop->tid, room_of(stop), &stop->next))
			return;
		count_renewal(stop->note, stop->tid);
	}
	restart(stop);
}

/* A call that has submitted work returns that count, however its wait has ended. */
static void continue_ring(struct stopped_call *stop)
{
	if (!stop->note || stop->next.done != (uint32_t)stop->next.call.arguments[1])
		return;
	if (!stop->next.done) {
		mend_failure(stop);
		return;
	}
	shorten_wait(stop);
	stop->next.call.arguments[1] = 0;
	continuation_start(stop->tid, room_of(stop), &stop->next);
}

static void continue_pieces(struct stopped_call *stop)
{
	uint64_t *arguments = stop->next.call.arguments + stop->kind->place, done = stop->next.done;
	struct call_pieces *pieces = &stop->pieces;
	size_t first = 0;
	uint64_t place;

	if (!call_read_pieces(stop->tid, stop->kind, &stop->next.call, pieces))
		return;
	while (first < pieces->count && done >= pieces->items[first].iov_len)
		done -= pieces->items[first++].iov_len;
	if (first == pieces->count)
		return;
	pieces->count -= first;
	memmove(pieces->items, pieces->items + first, pieces->count * sizeof(*pieces->items));
	pieces->items->iov_base = (char *)pieces->items->iov_base + done;
	pieces->items->iov_len -= done;
	stop->next.data = pieces;
	stop->next.data_size = (size_t)((char *)(pieces->items + pieces->count) - (char *)pieces);
	place = continuation_place(stop->registers.rsp, stop->next.data_size);
	if (stop->kind->shape == CALL_MOVES_MESSAGE) {
		/* The first part has carried the address and the control messages. */
		pieces->message = (struct msghdr){
			/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
			.msg_iov = (void *)(uintptr_t)(place + offsetof(struct call_pieces, items)),
			.msg_iovlen = pieces->count,
		};
		arguments[0] = place;
	} else {
		arguments[0] = place + offsetof(struct call_pieces, items);
		arguments[1] = pieces->count;
	}
	continuation_start(stop->tid, room_of(stop), &stop->next);
}

/* A read may have been waiting for some least number of bytes. It then goes on up to that. */
static bool lower_to_least(const struct stopped_call *stop, uint64_t *length)
{
	const struct call_kind *kind = stop->kind;
	uint64_t least;

	if (!stop->note || !kind->receives || kind->shape != CALL_MOVES_BUFFER)
		return false;
	least = file_settings_of(stop->pid, (int)stop->next.call.arguments[0], true).least;
	*length = MIN(*length, least);
	return stop->next.done < least;
}

static void continue_transfer(struct stopped_call *stop)
{
	const struct call_kind *kind = stop->kind;
	uint64_t *arguments = stop->next.call.arguments, done = stop->next.done;
	bool is_flat = kind->shape == CALL_MOVES_BUFFER || kind->shape == CALL_MOVES_FILE;
	uint64_t *length = &arguments[kind->place + (kind->shape == CALL_MOVES_BUFFER)];

	if (is_flat && done >= *length)
		return;
	if (!call_insists(stop->tid, kind, &stop->next.call) && !lower_to_least(stop, length))
		return;
	/* The rest is what the pipe has now. */
	if (kind->number == SYS_splice)
		arguments[SPLICE_FLAGS_PLACE] |= SPLICE_F_NONBLOCK;
	if (kind->receives && kind->flags_place && arguments[kind->flags_place] & MSG_PEEK) {
		if (stop->note)
			restart(stop);
	} else if (is_flat) {
		*length -= done;
		if (kind->shape == CALL_MOVES_BUFFER)
			arguments[kind->place] += done;
		continuation_start(stop->tid, room_of(stop), &stop->next);
	} else {
		continue_pieces(stop);
	}
}

void blocked_calls_mend(struct blocked_calls *calls, pid_t pid, pid_t tid)
{
	struct stopped_call stop = { calls, pid, tid };
	const struct user_regs_struct *now = &stop.registers;
	long number, result;

	if (!transfer_registers(PTRACE_GETREGSET, tid, &stop.registers))
		return;
	number = (long)now->orig_rax;
	result = (long)now->rax;
	stop.kind = call_kind_of(number);
	/* The kernel would restart this one with its whole timeout. */
	if (number == SYS_io_pgetevents && result == -ERESTARTNOHAND)
		result = -EINTR;
	/* A close() that fails has closed its file all the same. */
	if (number < 0 || number == SYS_close || (result != -EINTR && (result < 0 || !stop.kind)))
		return;
	stop.note = find_note(calls, tid, number, now->rip);
	stop.next.call = (struct system_call){
		number, { now->rdi, now->rsi, now->rdx, now->r10, now->r8, now->r9 }
	};
	stop.next.done = (uint64_t)MAX(result, 0);
	if (result == -EINTR)
		mend_failure(&stop);
	else if (stop.kind->shape == CALL_WAITS_RING &&
		 call_insists(tid, stop.kind, &stop.next.call))
		continue_ring(&stop);
	else if (result && stop.kind->shape >= CALL_MOVES_BUFFER &&
		 stop.kind->shape <= CALL_MOVES_FILE)
		continue_transfer(&stop);
}

void blocked_calls_mend_late(struct blocked_calls *calls UNUSED, pid_t tid UNUSED)
{
}

#else

#define SYSCALL_LENGTH 4
#define NUMBER_REGISTER 8

void blocked_calls_mend(struct blocked_calls *calls UNUSED, pid_t pid UNUSED, pid_t tid UNUSED)
{
}

static bool has_pending_signal(pid_t tid)
{
	uint64_t pending =
		thread_status(tid, "\nSigPnd:", 16) | thread_status(tid, "\nShdPnd:", 16);

	return pending & thread_status(tid, "\nSigCgt:", 16);
}

/*
 * On arm64 the result has overwritten the first argument, which only the survey knows. The kernel
 * has also decided already that the call is over, so a handler that is due must be looked for here.
 */
void blocked_calls_mend_late(struct blocked_calls *calls, pid_t tid)
{
	struct user_regs_struct now;
	struct call_note *note;

	if (!transfer_registers(PTRACE_GETREGSET, tid, &now) || (long)now.regs[0] != -EINTR)
		return;
	note = find_note(calls, tid, (long)now.regs[NUMBER_REGISTER], now.pc);
	if (!note || note->call.number == SYS_close || has_pending_signal(tid))
		return;
	count_renewal(note, tid);
	now.regs[0] = note->call.arguments[0];
	now.pc -= SYSCALL_LENGTH;
	transfer_registers(PTRACE_SETREGSET, tid, &now);
}

#endif
