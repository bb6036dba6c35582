/* SPDX-License-Identifier: GPL-2.0 */
/* Lists the programs and libraries that a process has loaded. It is for one thread at a time. */
#pragma once

#include <sys/types.h>

#include "abi/known_files.h"
#include "elf/elf_file.h"
#include "symbols/data_symbols.h"
#include "symbols/mappings.h"
#include "util/hashmap.h"
#include "util/range.h"

/* This is where the functions with certain names lie in a file, once they have been looked up. */
struct named_code {
	struct range_list functions;
	bool is_known;
};

/* This is what stays the same in every process that loads a file. Addresses are the file's own. */
struct loaded_file {
	struct module *module;
	struct elf_file *code;
	enum file_role role;
	bool is_libpthread;
	struct address_range image;
	struct address_range data; /* what stays writable */
	uint64_t tls_size;
	struct data_symbols *symbols; /* see loaded_file_symbols() */
	const char *allocator; /* for allocator_records.c */
	bool allocator_is_known;
	struct named_code exit_code, wait_code; /* for exit_frames.c and waiting_threads.c */
	struct range_list rust_globals, rust_thread_locals; /* for runtime_scan.c */
	bool rust_is_known, is_stripped_rust;
};

/* The cache keeps files open, and what has been read from them. */
struct file_cache {
	struct dsos *dsos;
	struct hashmap by_module;
	uint64_t tidied;
};

struct process_file {
	struct loaded_file *file;
	uint64_t bias;
	bool is_program;
};

/* A zeroed list is empty. */
struct process_files {
	struct process_file *files;
	size_t count, capacity;
};

/* The folders are borrowed. */
int file_cache_init(struct file_cache *cache, const char *const *debug_dirs,
		    size_t debug_dir_count);
void file_cache_release(struct file_cache *cache);
/* Empties the cache if it has many files that are no longer asked for, or a deleted one. */
void file_cache_tidy(struct file_cache *cache, uint64_t now);

/* Takes a thread that is alive. Leaves out the user's libraries, unless `all` are wanted. */
int process_files_load(struct process_files *files, struct file_cache *cache, pid_t tid, bool all);
/* Appends one file that the caller has found. */
int process_files_add(struct process_files *files, struct file_cache *cache,
		      const struct mapped_code *code);
void process_files_release(struct process_files *files);
/* Returns the file that holds an address, or NULL. */
const struct process_file *process_files_at(const struct process_files *files, uint64_t address);

/* Adds the range that each file is loaded at. */
int process_files_ranges(const struct process_files *files, struct range_list *list);

/* Returns a range around the thread-local variables that lie beside a thread's control block. */
struct address_range process_files_thread_locals(const struct process_files *files,
						 uint64_t thread_pointer);
/* Returns the address of a variable of libc, of its loader or of libpthread, or 0. */
uint64_t process_files_libc_global(const struct process_files *files, const char *name);
/* Tells whether a file takes a function of this name from a library. */
bool process_file_imports(const struct process_file *in, const char *name);
/* A static program has libc in it, and before 2.34 glibc keeps its threads in libpthread. */
bool process_file_has_libc(const struct process_file *in);

/* Returns NULL if memory runs out. */
struct data_symbols *loaded_file_symbols(struct loaded_file *file);
/* Reads the value that a constant has in the file. */
bool loaded_file_constant(struct loaded_file *file, const char *name, void *value, size_t size);

static inline struct address_range process_file_globals(const struct process_file *in)
{
	return (struct address_range){ in->bias + in->file->data.start,
				       in->bias + in->file->data.end };
}
