// SPDX-License-Identifier: GPL-2.0
/*
 * Traces the allocator's functions that the library does not export, and the calls that the loader
 * binds past it, as under RTLD_DEEPBIND.
 *
 * Exporting all of the table would show mi_malloc() to programs that test for it, and would bind a
 * library to another's copy of an allocator. So the loader binds first. Then, before a module's
 * constructors run, each of its slots that leads to an allocator is pointed at a stub, which calls
 * the very function that the slot had.
 */
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/loaded_objects.h"
#include "agent/raw_syscall.h"
#include "agent/real_functions.h"
#include "util/base.h"

#ifdef __x86_64__
#define RELOCATION(x86_64, arm64) R_X86_64_##x86_64
#else
#define RELOCATION(x86_64, arm64) R_AARCH64_##arm64
#endif

/* glibc's functions have second names with this prefix, which wrappers of malloc() call. */
#define LIBC_PREFIX "__libc_"

#define EIGHT(X, high) \
	X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
#define SIXTY_FOUR(X, high) \
	EIGHT(X, high##0)   \
	EIGHT(X, high##1)   \
	EIGHT(X, high##2)   \
	EIGHT(X, high##3) EIGHT(X, high##4) EIGHT(X, high##5) EIGHT(X, high##6) EIGHT(X, high##7)
/* The numbers are octal. */
#define EACH_STUB(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01)
#define STUBS 128

static struct binding {
	const struct heap_function *row;
	usable_size_fn *usable_size;
	any_fn *_Atomic real; /* set last */
} bindings[STUBS];
static _Atomic uint32_t binding_count;

/* A module's dynamic section. */
struct dynamic {
	uintptr_t bias;
	const Elf64_Sym *symbols;
	const char *strings;
	const uint32_t *gnu_hash, *hash;
	const Elf64_Rela *relocations, *jumps;
	size_t relocation_count, relative_count, jump_count;
};

/* A module whose slots are being rebound, and how its names are looked up. */
struct rebinding {
	const struct dl_phdr_info *module;
	struct dynamic dynamic;
	const struct module_load *load;
};

static __attribute__((noinline)) uintptr_t call_bound(struct traced_call *call, size_t index)
{
	uintptr_t result;

	call->row = bindings[index].row;
	call->real = bindings[index].real;
	call->hook.function = (uint8_t)(call->row - heap_functions);
	call->hook.usable_size = bindings[index].usable_size;
	result = trace_call(call);
	scrub_if_scanned();
	return result;
}

#define DEFINE_STUB(index)                                                                \
	static uintptr_t stub_##index(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, \
				      uintptr_t e, uintptr_t f)                           \
	{                                                                                 \
		struct traced_call call = { { registers_here() },                         \
					    .arguments = { 0, a, b, c, d, e, f } };       \
                                                                                          \
		return call_bound(&call, index);                                          \
	}
#define AS_STUB(index) stub_##index,

EACH_STUB(DEFINE_STUB)
static any_fn *const stubs[STUBS] = { EACH_STUB(AS_STUB) };

/* Returns the stub that calls this function, or NULL if the stubs have run out. */
static any_fn *stub_for(const struct heap_function *row, any_fn *function,
			usable_size_fn *usable_size)
{
	uint32_t index = atomic_load(&binding_count);

	for (uint32_t i = 0; i < MIN(index, STUBS); i++) {
		if (bindings[i].real == function && bindings[i].row == row)
			return stubs[i];
	}
	if (index >= STUBS || (index = atomic_fetch_add(&binding_count, 1)) >= STUBS)
		return NULL;
	bindings[index].row = row;
	bindings[index].usable_size = usable_size;
	bindings[index].real = function;
	return stubs[index];
}

static const Elf64_Phdr *find_segment(const struct dl_phdr_info *module, uint32_t type,
				      uintptr_t address)
{
	for (size_t i = 0; i < module->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &module->dlpi_phdr[i];

		if (segment->p_type == type &&
		    (!address || address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz))
			return segment;
	}
	return NULL;
}

static struct dynamic dynamic_of(const struct dl_phdr_info *module)
{
	const Elf64_Phdr *segment = find_segment(module, PT_DYNAMIC, 0);
	struct dynamic dynamic = { module->dlpi_addr };

	if (!segment)
		return dynamic;
	for (const Elf64_Dyn *entry = (void *)(dynamic.bias + segment->p_vaddr); entry->d_tag;
	     entry++) {
		uint64_t value = entry->d_un.d_val;
		/* The loader has relocated the addresses, unless the section is read-only. */
		const void *address = (void *)(value < dynamic.bias ? value + dynamic.bias : value);

		if (entry->d_tag == DT_SYMTAB)
			dynamic.symbols = address;
		else if (entry->d_tag == DT_STRTAB)
			dynamic.strings = address;
		else if (entry->d_tag == DT_GNU_HASH)
			dynamic.gnu_hash = address;
		else if (entry->d_tag == DT_HASH)
			dynamic.hash = address;
		else if (entry->d_tag == DT_RELA)
			dynamic.relocations = address;
		else if (entry->d_tag == DT_JMPREL)
			dynamic.jumps = address;
		else if (entry->d_tag == DT_RELASZ)
			dynamic.relocation_count = value / sizeof(Elf64_Rela);
		else if (entry->d_tag == DT_RELACOUNT)
			dynamic.relative_count = value;
		else if (entry->d_tag == DT_PLTRELSZ)
			dynamic.jump_count = value / sizeof(Elf64_Rela);
	}
	return dynamic;
}

static bool is_definition(const struct dynamic *dynamic, size_t index, const char *name)
{
	const Elf64_Sym *symbol = &dynamic->symbols[index];

	return symbol->st_shndx != SHN_UNDEF && !strcmp(dynamic->strings + symbol->st_name, name);
}

/* Returns the module's own definition, of any version; or NULL. */
static const Elf64_Sym *find_definition(const struct dynamic *dynamic, const char *name)
{
	const uint32_t *table = dynamic->gnu_hash, *buckets, *chains;
	uint32_t hash = 5381;

	if (!dynamic->symbols || !dynamic->strings)
		return NULL;
	if (!table || !table[0]) {
		for (size_t i = 0; dynamic->hash && i < dynamic->hash[1]; i++) {
			if (is_definition(dynamic, i, name))
				return &dynamic->symbols[i];
		}
		return NULL;
	}
	for (const char *at = name; *at; at++)
		hash = hash * 33 + (unsigned char)*at;
	/*
	 * The header has the number of buckets, the first symbol, and the size of a Bloom filter.
	 */
	buckets = table + 4 + 2 * (size_t)table[2];
	chains = buckets + table[0] - table[1];
	for (uint32_t i = buckets[hash % table[0]]; i; i = chains[i] & 1 ? 0 : i + 1) {
		if (is_definition(dynamic, i, name))
			return &dynamic->symbols[i];
	}
	return NULL;
}

struct definition_search {
	uintptr_t within; /* an address in the one module to search; or 0 */
	const char *name;
	uintptr_t address; /* 1 for an ifunc */
};

static int search_module(struct dl_phdr_info *module, size_t size UNUSED, void *context)
{
	struct definition_search *search = context;
	const Elf64_Sym *symbol;
	struct dynamic dynamic;

	if (search->within && !find_segment(module, PT_LOAD, search->within))
		return 0;
	dynamic = dynamic_of(module);
	symbol = find_definition(&dynamic, search->name);
	if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
		search->address = 1;
	else if (symbol)
		search->address = dynamic.bias + symbol->st_value;
	return symbol || search->within;
}

uintptr_t module_definition(uintptr_t within, const char *name)
{
	struct definition_search search = { within, name };

	dl_iterate_phdr(search_module, &search);
	return search.address;
}

static struct heap_symbol symbol_of(const char *name)
{
	if (!strncmp(name, LIBC_PREFIX, strlen(LIBC_PREFIX)))
		name += strlen(LIBC_PREFIX);
	return heap_symbol_of(name);
}

bool rebind_knows(const char *name)
{
	return symbol_of(name).function;
}

void *rebind_function(const char *name, void *function)
{
	struct heap_symbol symbol = symbol_of(name);
	uintptr_t address = (uintptr_t)function, usable_size;
	any_fn *stub;

	/*
	 * The executable calls its own functions directly, so we would see only some of the calls.
	 */
	if (!address || !symbol.function || module_holds(&own_module, address) ||
	    module_holds(&program_module, address) ||
	    !module_definition(address, symbol.malloc_name) ||
	    (symbol.function->action == HEAP_COPIES && module_holds(&libc_module, address)))
		return function;
	usable_size = module_definition(address, heap_usable_size_name(symbol.malloc_name));
	stub = stub_for(symbol.function, (any_fn *)function,
			usable_size > 1 ? (usable_size_fn *)usable_size : NULL);
	if (!stub)
		record_blind_spot(ABI_NOT_REBOUND);
	return stub ? (void *)stub : function;
}

/* Returns what the loader will put in a slot that it binds at the first call. */
static void *bind_early(const struct module_load *load, const char *name)
{
	void *function = load->deep ? real_symbol_in(load->path, name) : NULL;
	uintptr_t address;

	if (!function)
		function = real_symbol_in(NULL, name);
	if (!function && load->path)
		function = real_symbol_in(load->path, name);
	if (!function)
		return real_versioned(name, GLIBC_BASE);
	/* An executable that takes a function's address lends the name to its own PLT entry. */
	if (!module_holds(&program_module, (uintptr_t)function))
		return function;
	address = module_definition(0, name);
	return address > 1 ? (void *)address : NULL;
}

static bool write_slot(const struct dl_phdr_info *module, void **slot, void *value)
{
	const Elf64_Phdr *segment = find_segment(module, PT_LOAD, (uintptr_t)slot);
	const Elf64_Phdr *relro = find_segment(module, PT_GNU_RELRO, 0);
	uintptr_t mask = -(uintptr_t)getpagesize(), page = (uintptr_t)slot & mask;
	uintptr_t start = relro ? module->dlpi_addr + relro->p_vaddr : 0;
	bool is_protected =
		relro && page >= (start & mask) && page < ((start + relro->p_memsz) & mask);

	if (!segment || !(segment->p_flags & PF_W) ||
	    (is_protected && raw_syscall(SYS_mprotect, page, -mask, PROT_READ | PROT_WRITE)))
		return false;
	memcpy(slot, &value, sizeof(value));
	if (is_protected)
		raw_syscall(SYS_mprotect, page, -mask, PROT_READ);
	return true;
}

static void rebind_slot(const struct rebinding *rebinding, const Elf64_Rela *relocation)
{
	const struct dynamic *dynamic = &rebinding->dynamic;
	const Elf64_Sym *symbol = &dynamic->symbols[ELF64_R_SYM(relocation->r_info)];
	void **slot = (void **)(dynamic->bias + relocation->r_offset), *function, *stub;
	uint32_t type = ELF64_R_TYPE(relocation->r_info);
	const char *name = dynamic->strings + symbol->st_name;
	bool is_jump = type == RELOCATION(JUMP_SLOT, JUMP_SLOT);

	if ((!is_jump && type != RELOCATION(GLOB_DAT, GLOB_DAT) && type != RELOCATION(64, ABS64)) ||
	    relocation->r_addend || symbol->st_shndx != SHN_UNDEF || !rebind_knows(name))
		return;
	memcpy(&function, slot, sizeof(function));
	if (is_jump && find_segment(rebinding->module, PT_LOAD, (uintptr_t)function))
		function = bind_early(rebinding->load, name);
	stub = rebind_function(name, function);
	if (stub != function && !write_slot(rebinding->module, slot, stub))
		record_blind_spot(ABI_NOT_REBOUND);
}

void rebind_module(const struct dl_phdr_info *module, const struct module_load *load)
{
	struct rebinding rebinding = { module, dynamic_of(module), load };
	const struct dynamic *dynamic = &rebinding.dynamic;

	if (!dynamic->symbols || !dynamic->strings)
		return;
	for (size_t i = dynamic->relative_count;
	     dynamic->relocations && i < dynamic->relocation_count; i++)
		rebind_slot(&rebinding, &dynamic->relocations[i]);
	for (size_t i = 0; dynamic->jumps && i < dynamic->jump_count; i++)
		rebind_slot(&rebinding, &dynamic->jumps[i]);
}
