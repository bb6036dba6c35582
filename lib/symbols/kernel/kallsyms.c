// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps the kernel's symbols. An image is the kernel or a module, and a load is one period for
 * which an image is loaded. Loads are only added, at the head of a list, so another thread can
 * search it.
 *
 * A module may be gone at any moment, and drops the symbols of its init code as soon as that has
 * run. So its sections, which are quick to read, come first: they stand in for names that are
 * missed, and they place the symbols of a module that has been loaded before.
 */
#include "kallsyms.h"

#include <elf.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "elf/elf_file.h"
#include "kallsyms_file.h"
#include "kernel_lines.h"
#include "kernel_symtab.h"
#include "proc/module_list.h"
#include "util/arena.h"
#include "util/base.h"
#include "util/hashmap.h"
#include "util/range.h"
#include "util/slurp.h"
#include "util/str.h"

#define KERNEL_PATH "[kernel.kallsyms]"
/* kallsyms gives no sizes, and a module's parts lie among those of others. */
#define MAX_FUNCTION (64 << 10)
#define TRAMPOLINE_BYTES 4096
#define DISPLACEMENT_BITS 20

struct kernel_image {
	struct module module;
	struct kernel_image *next;
	const char *name; /* NULL for the kernel */
	const struct load *known; /* a load whose functions were read; or NULL */
	struct hashmap frames; /* by offset */
	struct dsos *dsos;
	struct kernel_lines *lines;
	bool looked_for_lines;
};

struct load {
	struct load *next; /* an older one */
	const char *name;
	struct kernel_image *image;
	struct symtab symbols, sections;
	bool unread; /* Its symbols are still to come from /proc/kallsyms. */
	bool has_functions; /* Its functions have been read. */
	/* No function of its own lies here, if its init code was freed before the run. */
	struct address_range freed;
	uint64_t since;
	_Atomic uint64_t until;
	/* Finish_loads() sets this once the symbols are final, and locate() reads it. */
	atomic_bool ready;
};

struct kallsyms {
	struct stack_table *stacks;
	struct dsos *dsos;
	const struct log *notes;
	struct arena *arena;
	struct kallsyms_file file;
	struct load core;
	struct load *_Atomic modules;
	struct load *filling; /* the one that the last line went to */
	struct module_list first_modules; /* These were loaded when the run began. */
	struct kernel_image *images;
	uint64_t generation, generation_ends;
};

static struct build_id read_build_id(const char *module)
{
	size_t size = 0;
	char *notes =
		module ? slurp(AT_FDCWD, &size, "/sys/module/%s/notes/.note.gnu.build-id", module) :
			 slurp(AT_FDCWD, &size, "/sys/kernel/notes");
	struct build_id id = { "" };
	Elf64_Nhdr note;

	for (size_t at = 0; at + sizeof(note) <= size;) {
		size_t name = at + sizeof(note), content;

		memcpy(&note, notes + at, sizeof(note));
		content = name + roundup((size_t)note.n_namesz, 4);
		at = content + roundup((size_t)note.n_descsz, 4);
		if (at <= size && note.n_type == NT_GNU_BUILD_ID && !strcmp(notes + name, "GNU"))
			id = build_id_of(notes + content, note.n_descsz);
	}
	free(notes);
	return id;
}

/* The frame has had its function's name since it was made. */
static void add_lines(struct module *module, struct frame *frame)
{
	struct kernel_image *image = container_of(module, struct kernel_image, module);

	if (!image->looked_for_lines && module->build_id)
		image->lines = kernel_lines_open(image->dsos, image->name, module->build_id);
	image->looked_for_lines = true;
	if (image->lines && frame->line_count)
		kernel_lines_refine(image->lines, frame);
}

static struct kernel_image *get_image(struct kallsyms *kallsyms, const char *name)
{
	struct build_id id = read_build_id(name);
	char path[128] = KERNEL_PATH;
	struct kernel_image *image;

	if (name)
		snprintf(path, sizeof(path), "[%s]", name);
	for (image = kallsyms->images; image; image = image->next) {
		if (!strcmp(image->module.path, path) &&
		    !strcmp(image->module.build_id ? image->module.build_id : "", id.hex))
			return image;
	}
	image = arena_alloc(kallsyms->arena, 1, sizeof(*image));
	if (!image)
		return NULL;
	*image = (struct kernel_image){
		.module = { arena_string(kallsyms->arena, path),
			    *id.hex ? arena_string(kallsyms->arena, id.hex) : NULL, add_lines },
		.next = kallsyms->images,
		.name = name,
		.dsos = kallsyms->dsos,
	};
	return image->module.path ? kallsyms->images = image : NULL;
}

static struct load *find_load(const struct kallsyms *kallsyms, const char *name)
{
	struct load *load = kallsyms->modules;

	while (load && strcmp(load->name, name) != 0)
		load = load->next;
	return load && load->until == UINT64_MAX ? load : NULL;
}

void kallsyms_module_removed(struct kallsyms *kallsyms, const char *name, uint64_t time)
{
	struct load *load = find_load(kallsyms, name);

	if (load)
		load->until = time;
}

static int place_symbols(struct load *load)
{
	const struct load *known = load->image->known;
	int err = 0;

	for (size_t i = 0; i < load->sections.count && !err; i++) {
		const struct symtab_entry *section = &load->sections.entries[i];

		err = symtab_add(&load->symbols, section->address, section->name, section->kind);
	}
	load->unread = !known || !load->sections.count;
	if (err || load->unread)
		return err;
	return symtab_add_moved(&load->symbols, &load->sections, &known->symbols, &known->sections);
}

int kallsyms_module_loaded(struct kallsyms *kallsyms, const char *name, uint64_t time)
{
	struct load *load = arena_alloc(kallsyms->arena, 1, sizeof(*load));
	int err;

	if (!load || !(load->name = arena_string(kallsyms->arena, name)) ||
	    !(load->image = get_image(kallsyms, load->name)))
		return -ENOMEM;
	kallsyms_module_removed(kallsyms, name, time);
	load->since = time;
	load->until = UINT64_MAX;
	load->next = kallsyms->modules;
	kallsyms->modules = load;
	kallsyms->generation_ends = MIN(kallsyms->generation_ends, time);
	/* The modules that were there before us have all their symbols, and may be hundreds. */
	err = time ? symtab_read_sections(&load->sections, name, kallsyms->arena) : 0;
	return err ? err : place_symbols(load);
}

static int add_symbol(struct kallsyms *kallsyms, struct load *load,
		      const struct kallsyms_line *line)
{
	/* "$x" and ".L0" mark places for the tools, and "__pfx_" is padding. */
	bool is_code = strchr("tTwW", line->type) && !str_starts_with(line->name, "__pfx_");

	if (!line->address || *line->name == '$' || *line->name == '.' ||
	    (!is_code && !line->module) || (is_code && range_holds(load->freed, line->address)))
		return 0;
	load->has_functions |= is_code;
	return symtab_add(&load->symbols, line->address,
			  is_code ? arena_string(kallsyms->arena, line->name) : "",
			  is_code ? SYMBOL_FUNCTION : SYMBOL_DATA);
}

static int take_new_module_line(void *context, const struct kallsyms_line *line)
{
	struct kallsyms *kallsyms = context;
	struct load *load = kallsyms->filling;

	if (!line->module)
		return 0;
	if (!load || strcmp(load->name, line->module) != 0)
		load = kallsyms->filling = find_load(kallsyms, line->module);
	return load && load->unread ? add_symbol(kallsyms, load, line) : 0;
}

/*
 * If a module was loaded while the kernel was traced, kallsyms goes on listing its init functions
 * at addresses that another module may have by now. They lie in one piece, apart from its other
 * code.
 */
static struct address_range find_freed_code(const struct kallsyms *kallsyms, const char *name)
{
	const struct loaded_module *module = module_list_find(&kallsyms->first_modules, name);
	uint64_t start;
	char *text;

	if (!module || !module->is_live || !module->base)
		return (struct address_range){ 0 };
	text = slurp(AT_FDCWD, NULL, "/sys/module/%s/sections/.init.text", name);
	start = text ? strtoull(text, NULL, 16) : 0;
	free(text);
	if (!start)
		return (struct address_range){ 0 };
	return (struct address_range){ start, start < module->base ? module->base : UINT64_MAX };
}

static int take_first_line(void *context, const struct kallsyms_line *line)
{
	struct kallsyms *kallsyms = context;

	if (!line->module)
		return add_symbol(kallsyms, &kallsyms->core, line);
	if (!find_load(kallsyms, line->module)) {
		if (kallsyms_module_loaded(kallsyms, line->module, 0))
			return -ENOMEM;
		kallsyms->modules->freed = find_freed_code(kallsyms, line->module);
	}
	return take_new_module_line(kallsyms, line);
}

static bool is_gone(const struct load *load)
{
	char path[128];

	snprintf(path, sizeof(path), "/sys/module/%s/sections", load->name);
	return load->until != UINT64_MAX || access(path, F_OK);
}

/* A load that ended before it was read takes its names from another load of the same image. */
static bool borrow_symbols(struct load *load)
{
	const struct load *known = load->image->known;

	return known && load->sections.count &&
	       !symtab_add_moved(&load->symbols, &load->sections, &known->symbols,
				 &known->sections);
}

static void finish_loads(struct kallsyms *kallsyms)
{
	for (struct load *load = kallsyms->modules; load && !load->ready; load = load->next) {
		bool missed = load->unread && !load->has_functions && !borrow_symbols(load);

		symtab_sort(&load->symbols);
		if (load->has_functions && load->sections.count)
			load->image->known = load;
		if (missed && load->since && kallsyms->core.has_functions &&
		    (!load->sections.count || is_gone(load)))
			log_printf(kallsyms->notes,
				   "module %s was gone before its symbols could be read\n"
				   "  to name its frames, pause briefly between insmod and rmmod",
				   load->name);
		load->unread = false;
		load->ready = true;
	}
	kallsyms->filling = NULL;
}

int kallsyms_read_new_modules(struct kallsyms *kallsyms)
{
	const struct load *load = kallsyms->modules;
	int err = 0;

	while (load && !load->ready && !load->unread)
		load = load->next;
	if (load && load->unread)
		err = kallsyms_file_read_modules(&kallsyms->file, take_new_module_line, kallsyms);
	finish_loads(kallsyms);
	return err == -ENOMEM ? err : 0;
}

void kallsyms_expect_modules(struct kallsyms *kallsyms, bool at_once)
{
	kallsyms_file_advance(&kallsyms->file, at_once);
}

int kallsyms_open(struct kallsyms **result, struct stack_table *stacks, struct dsos *dsos,
		  const struct log *notes)
{
	struct kallsyms *kallsyms = calloc(1, sizeof(*kallsyms));
	struct arena *arena = arena_new();
	struct load *core;
	int listed, err;

	if (!kallsyms || !arena) {
		free(kallsyms);
		arena_free(arena);
		return -ENOMEM;
	}
	*kallsyms = (struct kallsyms){ stacks, dsos, notes, arena };
	core = &kallsyms->core;
	listed = module_list_read(&kallsyms->first_modules);
	err = kallsyms_file_read_all(&kallsyms->file, take_first_line, kallsyms);
	core->image = get_image(kallsyms, NULL);
	if (listed || err == -ENOMEM || !core->image) {
		kallsyms_close(kallsyms);
		return -ENOMEM;
	}
	finish_loads(kallsyms);
	symtab_sort(&core->symbols);
	if (!core->has_functions)
		log_printf(notes, "/proc/kallsyms %s, so kernel frames have no names\n  %s",
			   err ? "cannot be read" : "hides its addresses",
			   err ? strerror(-err) : "as root: sysctl kernel.kptr_restrict=1");
	*result = kallsyms;
	return 0;
}

void kallsyms_close(struct kallsyms *kallsyms)
{
	if (!kallsyms)
		return;
	for (struct load *load = kallsyms->modules; load; load = load->next) {
		symtab_release(&load->symbols);
		symtab_release(&load->sections);
	}
	for (struct kernel_image *image = kallsyms->images; image; image = image->next)
		hashmap_clear(&image->frames, NULL);
	symtab_release(&kallsyms->core.symbols);
	kallsyms_file_close(&kallsyms->file);
	free(kallsyms->first_modules.items);
	arena_free(kallsyms->arena);
	free(kallsyms);
}

static const struct symtab_entry *search(const struct load *load, uint64_t address)
{
	const struct symtab_entry *symbol = symtab_search(&load->symbols, address);
	/* The pages of ftrace's and kprobes' trampolines are listed as modules of this name. */
	uint64_t reach =
		str_starts_with(load->name, "__builtin__") ? TRAMPOLINE_BYTES : MAX_FUNCTION;

	if (!symbol || symbol->kind == SYMBOL_DATA)
		return NULL;
	return address - symbol->address < reach ? symbol : NULL;
}

bool kallsyms_is_core(const struct kallsyms *kallsyms, uint64_t address)
{
	const struct symtab *core = &kallsyms->core.symbols;

	return core->count && address >= core->entries[0].address &&
	       address <= core->entries[core->count - 1].address;
}

/*
 * The nearest symbol of all wins. But the code that a module ran at its start is freed and used
 * again, so a later module that begins nearby takes precedence.
 */
static const struct symtab_entry *locate(const struct kallsyms *kallsyms, uint64_t address,
					 uint64_t time, const struct load **home)
{
	const struct symtab_entry *best = NULL;

	*home = &kallsyms->core;
	if (kallsyms_is_core(kallsyms, address))
		return search(*home, address);
	for (const struct load *load = kallsyms->modules; load; load = load->next) {
		const struct symtab_entry *symbol;

		if (!load->ready || time < load->since || time > load->until)
			continue;
		symbol = search(load, address);
		if (symbol && (!best || symbol->address / 4096 > best->address / 4096)) {
			best = symbol;
			*home = load;
		}
	}
	return best;
}

bool kallsyms_find(const struct kallsyms *kallsyms, uint64_t address, uint64_t time,
		   struct kernel_symbol *result)
{
	const struct load *load;
	const struct symtab_entry *symbol = locate(kallsyms, address, time, &load);

	if (symbol)
		*result = (struct kernel_symbol){ symbol->name, load->name, symbol->address };
	return symbol != NULL;
}

bool kallsyms_has_function(const struct kallsyms *kallsyms, const char *name, size_t length)
{
	const struct load *load = kallsyms->modules;

	while (load && !(load->ready && symtab_has_function(&load->symbols, name, length)))
		load = load->next;
	return load || symtab_has_function(&kallsyms->core.symbols, name, length);
}

struct frame *kallsyms_frame(struct kallsyms *kallsyms, uint64_t address, uint64_t time,
			     bool returned_to)
{
	const struct load *load;
	const struct symtab_entry *symbol = locate(kallsyms, address - returned_to, time, &load);
	struct frame *frame;
	struct line *line;
	uint64_t offset;

	if (!symbol)
		return stack_table_frame(kallsyms->stacks, NULL, address, address);
	/* A module's sections land at different distances each time, so its names stand in. */
	if (load->name)
		offset = (hash_bytes(symbol->name, strlen(symbol->name), 0) >>
			  32 << DISPLACEMENT_BITS) +
			 address - symbol->address;
	else
		offset = address - load->symbols.entries[0].address;
	frame = hashmap_get(&load->image->frames, offset);
	if (frame)
		return frame;

	frame = stack_table_frame(kallsyms->stacks, &load->image->module, offset, address);
	line = arena_alloc(kallsyms->arena, 1, sizeof(*line));
	if (!frame || !line || hashmap_put(&load->image->frames, offset, frame))
		return NULL;
	line->function = symbol->name;
	frame->lines = line;
	frame->line_count = 1;
	frame->displacement = address - symbol->address;
	return frame;
}

uint64_t kallsyms_generation(struct kallsyms *kallsyms, uint64_t time)
{
	if (time < kallsyms->generation_ends)
		return kallsyms->generation;
	kallsyms->generation_ends = UINT64_MAX;
	for (const struct load *load = kallsyms->modules; load && load->since > time;
	     load = load->next)
		kallsyms->generation_ends = load->since;
	return ++kallsyms->generation;
}
