// SPDX-License-Identifier: GPL-2.0
/*
 * The pointers that a thread has handled last linger in its registers, its red zone and the padding
 * of libc's frames, for as long as it waits. One of them is enough to hide a whole list. Across a
 * call of libc, a program can keep nothing in those places but for the registers that the callee
 * saves.
 */
#include "waiting_threads.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "code/unwind_row.h"
#include "libc_frames.h"
#include "thread_stacks.h"
#include "util/base.h"

#ifdef __x86_64__

#define SYSCALL_LENGTH 2

/*
 * libc makes each of these calls in a small function of its own. Others, such as futex, are made in
 * the midst of code that may keep a pointer in any register.
 */
static const struct {
	unsigned int number, arguments;
} waits[] = {
	{ SYS_pause, 0 },	  { SYS_nanosleep, 2 },	      { SYS_clock_nanosleep, 4 },
	{ SYS_rt_sigsuspend, 2 }, { SYS_rt_sigtimedwait, 4 }, { SYS_read, 3 },
	{ SYS_poll, 3 },	  { SYS_ppoll, 5 },	      { SYS_select, 5 },
	{ SYS_epoll_wait, 4 },	  { SYS_wait4, 4 },	      { SYS_waitid, 5 },
	{ SYS_accept, 3 },	  { SYS_accept4, 4 },
};

static void drop_unused_arguments(struct user_regs_struct *general)
{
	unsigned long long *arguments[] = { &general->rdi, &general->rsi, &general->rdx,
					    &general->r10, &general->r8,  &general->r9 };

	for (size_t i = 0; i < ARRAY_SIZE(waits); i++) {
		if (waits[i].number != general->orig_rax)
			continue;
		for (size_t unused = waits[i].arguments; unused < ARRAY_SIZE(arguments); unused++)
			*arguments[unused] = 0;
	}
}

/* A function that calls no other may save its caller's registers in the red zone. */
static bool may_save_in_red_zone(const struct process_file *in, uint64_t address)
{
	const struct arch *arch = arch_native();
	Dwarf_Frame *row = elf_file_frame(in->file->code, address - in->bias);
	struct unwind_location cfa;
	bool may_save;

	if (!row)
		return true;
	cfa = unwind_row_cfa(row);
	may_save = cfa.stored || cfa.base != arch->dwarf_numbers[UNWIND_SP];
	for (int i = 0; i < ARCH_REGISTERS && !may_save; i++) {
		struct unwind_location saved = unwind_row_register(row, i);

		may_save =
			arch->callee_saved >> i & 1 && !unwind_is_untouched(saved) &&
			(saved.base != ROW_CFA || !saved.stored || cfa.offset + saved.offset < 0);
	}
	free(row);
	return may_save;
}

static bool is_of_libc(const struct loaded_file *file)
{
	return file->role == FILE_LIBC || file->is_libpthread;
}

void waiting_thread_scrub(struct memory_image *image, struct thread_regs *thread)
{
	struct user_regs_struct general;
	const struct process_file *in;
	struct address_range stack;

	memcpy(&general, thread->bytes, sizeof(general));
	in = (long long)general.orig_rax >= 0 ? process_files_at(&image->files, general.rip) : NULL;
	if (!in || !is_of_libc(in->file))
		return;
	/* jemalloc 5.3.1 copies a whole batch of new blocks through the vectors. */
	thread->size = thread->general_size;
	drop_unused_arguments(&general);
	memcpy(thread->bytes, &general, sizeof(general));

	stack = thread_stack_find(image, &image->files, thread);
	if (range_holds(stack, general.rsp) && range_holds(stack, general.rsp - RED_ZONE) &&
	    !may_save_in_red_zone(in, general.rip - SYSCALL_LENGTH))
		memory_image_blank(image, general.rsp - RED_ZONE, general.rsp);
}

/*
 * These make the calls above. They allocate nothing, so their frames keep no block that their
 * caller lacks. That is not true of the rest of libc, such as getline().
 */
static int is_wait_code(void *context UNUSED, struct loaded_file *file, uint64_t address)
{
	static const char *const names[] = { "pause",	   "nanosleep",	   "clock_nanosleep",
					     "sigsuspend", "sigtimedwait", "read",
					     "poll",	   "ppoll",	   "select",
					     "epoll_wait", "wait4",	   "waitid",
					     "accept",	   "accept4",	   NULL };

	return is_of_libc(file) ? named_code_holds(&file->wait_code, file->code, names, address) :
				  0;
}

int wait_frames_remove(struct memory_image *image, struct thread_regs *thread)
{
	const struct arch *arch = arch_native();
	uint64_t caller[ARCH_REGISTERS];
	struct user_regs_struct general;
	int found;

	memcpy(&general, thread->bytes, sizeof(general));
	if ((long long)general.orig_rax < 0)
		return 0;
	found = libc_frames_unwind(image, thread, general.rip, is_wait_code, NULL, caller);
	if (found <= 0)
		return found;
	memory_image_blank(image, thread->stack_pointer, caller[arch->dwarf_numbers[UNWIND_SP]]);
	/* With its frames gone, the thread must not be unwound again. */
	general.orig_rax = ULLONG_MAX;
	memcpy(thread->bytes, &general, sizeof(general));
	for (int i = 0; i < ARCH_REGISTERS; i++) {
		if (arch->callee_saved >> i & 1)
			memcpy(thread->bytes + arch->ptrace_words[i] * sizeof(*caller), &caller[i],
			       sizeof(*caller));
	}
	return 0;
}

#else

int wait_frames_remove(struct memory_image *image UNUSED, struct thread_regs *thread UNUSED)
{
	return 0;
}

void waiting_thread_scrub(struct memory_image *image UNUSED, struct thread_regs *thread UNUSED)
{
}

#endif
