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


def _write(pick, cxx, place, leaks):
    make, release = pick(CXX_BLOCKS if cxx else C_BLOCKS)
    bodies = LEAKS + CXX_LEAKS * cxx if leaks else CLEAN + [HELD_AT_EXIT] * (place != "handler")
    size = pick([8, 16, 24, 40, 100, 1000, 5000])
    return PROLOGUE % ("#include <vector>" if "vector" in make else "") + EPILOGUE % {
        "make": make.replace("SIZE", str(size)), "release": release,
        "inlining": pick(["", "__attribute__((noinline))"]),
        "body": pick(bodies + [THREAD_LOCAL] * (leaks == (place == "thread"))),
        "before": pick(BEFORE), "place": PLACES[place], "after": pick(AFTER),
        "ending": pick(ENDINGS)}


def generate(seed, count):
    """Goes round every combination of compiler, level, place and answer; the rest is by chance."""
    pick = random.Random(seed).choice
    kinds = itertools.product(PLACES, ["gcc", "clang", "g++", "clang++"], ["-O0", "-O2"],
                              [True, False])
    for number, (place, compiler, level, leaks) in zip(range(count), itertools.cycle(kinds)):
        cxx = compiler.endswith("++")
        yield Program(f"{number}-{place}.{'cc' if cxx else 'c'}", compiler, level,
                      _write(pick, cxx, place, leaks), leaks)
