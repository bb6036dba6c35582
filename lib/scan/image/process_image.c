// SPDX-License-Identifier: GPL-2.0
/*
 * Copies a stopped process. All of this is inside the pause, but for memory_image_reserve().
 *
 * A pointer can only be in a page that the process has written to, whatever its protection is by
 * now. Nothing else is read, so no page is faulted in but from swap, and no device is touched.
 */
#include "process_image.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "proc/maps_file.h"
#include "proc/proc.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/slurp.h"
#include "util/str.h"
#include "util/units.h"

#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)
#define PAGE_EXCLUSIVE (UINT64_C(1) << 56)
#define PAGE_GUARD (UINT64_C(1) << 58)
#define PAGEMAP_BATCH 4096
/* Looking through this much address space takes about a second. */
#define MAX_SPAN (1024 * GIB)
/* A forecast times the reading of so many pieces of this size, and takes the quickest. */
#define TRIAL_READS 4
#define TRIAL_SIZE (4 * MIB)
/* It assumes this speed if the process has no such piece. */
#define SLOW_BYTES_PER_MICROSECOND KIB

static uint32_t traits_of(const struct smaps_entry *entry)
{
	const char *path = entry->mapping.path;
	uint32_t traits = (entry->access[0] == 'r' ? REGION_READABLE : 0) |
			  (entry->access[3] == 's' ? REGION_SHARED : 0) |
			  (str_starts_with(entry->access, "---") ? REGION_GUARD : 0) |
			  (entry->access[1] != 'w' && entry->access[2] == 'x' ? REGION_CODE : 0) |
			  (entry->flags & VM_UNRESERVED ? REGION_UNRESERVED : 0);

	if (*path == '[' || !*path)
		return traits | (strcmp(path, "[heap]") ? 0 : REGION_BREAK) |
		       (strcmp(path, "[stack]") ? 0 : REGION_STACK);
	return traits | file_region_traits(path);
}

static uint64_t written_bytes(const struct smaps_entry *entry, uint32_t traits)
{
	bool shared = traits & REGION_SHARED;

	if (entry->flags & VM_DEVICE ||
	    (shared && (traits & REGION_RINGS || !(entry->flags & VM_MAY_WRITE))))
		return 0;
	return (shared ? entry->rss : entry->anonymous) + entry->swap + entry->hugetlb;
}

static int add_region(void *context, const struct smaps_entry *entry)
{
	struct memory_image *image = context;
	uint32_t traits = traits_of(entry);
	struct region region = { .start = entry->mapping.start,
				 .end = entry->mapping.end,
				 .written = written_bytes(entry, traits),
				 .traits = traits };

	if (!(traits & REGION_SHARED) || !region.written)
		region.from_file = entry->rss - MIN(entry->anonymous, entry->rss);
	image->written += region.written;
	return ARRAY_PUSH(image->regions, image->region_count, image->region_capacity, region);
}

int process_image_read_regions(struct memory_image *image, pid_t tid)
{
	int err;

	image->region_count = image->written = 0;
	image->is_fork = thread_stat(thread_process(tid), STAT_FLAGS) & FORKED_WITHOUT_EXEC;
	image->main_stack_end = thread_stat(tid, STAT_STACK_START);
	err = smaps_file_visit(tid, add_region, image);
	return err == -ENOENT || (!err && !image->region_count) ? -ESRCH : err;
}

static bool is_written(const struct region *region, uint64_t entry, uint64_t in_memory)
{
	return entry & (in_memory | PAGE_SWAPPED) && !(entry & PAGE_GUARD) &&
	       (region->traits & REGION_SHARED || !(entry & PAGE_OF_FILE));
}

/* A page that is in memory counts if its entry has the bit `in_memory`. */
static int add_pages(struct memory_image *image, int pagemap, const struct region *region,
		     uint64_t in_memory)
{
	size_t page = (size_t)getpagesize();
	uint64_t entries[PAGEMAP_BATCH];
	int err = 0;

	for (uint64_t address = region->start; !err && address < region->end;) {
		size_t count = MIN(PAGEMAP_BATCH, (region->end - address) / page);

		if (pread(pagemap, entries, count * sizeof(*entries),
			  (off_t)(address / page * sizeof(*entries))) !=
		    (ssize_t)(count * sizeof(*entries)))
			return -ESRCH;
		for (size_t i = 0; !err && i < count; i++, address += page) {
			if (is_written(region, entries[i], in_memory))
				err = memory_image_add_pages(image, address, address + page,
							     !(region->traits & REGION_READABLE));
		}
	}
	return err;
}

/* Forgets the runs from an address on. */
static void cut_runs(struct memory_image *image, uint64_t address)
{
	while (image->run_count && image->runs[image->run_count - 1].start >= address)
		image->run_count--;
	if (image->run_count)
		image->runs[image->run_count - 1].end =
			MIN(image->runs[image->run_count - 1].end, address);
}

/*
 * A page that was only ever read, as gcore reads them all, is the kernel's one page of zeros. That
 * is never exclusive, and nor is a page that a fork shares. So the exclusive pages are taken alone
 * only if they are as many as smaps has counted.
 */
static int find_pages(struct memory_image *image, int pagemap, const struct region *region)
{
	uint64_t whole = memory_image_size(image) + region->written;
	int err = add_pages(image, pagemap, region, PAGE_PRESENT);

	if (err || memory_image_size(image) <= whole)
		return err;
	cut_runs(image, region->start);
	err = add_pages(image, pagemap, region, PAGE_EXCLUSIVE);
	if (err || memory_image_size(image) >= whole)
		return err;
	cut_runs(image, region->start);
	return add_pages(image, pagemap, region, PAGE_PRESENT);
}

static int find_runs(struct memory_image *image, pid_t tid)
{
	uint64_t span = 0;
	int pagemap, err = 0;

	for (size_t i = 0; i < image->region_count; i++)
		span += image->regions[i].written ?
				image->regions[i].end - image->regions[i].start :
				0;
	if (span > MAX_SPAN)
		return -E2BIG;
	pagemap = process_open(tid, "pagemap", O_RDONLY);
	if (pagemap < 0)
		return pagemap;
	image->run_count = image->last_run = 0;
	for (size_t i = 0; !err && i < image->region_count; i++) {
		if (image->regions[i].written)
			err = find_pages(image, pagemap, &image->regions[i]);
	}
	close(pagemap);
	return err;
}

/* /proc/PID/mem is slower, but ignores protections. A skipped page could hide a pointer. */
static int read_protected(pid_t tid, uint64_t address, void *bytes, size_t size)
{
	int fd = process_open(tid, "mem", O_RDONLY);
	ssize_t got;

	if (fd < 0)
		return fd;
	got = pread(fd, bytes, size, (off_t)address);
	close(fd);
	if (got == (ssize_t)size)
		return 0;
	return got ? -EFAULT : -ESRCH;
}

/* Reads runs from `first` on in one call, and returns how many it got whole. */
static size_t read_runs(struct memory_image *image, pid_t tid, size_t first)
{
	const struct page_run *runs = &image->runs[first];
	struct iovec from[IOV_MAX], to = { image->buffer + runs->offset };
	size_t count = 0, whole = 0;
	ssize_t got;

	for (; count < MIN(IOV_MAX, image->run_count - first) && !runs[count].is_protected &&
	       to.iov_len + page_run_size(&runs[count]) <= MAX_RUN_SIZE;
	     count++) {
		from[count] =
			(struct iovec){ (void *)runs[count].start, page_run_size(&runs[count]) };
		to.iov_len += from[count].iov_len;
	}
	got = count ? process_vm_readv(tid, &to, 1, from, count, 0) : 0;
	for (; whole < count && got >= (ssize_t)from[whole].iov_len; whole++)
		got -= (ssize_t)from[whole].iov_len;
	return whole;
}

/* Adds the number after each `label` in a file of /proc, and frees the text. */
static int add_labelled_words(struct memory_image *image, char *text, const char *label)
{
	char *rest = text, *line;
	int err = 0;

	while (!err && (line = strsep(&rest, "\n"))) {
		const char *field = strstr(line, label);
		uint64_t word;

		if (field && sscanf(field + strlen(label), "%" SCNx64, &word) == 1)
			err = memory_image_add_word(image, word);
	}
	free(text);
	return err;
}

static int add_epoll_data(struct memory_image *image, pid_t tid)
{
	static const char epoll[] = "anon_inode:[eventpoll]";
	int fd = process_open(tid, "fd", O_RDONLY), err = 0;
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!folder)
		return fd < 0 ? fd : (close(fd), -ENOMEM);
	while (!err && (entry = readdir(folder))) {
		char target[sizeof(epoll)] = "", *text;

		if (readlinkat(fd, entry->d_name, target, sizeof(target) - 1) < 0 ||
		    strcmp(target, epoll) != 0)
			continue;
		text = slurp(AT_FDCWD, NULL, "/proc/%d/fdinfo/%s", tid, entry->d_name);
		err = text ? add_labelled_words(image, text, " data:") : error_from_errno();
	}
	closedir(folder);
	return err;
}

static int add_kernel_words(struct memory_image *image, pid_t tid)
{
	int err = add_epoll_data(image, tid);

	/* A timer's value is in "signal: 14/00005581c0de0000". Not every kernel has the file. */
	if (!err)
		err = add_labelled_words(image, slurp(AT_FDCWD, NULL, "/proc/%d/timers", tid), "/");
	/* A process that is killed meanwhile shows empty files, and no error. */
	return err || !thread_is_ending(tid) ? err : -ESRCH;
}

int process_image_take(struct memory_image *image, pid_t tid)
{
	int err = find_runs(image, tid);

	if (!err && memory_image_size(image) > image->buffer_size)
		err = -ENOBUFS;
	for (size_t i = 0; !err && i < image->run_count;) {
		const struct page_run *run = &image->runs[i];
		size_t count = read_runs(image, tid, i);

		if (!count)
			err = read_protected(tid, run->start, image->buffer + run->offset,
					     page_run_size(run));
		i += MAX(count, 1);
	}
	return err ? err : add_kernel_words(image, tid);
}

static int read_live(void *context, uint64_t address, void *bytes, size_t size)
{
	pid_t tid = *(const pid_t *)context;

	return process_read(tid, address, bytes, size) ? 0 :
							 read_protected(tid, address, bytes, size);
}

int process_image_stream(struct memory_image *image, pid_t tid)
{
	struct image_reader reader = { read_live, free };
	int err = find_runs(image, tid);

	if (!err)
		err = add_kernel_words(image, tid);
	if (err)
		return err;
	reader.context = malloc(sizeof(tid));
	if (!reader.context)
		return -ENOMEM;
	*(pid_t *)reader.context = tid;
	return memory_image_stream(image, &reader);
}

/* Returns the time that one piece of the image takes to read. */
static uint64_t time_trial_reads(const struct memory_image *image, pid_t tid, void *buffer)
{
	uint64_t best = TRIAL_SIZE / SLOW_BYTES_PER_MICROSECOND * MICROSECOND;
	size_t reads = 0;

	memset(buffer, 0, TRIAL_SIZE);
	for (const struct page_run *run = image->runs; run < image->runs + image->run_count;
	     run++) {
		for (uint64_t at = run->start; reads < TRIAL_READS && run->end - at >= TRIAL_SIZE;
		     at += TRIAL_SIZE, reads++) {
			uint64_t began = clock_now();

			if (process_read(tid, at, buffer, TRIAL_SIZE))
				best = reads ? MIN(best, clock_now() - began) : clock_now() - began;
		}
	}
	return best;
}

int process_image_forecast(struct memory_image *image, pid_t tid, uint64_t *copy_time)
{
	uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
	int err = process_image_read_regions(image, tid);
	void *buffer;

	if (!err)
		err = find_runs(image, tid);
	if (err)
		return err;
	*copy_time = clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
	buffer = malloc(TRIAL_SIZE);
	if (!buffer)
		return -ENOMEM;
	*copy_time +=
		time_trial_reads(image, tid, buffer) * (image->written / KIB) / (TRIAL_SIZE / KIB);
	explicit_bzero(buffer, TRIAL_SIZE);
	free(buffer);
	return 0;
}
