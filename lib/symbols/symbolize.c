// SPDX-License-Identifier: GPL-2.0
/*
 * Names frames through libdwfl, which merges the symbol tables of a file and its debug file, and
 * relocates kernel modules. Its look-up by address is linear, so the functions are sorted here.
 */
#include "symbolize.h"

#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "demangle.h"
#include "elf/elf_file.h"
#include "source_lines.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"
#include "util/hashmap.h"
#include "util/range.h"
#include "util/str.h"

#define MAX_INLINED 64
/* A linker may fold thousands of identical functions into one. */
#define MAX_ALIASES 64

struct symbol {
	uint64_t start, end;
	const char *name;
	unsigned int rank; /* of aliases, the lowest is shown */
};

struct symbolizer {
	Dwfl *session;
	Dwfl_Module *module;
	Dwarf_Addr bias, dwarf_bias; /* from the files' addresses to the session's */
	struct symbol *symbols;
	size_t symbol_count, symbol_capacity;
	struct source_lines *lines; /* or NULL */
	Dwarf *shared_dwarf; /* what dwz has moved out; or NULL */
	int shared_fd;
	struct arena *arena; /* borrowed */
	struct hashmap readable; /* names as they are shown, by the address of the raw name */
	struct hashmap copies; /* the texts of libdw, by their addresses */
	struct debug_places places;

	/* These serve the search for a debug file, which happens inside symbolizer_open(). */
	struct debug_wanted wanted;
	bool searched;
};

/* Takes a descriptor, and returns one that libdw can read: before 0.189 it knows only zlib. */
static int unpacked(const struct symbolizer *symbolizer, int fd)
{
	struct elf_file file;
	int copy;

	if (fd < 0 || elf_file_summarise(fd, &file) || !file.has_zstd)
		return fd;
	copy = elf_file_unpack(fd);
	if (copy >= 0) {
		close(fd);
		return copy;
	}
	log_printf(
		symbolizer->places.notes,
		"cannot unpack the compressed debug sections of %s (%s), so lines may be missing\n"
		"  objcopy --decompress-debug-sections unpacks them",
		symbolizer->wanted.path, strerror(-copy));
	return fd;
}

static int find_debug_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
			   const char *file, const char *link, GElf_Word checksum, char **path)
{
	const char *servers = getenv("DEBUGINFOD_URLS");
	struct symbolizer *symbolizer = *context;
	int fd;

	/* A later call asks for the file of dwz, which attach_shared_dwarf() finds. */
	if (!symbolizer || symbolizer->searched)
		return -1;
	symbolizer->searched = true;
	symbolizer->wanted.link = link;
	symbolizer->wanted.link_checksum = checksum;
	fd = debug_file_find(&symbolizer->places, &symbolizer->wanted);
	if (fd < 0 && servers && *servers && symbolizer->wanted.build_id)
		fd = dwfl_standard_find_debuginfo(module, context, name, base, file, link, checksum,
						  path);
	if (fd >= 0)
		return unpacked(symbolizer, fd);
	errno = 0;
	return -1;
}

static const Dwfl_Callbacks callbacks = {
	.find_debuginfo = find_debug_file,
	.section_address = dwfl_offline_section_address,
};

/* Prefers "strdup" to "__strdup", and that to "__GI___strdup". */
static unsigned int rank_symbol(const GElf_Sym *symbol, const char *name)
{
	return (unsigned int)(!symbol->st_size << 24 |
			      (GELF_ST_BIND(symbol->st_info) == STB_LOCAL) << 23 |
			      MIN(strspn(name, "_"), 7) << 20 | MIN(strcspn(name, "@"), 0xfffff));
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	/* The best comes last, where a search ends. */
	if (a->start != b->start)
		return COMPARE(a->start, b->start);
	return COMPARE(b->rank, a->rank) ?: strcmp(b->name, a->name);
}

static int load_symbols(struct symbolizer *symbolizer)
{
	int count = dwfl_module_getsymtab(symbolizer->module);

	for (int i = 1; i < count; i++) {
		GElf_Word section;
		GElf_Addr start;
		GElf_Sym entry;
		const char *name = dwfl_module_getsym_info(symbolizer->module, i, &entry, &start,
							   &section, NULL, NULL);

		if (!name || !*name || section == SHN_UNDEF ||
		    (GELF_ST_TYPE(entry.st_info) != STT_FUNC &&
		     GELF_ST_TYPE(entry.st_info) != STT_GNU_IFUNC))
			continue;
		if (ARRAY_PUSH(symbolizer->symbols, symbolizer->symbol_count,
			       symbolizer->symbol_capacity,
			       (struct symbol){ start, start + entry.st_size, name,
						rank_symbol(&entry, name) }))
			return -ENOMEM;
	}
	ARRAY_SORT(symbolizer->symbols, symbolizer->symbol_count, compare_symbols);
	return 0;
}

static void attach_shared_dwarf(struct symbolizer *symbolizer, Dwarf *dwarf)
{
	struct debug_wanted wanted = { .root = symbolizer->wanted.root };
	struct build_id id;
	const void *bytes;
	ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf, &wanted.path, &bytes);

	if (size <= 0)
		return;
	id = build_id_of(bytes, (size_t)size);
	wanted.build_id = id.hex;
	symbolizer->shared_fd = unpacked(symbolizer, debug_file_find(&symbolizer->places, &wanted));
	if (symbolizer->shared_fd < 0)
		return;
	symbolizer->shared_dwarf = dwarf_begin(symbolizer->shared_fd, DWARF_C_READ);
	if (symbolizer->shared_dwarf)
		dwarf_setalt(dwarf, symbolizer->shared_dwarf);
}

static int load(struct symbolizer *symbolizer, int fd, bool has_dwarf)
{
	const char *path = symbolizer->wanted.path;
	int copy = unpacked(symbolizer, fcntl(fd, F_DUPFD_CLOEXEC, 0));
	void **context;
	Dwarf *dwarf;

	if (copy < 0)
		return error_from_errno();
	symbolizer->module = dwfl_report_offline(symbolizer->session, path, path, copy);
	if (!symbolizer->module) {
		close(copy);
		return -ENOEXEC;
	}
	dwfl_report_end(symbolizer->session, NULL, NULL);
	dwfl_module_info(symbolizer->module, &context, NULL, NULL, NULL, NULL, NULL, NULL);
	*context = symbolizer;
	if (!dwfl_module_getelf(symbolizer->module, &symbolizer->bias))
		return -ENOEXEC;
	dwarf = dwfl_module_getdwarf(symbolizer->module, &symbolizer->dwarf_bias);
	if (dwarf) {
		attach_shared_dwarf(symbolizer, dwarf);
		symbolizer->lines = source_lines_new(dwarf);
	} else if (has_dwarf) {
		log_printf(symbolizer->places.notes,
			   "cannot read the debug sections of %s (%s), so its frames have no lines",
			   path, dwfl_errmsg(-1));
	}
	return load_symbols(symbolizer);
}

struct symbolizer *symbolizer_open(int fd, const char *path, int root,
				   const struct debug_places *places, struct arena *names)
{
	struct elf_file file;
	struct symbolizer *symbolizer;

	if (elf_file_summarise(fd, &file))
		return NULL;
	symbolizer = calloc(1, sizeof(*symbolizer));
	if (!symbolizer)
		return NULL;
	symbolizer->shared_fd = -1;
	symbolizer->places = *places;
	symbolizer->searched = file.has_dwarf;
	symbolizer->wanted = (struct debug_wanted){
		.path = path,
		.root = root,
		.build_id = file.build_id.hex[0] ? file.build_id.hex : NULL,
	};
	symbolizer->arena = names;
	symbolizer->session = dwfl_begin(&callbacks);
	if (!symbolizer->session || load(symbolizer, fd, file.has_dwarf)) {
		symbolizer_close(symbolizer);
		return NULL;
	}
	symbolizer->searched = true;
	symbolizer->wanted = (struct debug_wanted){ 0 };
	return symbolizer;
}

void symbolizer_close(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	source_lines_free(symbolizer->lines);
	dwfl_end(symbolizer->session);
	dwarf_end(symbolizer->shared_dwarf);
	close_if_open(symbolizer->shared_fd);
	hashmap_clear(&symbolizer->readable, NULL);
	hashmap_clear(&symbolizer->copies, NULL);
	free(symbolizer->symbols);
	free(symbolizer);
}

/* Returns a copy that outlives the symbolizer, or NULL if memory runs out. */
static const char *lasting(struct symbolizer *symbolizer, const char *text)
{
	char *copy = text ? hashmap_get(&symbolizer->copies, (uintptr_t)text) : NULL;

	if (copy || !text)
		return copy;
	copy = arena_string(symbolizer->arena, text);
	/* If there is no room to remember the copy, another is made the next time. */
	if (copy)
		hashmap_put(&symbolizer->copies, (uintptr_t)text, copy);
	return copy;
}

/* Returns the name demangled, and without a symbol version; or NULL if memory runs out. */
static const char *readable(struct symbolizer *symbolizer, const char *raw)
{
	char *name = raw ? hashmap_get(&symbolizer->readable, (uintptr_t)raw) : NULL, *bare,
	     *demangled;

	if (name || !raw)
		return name;
	bare = strndup(raw, strcspn(raw, "@"));
	if (!bare)
		return NULL;
	demangled = demangle(bare);
	name = arena_string(symbolizer->arena, demangled ? demangled : bare);
	free(demangled);
	free(bare);
	if (name)
		hashmap_put(&symbolizer->readable, (uintptr_t)raw, name);
	return name;
}

/* valgrind's choice is the shortest name, then one that has a version, then the first in order. */
static bool valgrind_prefers(const char *name, const char *other)
{
	size_t length = strcspn(name, "@"), other_length = strcspn(other, "@");

	if (length != other_length)
		return length < other_length;
	if (!name[length] != !other[length])
		return name[length] != '\0';
	return strcmp(name, other) < 0;
}

static size_t add_name(const char **names, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++) {
		if (str_equal(names[i], name))
			return count;
	}
	if (!name || count > MAX_ALIASES)
		return count;
	names[count] = name;
	return count + 1;
}

/* Returns NULL if there are no names, or no memory. */
static const char *join_names(struct arena *arena, const char *const *names, size_t count)
{
	size_t size = 0;
	char *text, *end;

	for (size_t i = 0; i < count; i++)
		size += strlen(names[i]) + 1;
	text = end = size ? arena_alloc(arena, 1, size) : NULL;
	for (size_t i = 0; text && i < count; i++) {
		end = stpcpy(end, names[i]);
		*end++ = i + 1 < count ? '\n' : '\0';
	}
	return text;
}

/* Names a real function after its best symbol. The other symbols, and DWARF's name, are aliases. */
static void name_after_symbol(struct symbolizer *symbolizer, const struct symbol *best,
			      struct line *line)
{
	const char *names[1 + MAX_ALIASES] = { readable(symbolizer, best->name) };
	size_t count = add_name(names, 1, readable(symbolizer, line->function));

	line->function = line->symbol = best->name;
	for (const struct symbol *alias = best;
	     alias > symbolizer->symbols && alias[-1].start == best->start;) {
		alias--;
		if (count <= MAX_ALIASES)
			count = add_name(names, count, readable(symbolizer, alias->name));
		if (valgrind_prefers(alias->name, line->symbol))
			line->symbol = alias->name;
	}
	line->aliases = join_names(symbolizer->arena, names + 1, count - 1);
}

static void give_up_lines(struct symbolizer *symbolizer)
{
	log_printf(symbolizer->places.notes,
		   "too little memory to read the source lines of %s\n"
		   "  raise the limit with ulimit -v",
		   dwfl_module_info(symbolizer->module, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
	source_lines_free(symbolizer->lines);
	symbolizer->lines = NULL;
}

void symbolizer_describe(struct symbolizer *symbolizer, uint64_t return_address,
			 struct frame *frame)
{
	/* A call may be the last instruction of its line, or of its function. */
	uint64_t call = return_address + symbolizer->bias - 1;
	/* The symbol must cover the call, since in a stripped file the nearest may be wrong. */
	const struct symbol *symbol =
		RANGE_FIND(symbolizer->symbols, symbolizer->symbol_count, call);
	struct line lines[MAX_INLINED] = { 0 };
	const struct line *copy;
	size_t count = 0;

	if (symbolizer->lines)
		count = source_lines_find(symbolizer->lines, call - symbolizer->dwarf_bias, lines,
					  ARRAY_SIZE(lines));
	if (symbolizer->lines && source_lines_out_of_memory(symbolizer->lines))
		give_up_lines(symbolizer);
	if (symbol) {
		count = MAX(count, 1);
		name_after_symbol(symbolizer, symbol, &lines[count - 1]);
	}
	if (!count)
		return;
	for (size_t i = 0; i < count; i++) {
		lines[i].function = readable(symbolizer, lines[i].function);
		if (str_equal(lines[i].symbol, lines[i].function))
			lines[i].symbol = NULL;
		lines[i].symbol = lasting(symbolizer, lines[i].symbol);
		lines[i].file = lasting(symbolizer, lines[i].file);
	}
	copy = arena_copy(symbolizer->arena, lines, count * sizeof(*lines));
	if (!copy)
		return;
	frame->lines = copy;
	frame->line_count = (uint32_t)count;
	frame->displacement = symbol ? call + 1 - symbol->start : 0;
}

bool symbolizer_find_function(struct symbolizer *symbolizer, const char *name, uint64_t size,
			      uint64_t *address)
{
	const struct symbol *found = NULL;

	for (size_t i = 0; i < symbolizer->symbol_count; i++) {
		const struct symbol *symbol = &symbolizer->symbols[i];

		if (symbol->end - symbol->start < size || strcmp(symbol->name, name) != 0)
			continue;
		if (found && found->start != symbol->start)
			return false;
		found = symbol;
	}
	if (found)
		*address = found->start - symbolizer->bias;
	return found != NULL;
}

bool symbolizer_find_section(struct symbolizer *symbolizer, const char *name, uint64_t *address)
{
	Dwarf_Addr bias;
	Elf *elf = dwfl_module_getelf(symbolizer->module, &bias);
	int count = dwfl_module_relocations(symbolizer->module);

	for (int i = 0; i < count; i++) {
		GElf_Word index;
		const char *section =
			dwfl_module_relocation_info(symbolizer->module, (unsigned int)i, &index);
		GElf_Shdr header;

		if (section && !strcmp(section, name) &&
		    gelf_getshdr(elf_getscn(elf, index), &header)) {
			*address = header.sh_addr;
			return true;
		}
	}
	return false;
}
