# SPDX-License-Identifier: GPL-2.0
"""Writes small C and C++ programs from a seed. Each leaks, or is clean, by construction."""
import itertools
import random
from dataclasses import dataclass

PROLOGUE = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
%s
struct node { struct node *next; void *item; };
void *volatile global;
__thread void *volatile per_thread;
void *volatile later[8];
volatile int fails = 1;

/* Keeps the optimiser from removing an allocation, and keeps no pointer. */
static inline void *use(void *p) { __asm__ volatile("" : "+r"(p) : : "memory"); return p; }
static inline struct node *new_node(void *item)
{
    struct node *node = (struct node *)use(calloc(1, sizeof(*node)));
    node->item = item;
    return node;
}
static inline void *printed(int n) { char *s; return asprintf(&s, "%%*d", n, n) < 0 ? NULL : s; }
"""

# How a block of SIZE bytes is made, and how BLOCK is released.
C_BLOCKS = [("malloc(SIZE)", "free(BLOCK)"), ("calloc(SIZE, 1)", "free(BLOCK)"),
            ('strdup("some text")', "free(BLOCK)"), ("printed(SIZE)", "free(BLOCK)"),
            ("realloc(use(malloc(3)), SIZE)", "free(BLOCK)"),
            ("aligned_alloc(64, 64 * SIZE)", "free(BLOCK)")]
CXX_BLOCKS = [("new char[SIZE]", "delete[] (char *)BLOCK"), ("new node()", "delete (node *)BLOCK"),
              ("new std::vector<int>(SIZE)", "delete (std::vector<int> *)BLOCK")]

# Bodies of the function that does the work.
LEAKS = [
    "void *block = MAKE; use(block);",
    "global = MAKE; global = NULL;",
    "void *block = MAKE; block = use(block) ? MAKE : NULL; RELEASE(block);",
    "void *block = MAKE; if (fails) return; RELEASE(block);",
    "struct node *owner = new_node(MAKE); free(use(owner));",
    "struct node *a = new_node(MAKE); a->next = new_node(NULL); a->next->next = a; use(a);",
    "for (int i = 0; i < 5; i++) { void *block = MAKE; if (i != 4) RELEASE(block); }",
]
# A block of TABLE bytes is freed with the only pointers in it. One of REUSES then gets its memory.
TABLE_LEAKS = [
    "void **table = (void **)use(malloc(TABLE)); table[TABLE / 8 - 1] = MAKE; free(use(table));",
    "void **table = (void **)use(malloc(TABLE));"
    " for (int i = 4; i < TABLE / 8; i++) table[i] = MAKE; free(use(table));",
    "void **table = (void **)use(calloc(1, TABLE)); table[5] = MAKE;"
    " global = realloc(use(table), 32);",
]
REUSES = [
    "later[0] = malloc(TABLE);",
    'later[0] = strcpy((char *)use(malloc(TABLE)), "a short line");',
    "for (int i = 0; i < 8; i++) later[i] = malloc(TABLE / 2);",
    "later[0] = realloc(use(malloc(8)), TABLE);",
    "later[0] = aligned_alloc(16, TABLE);",
    'printf("%d\\n", fails);',
    'later[0] = fopen("/dev/null", "r"); fgetc((FILE *)later[0]);',
]
CXX_LEAKS = ["try { void *block = MAKE; if (fails) throw 1; RELEASE(block); } catch (int) {}"]
CLEAN = [
    "void *block = MAKE; RELEASE(block);",
    "global = MAKE;",
    "global = (char *)MAKE + 2;",
    "for (int i = 0; i < 3; i++) { struct node *n = new_node(MAKE);"
    " n->next = (struct node *)global; global = n; }",
    "struct node *owner = new_node(MAKE); RELEASE(owner->item); free(owner);",
    "static void *volatile cache; if (!cache) cache = MAKE;",
]
# This leaks only on a thread that ends. The other never returns, so its frame holds the block.
THREAD_LOCAL = "per_thread = MAKE;"
HELD_AT_EXIT = "void *volatile block = MAKE; if (fails) exit(0); RELEASE(block);"

PLACES = {
    "main": "work();",
    "thread": "pthread_t thread; pthread_create(&thread, NULL, run, NULL);"
              " pthread_join(thread, NULL);",
    "child": "if (!fork()) { work(); exit(0); } wait(NULL);",
    "handler": "atexit(work);",
}
ENDINGS = ["return 0;", "exit(0);", "finish(); return 1;"]
BEFORE = ["", 'puts("starting");', "free(use(malloc(200)));"]
AFTER = ["", 'printf("%d\\n", fails);', "free(use(calloc(1, 40)));"]

EPILOGUE = """
#define MAKE use(%(make)s)
#define RELEASE(BLOCK) %(release)s
#define TABLE %(table)d
%(inlining)s static void work(void) { %(body)s }
static inline void *run(void *unused) { work(); return unused; }
__attribute__((noinline)) void finish(void) { fflush(stdout); exit(0); }
int main(void) { %(before)s %(place)s %(after)s %(ending)s }
"""


@dataclass(frozen=True)
class Program:
    name: str
    compiler: str
    level: str
    source: str
    leaks: bool
    allocator: str = "glibc"


def _write(pick, cxx, place, leaks, reuses):
    make, release = pick(CXX_BLOCKS if cxx else C_BLOCKS)
    bodies = LEAKS + CXX_LEAKS * cxx if leaks else CLEAN + [HELD_AT_EXIT] * (place != "handler")
    bodies = bodies + [THREAD_LOCAL] * (leaks == (place == "thread"))
    size = pick([8, 16, 24, 40, 100, 1000, 5000])
    body = pick(TABLE_LEAKS if leaks and reuses else bodies)
    if reuses:
        # The same thread and process must allocate next, to be given the same memory.
        body = f"{{ {body} }} {pick(REUSES)}"
    return PROLOGUE % ("#include <vector>" if "vector" in make else "") + EPILOGUE % {
        "make": make.replace("SIZE", str(size)), "release": release,
        "inlining": pick(["", "__attribute__((noinline))"]),
        "body": body, "table": pick([48, 96, 512, 4096, 16000]),
        "before": pick(BEFORE), "place": PLACES[place], "after": pick(AFTER),
        "ending": pick(ENDINGS)}


def generate(seed, count, reuses=False):
    """Goes round every combination of compiler, level, place and answer; the rest is by chance.

    With `reuses`, each program goes on to allocate the memory that it has just freed.
    """
    pick = random.Random(seed).choice
    kinds = itertools.product(PLACES, ["gcc", "clang", "g++", "clang++"], ["-O0", "-O2"],
                              [True, False])
    for number, (place, compiler, level, leaks) in zip(range(count), itertools.cycle(kinds)):
        cxx = compiler.endswith("++")
        yield Program(f"{number}-{place}.{'cc' if cxx else 'c'}", compiler, level,
                      _write(pick, cxx, place, leaks, reuses), leaks)


LARGE = r"""
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define BLOCKS 100000
static uint64_t state = %(seed)d;
static long blocks;

static uint64_t below(uint64_t limit)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) %% limit;
}
static void *new_block(size_t size) { blocks++; return calloc(1, size); }
static char *new_text(void)
{
    size_t length = below(40);
    return memset(new_block(length + 1), below(2) ? 'z' : 'a' + below(26), length);
}
%(records)s
int main(void) { for (long i = 0; blocks < BLOCKS; i++) { %(calls)s } }
"""
RECORD = """
struct record%(n)d { %(members)s };
struct record%(n)d *volatile roots%(n)d[1024];
static void add%(n)d(long i)
{
    struct record%(n)d *r = %(allocate)s, *volatile *root = &roots%(n)d[%(root)s];
    %(assignments)s
    r->next = *root;
    *root = r;
    if (%(drops)d && r->next && !below(4)) {
        struct record%(n)d *old = r->next;
        r->next = old->next;
        %(releases)s
        free(old);
    }
}
"""
# A member M of a record: how it is declared, set and released.
MEMBERS = [
    ("long M;", "r->M = i;", ""),
    ("long M;", "r->M = 8 * below(100);", ""),
    ("long M;", "r->M = 0;", ""),
    ("long M;", "r->M = 1L << below(28);", ""),
    ("long M;", "r->M = 16 * below(64) + 1;", ""),
    ("uint64_t M;", "below(2); r->M = state;", ""),
    ("double M;", "r->M = i / 7.0;", ""),
    ("uint16_t M[4];", "r->M[0] = 1 + i % 28; r->M[1] = 1 + i % 12; r->M[2] = 2024;", ""),
    ("uint32_t M[2];", "r->M[0] = below(3) ? 0xfbad2084 : 0; r->M[1] = below(2);", ""),
    ("char M[16];", "memset(r->M, 'z', below(17));", ""),
    ("void *M[2];", "r->M[0] = r->M[1] = (char *)r->M - 16 * below(2);", ""),
    ("char *M;", "r->M = new_text();", "free(old->M);"),
    ("char *M;", "r->M = new_text();", "free(old->M);"),
    ("char *M;", "r->M = (char *)new_block(40) + 32;", "free(old->M - 32);"),
    ("void *M;", "r->M = below(3) ? NULL : new_block(8 << below(8));", "free(old->M);"),
]
# Only under glibc is no neighbour's address the same as this one.
PAST_HEADER = ("char *M;", "r->M = (char *)new_block(32) + 32;", "free(old->M - 32);")
ALLOCATIONS = ["new_block(sizeof(*r))", "new_block(sizeof(*r) + 8 * below(6))",
               "(blocks++, aligned_alloc(64, (sizeof(*r) + 63) / 64 * 64))"]


def _write_record(chance, number, allocator):
    choices = MEMBERS + [PAST_HEADER] * (allocator == "glibc")
    kinds = chance.choices(choices, k=chance.randint(3, 10))
    members, assignments, releases = (
        [text.replace("M", f"m{i}") for i, text in enumerate(texts)] for texts in zip(*kinds))
    members.insert(chance.randint(0, len(members)), f"struct record{number} *next;")
    return RECORD % {"n": number, "members": " ".join(members), "releases": " ".join(releases),
                     "assignments": " ".join(assignments), "allocate": chance.choice(ALLOCATIONS),
                     "root": chance.choice(["0", "below(1024)"]), "drops": chance.randint(0, 1)}


def generate_large(seed, count, allocators):
    """Clean programs that keep 100,000 blocks in lists, so that one misread block loses many."""
    chance = random.Random(seed)
    for number, allocator in zip(range(count), itertools.cycle(allocators)):
        kinds = range(chance.randint(1, 4))
        source = LARGE % {"seed": chance.getrandbits(30),
                          "records": "".join(_write_record(chance, n, allocator) for n in kinds),
                          "calls": " ".join(f"add{n}(i);" for n in kinds)}
        yield Program(f"{number}-large.c", "gcc", "-O1", source, False, allocator)
