/*
 * A breadth-first search. Instead of a parent, each object that it finds gets a node in a tree of
 * paths, where objects with the same root and the same stacks on the way share a node. So the
 * totals of every path are ready when the search ends.
 */
#include "holders.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "block_graph.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/hashmap.h"

#define WORD sizeof(uint64_t)
/* A long path keeps this many steps before the omission. */
#define KEPT_STEPS 4
/* From this many nodes on, a new path keeps only its root and its last step. */
#define MAX_NODES (1 << 16)
/* A root gets a member's name if three quarters of a sample of its blocks agree on it. */
#define SAMPLES 8
#define AGREEING_SAMPLES 6
#define NO_BLOCK UINT32_MAX

static const char omission[] = "...";

struct path_node {
	struct path_node *parent, *root, *last_child;
	struct holder_step step; /* A root has its name as the label. */
	uint32_t depth;
	/* At most this many of the parent's objects lie on the way to one of the node's. */
	uint32_t parent_repeats;
	struct tally tally;
	/* This is a uniform sample of the origins of its blocks. */
	uint64_t origins[SAMPLES];
};

/* A visit is of an object that has been found, or of a word of a root. */
struct visit {
	uint64_t start, end;
	uint64_t origin; /* Its path starts from this word of a global, unless this is 0. */
	struct path_node *node;
	uint32_t repeats; /* This is its place among the objects of that node's step. */
	uint32_t block; /* This is its index, or NO_BLOCK. */
};

struct visit_list {
	struct visit *visits;
	size_t count, capacity;
};

struct holders {
	struct block_index index;
	struct block_graph graph; /* The graph is borrowed. */
	struct holder_target target;
	size_t missing; /* So many of the wanted blocks have yet to be found. */
	struct visit_list current, next; /* These are two levels of the search. */
	/* These pointers have yet to be looked up. Each has the object that it is in. */
	uint64_t pointers[2 * MAX_LOOKUPS];
	const struct visit *sources[2 * MAX_LOOKUPS];
	size_t pointer_count;
	struct arena *arena;
	struct hashmap nodes;
	bool lists_only; /* A pointer counts only between two blocks of one group. */
	bool out_of_memory;

	/* This global was named last. */
	struct path_node *global;
	uint64_t global_start, global_end;
};

struct holders *holders_new(struct block *blocks, size_t count, const struct holder_target *target)
{
	struct holders *holders = calloc(1, sizeof(*holders));

	if (!holders)
		return NULL;
	holders->target = *target;
	if (target->graph)
		holders->graph = *target->graph;
	holders->arena = arena_new();
	if (!holders->arena || block_index_init(&holders->index, blocks, count)) {
		holders_free(holders);
		return NULL;
	}
	for (size_t i = 0; i < count; i++) {
		blocks[i].wants_holder = blocks[i].reachability == REACHABLE;
		holders->missing += blocks[i].wants_holder;
	}
	return holders;
}

void holders_free(struct holders *holders)
{
	if (!holders)
		return;
	block_index_release(&holders->index);
	free(holders->current.visits);
	free(holders->next.visits);
	hashmap_clear(&holders->nodes, NULL);
	arena_free(holders->arena);
	free(holders);
}

void holders_add_untraced(struct holders *holders, uint64_t start, uint64_t end)
{
	if (start < end)
		address_filter_add(&holders->index.filter, start, end - 1);
}

const struct address_filter *holders_filter(const struct holders *holders)
{
	return &holders->index.filter;
}

static bool is_step(const struct path_node *node, struct holder_step step)
{
	return node->step.stack == step.stack && node->step.label == step.label;
}

static bool is_same_node(const void *item, const void *key)
{
	const struct path_node *node = item, *wanted = key;

	return node->parent == wanted->parent && is_step(node, wanted->step);
}

/* A node with no parent is a root. Returns NULL if memory runs out. */
static struct path_node *intern_node(struct holders *holders, struct path_node *parent,
				     struct holder_step step)
{
	struct path_node wanted = { parent, .step = step }, *node;
	uint64_t hash = hash_mix((uintptr_t)parent, (uintptr_t)step.stack ^ (uintptr_t)step.label);

	node = hashmap_find(&holders->nodes, hash, is_same_node, &wanted);
	if (node)
		return node;
	node = arena_copy(holders->arena, &wanted, sizeof(wanted));
	if (!node || hashmap_add(&holders->nodes, hash, node))
		return NULL;
	node->root = parent ? parent->root : node;
	node->depth = parent ? parent->depth + 1 : 0;
	return node;
}

/* Returns the path of `node` with one more step, or NULL if memory runs out. */
static struct path_node *extend_path(struct holders *holders, struct path_node *node,
				     struct holder_step step)
{
	bool crowded = holders->nodes.count >= MAX_NODES;
	struct path_node *parent = node;

	if (node->parent && is_step(node, step))
		return node;
	if (node->last_child && is_step(node->last_child, step))
		return node->last_child;
	if (node->parent && node->parent->step.label == omission) {
		parent = node->parent;
	} else if (node->depth == MAX_HOLDER_STEPS || (crowded && node->parent)) {
		while (parent->parent && parent->depth > (crowded ? 0 : KEPT_STEPS))
			parent = parent->parent;
		parent = intern_node(holders, parent, (struct holder_step){ .label = omission });
	}
	node->last_child = parent ? intern_node(holders, parent, step) : NULL;
	return node->last_child;
}

static struct path_node *global_at(struct holders *holders, uint64_t address)
{
	const struct holder_target *target = &holders->target;
	const char *name;

	if (holders->global && holders->global_start <= address && address < holders->global_end)
		return holders->global;
	holders->global_start = address;
	name = target->name_global(target->context, address, &holders->global_end);
	holders->global =
		name ? intern_node(holders, NULL, (struct holder_step){ .label = name }) : NULL;
	return holders->global;
}

/* Queues an object that `from` points to, and returns its node; or NULL if memory runs out. */
static struct path_node *enqueue(struct holders *holders, const struct visit *from,
				 struct holder_step step, uint64_t start, uint64_t end,
				 uint32_t block)
{
	struct path_node *parent = from->node ?: global_at(holders, from->origin);
	struct path_node *node = parent ? extend_path(holders, parent, step) : NULL;
	struct visit_list *next = &holders->next;
	struct visit *visit = node ? ARRAY_APPEND(next->visits, next->count, next->capacity) : NULL;

	if (!visit) {
		holders->out_of_memory = true;
		return NULL;
	}
	*visit = (struct visit){
		start, end, from->origin, node, node == parent ? from->repeats + 1 : 1, block
	};
	node->step.blocks = MAX(node->step.blocks, visit->repeats);
	if (node->parent == parent)
		node->parent_repeats = MAX(node->parent_repeats, from->repeats);
	return node;
}

static inline bool is_wanted(const struct holders *holders, const struct visit *from,
			     const struct block *block)
{
	return block->wants_holder &&
	       (!holders->lists_only || block->group == holders->index.blocks[from->block].group);
}

static void add_block(struct holders *holders, const struct visit *from, struct block *block)
{
	const struct block_group *group = &holders->target.groups->groups[block->group];
	struct path_node *node =
		enqueue(holders, from, (struct holder_step){ group->stack, .label = group->label },
			block->address, block->address + block->size,
			(uint32_t)(block - holders->index.blocks));
	uint64_t seen, slot;

	block->wants_holder = false;
	holders->missing--;
	if (!node)
		return;
	seen = (uint64_t)node->tally.objects;
	tally_add(&node->tally, (struct tally){ (int64_t)block->size, 1 });
	slot = seen < SAMPLES ? seen : (uint32_t)hash_number(seen) * (seen + 1) >> 32;
	if (slot < SAMPLES)
		node->origins[slot] = from->origin;
}

static void follow_pointers(struct holders *holders)
{
	const struct holder_target *target = &holders->target;
	struct block *blocks[MAX_LOOKUPS];
	struct untraced_piece piece;

	for (size_t done = 0; done < holders->pointer_count; done += MAX_LOOKUPS) {
		size_t count = MIN(holders->pointer_count - done, MAX_LOOKUPS);
		const uint64_t *pointers = holders->pointers + done;

		memory_prefetch_few(&target->memory, pointers, count);
		for (size_t i = 0; target->prefetch_claim && i < count; i++)
			target->prefetch_claim(target->context, pointers[i]);
		block_index_before_each(&holders->index, pointers, count, blocks);
		for (size_t i = 0; i < count; i++) {
			const struct visit *from = holders->sources[done + i];

			if (blocks[i] && block_contains(blocks[i], pointers[i])) {
				if (is_wanted(holders, from, blocks[i]))
					add_block(holders, from, blocks[i]);
			} else if (!holders->lists_only &&
				   target->claim(target->context, pointers[i], &piece)) {
				enqueue(holders, from, (struct holder_step){ .label = piece.label },
					piece.start, piece.end, NO_BLOCK);
			}
		}
	}
	holders->pointer_count = 0;
}

/* Takes up to MAX_LOOKUPS words. `from` must stay as it is until the pointers are followed. */
static void collect_pointers(struct holders *holders, const struct visit *from,
			     const unsigned char *bytes, size_t size)
{
	size_t count = address_filter_pick(&holders->index.filter, bytes, size, WORD,
					   holders->pointers + holders->pointer_count);

	while (count--)
		holders->sources[holders->pointer_count++] = from;
	if (holders->pointer_count >= MAX_LOOKUPS)
		follow_pointers(holders);
}

/* The target's callbacks may read memory too, so no extent is used across them. */
static void collect_range(struct holders *holders, const struct visit *from)
{
	uint64_t start = roundup(from->start, WORD);
	struct extent extent;

	while (holders->missing &&
	       memory_next(&holders->target.memory, &start, from->end, &extent)) {
		size_t size = MIN(extent.end - extent.start, MAX_LOOKUPS * WORD);

		start = extent.start + size;
		collect_pointers(holders, from, extent.bytes, size);
	}
}

/* Each word of a global is an origin of its own. */
static void follow_globals(struct holders *holders, uint64_t start, uint64_t end)
{
	uint64_t words[MAX_LOOKUPS];
	struct visit visits[MAX_LOOKUPS];
	struct extent extent;

	start = roundup(start, WORD);
	while (holders->missing && memory_next(&holders->target.memory, &start, end, &extent)) {
		size_t count = MIN(howmany(extent.end - extent.start, WORD), MAX_LOOKUPS);

		memcpy(words, extent.bytes, count * WORD);
		start = extent.start + count * WORD;
		for (size_t i = 0; i < count; i++) {
			if (!words[i])
				continue;
			visits[i] = (struct visit){ .origin = extent.start + i * WORD };
			collect_pointers(holders, &visits[i], (const unsigned char *)&words[i],
					 WORD);
		}
		follow_pointers(holders);
	}
}

static struct path_node *named_root(struct holders *holders, const char *name)
{
	struct path_node *root = intern_node(holders, NULL, (struct holder_step){ .label = name });

	holders->out_of_memory |= !root;
	return root;
}

void holders_add_root(struct holders *holders, uint64_t start, uint64_t end, const char *name)
{
	struct visit root = { start, end, .node = name ? named_root(holders, name) : NULL };

	if (!name) {
		follow_globals(holders, start, end);
	} else if (root.node) {
		collect_range(holders, &root);
		follow_pointers(holders);
	}
}

void holders_add_bytes(struct holders *holders, const void *bytes, size_t size, const char *name)
{
	struct visit root = { .node = named_root(holders, name) };

	for (size_t at = 0; root.node && at + WORD <= size; at += WORD)
		collect_pointers(holders, &root, (const unsigned char *)bytes + at, WORD);
	follow_pointers(holders);
}

static bool edges_of(const struct holders *holders, const struct visit *visit,
		     struct edge_list *edges)
{
	return block_graph_edges(&holders->graph, visit->block, NODE_POINTS_OUTSIDE, edges);
}

static void prefetch_block(const struct holders *holders, size_t block)
{
	if (block < holders->index.count) {
		prefetch_line(&holders->index.blocks[block].address);
		prefetch_line(&holders->index.blocks[block].group);
	}
}

static void prefetch_targets(const struct holders *holders, const struct visit *visit)
{
	const struct memory *memory = &holders->target.memory;
	struct edge_list edges;

	if (edges_of(holders, visit, &edges)) {
		for (const uint32_t *edge = edges.first; edge < edges.end; edge++)
			prefetch_block(holders, *edge & EDGE_INDEX);
	} else if (memory->prefetch) {
		memory->prefetch(memory->context, visit->start);
	}
}

static void visit_object(struct holders *holders, const struct visit *visit)
{
	struct block *blocks = holders->index.blocks;
	struct edge_list edges;

	if (!edges_of(holders, visit, &edges)) {
		collect_range(holders, visit);
		return;
	}
	for (const uint32_t *edge = edges.first; edge < edges.end; edge++) {
		if (*edge & ~EDGE_INDEX || !is_wanted(holders, visit, &blocks[*edge]))
			continue;
		if (holders->current.count < PREFETCH_DISTANCE)
			prefetch_block(holders, block_graph_prefetch_list(&holders->graph,
									  visit->block, *edge));
		add_block(holders, visit, &blocks[*edge]);
	}
}

/* Each object passes through three stages of prefetching before it is visited. */
static void visit_level(struct holders *holders, const struct visit *visits, size_t count)
{
	for (size_t i = 0; i < MIN(count, PREFETCH_DISTANCE); i++)
		prefetch_targets(holders, &visits[i]);
	for (size_t i = 0; i < count; i++) {
		if (i + 3 * PREFETCH_DISTANCE < count)
			block_graph_prefetch_node(&holders->graph,
						  visits[i + 3 * PREFETCH_DISTANCE].block);
		if (i + 2 * PREFETCH_DISTANCE < count)
			block_graph_prefetch_edges(&holders->graph,
						   visits[i + 2 * PREFETCH_DISTANCE].block);
		if (i + PREFETCH_DISTANCE < count)
			prefetch_targets(holders, &visits[i + PREFETCH_DISTANCE]);
		visit_object(holders, &visits[i]);
	}
	follow_pointers(holders);
}

bool holders_search(struct holders *holders)
{
	while (holders->next.count && holders->missing && !holders->out_of_memory) {
		struct visit_list level = holders->next;

		holders->next = holders->current;
		holders->next.count = 0;
		holders->current = level;
		visit_level(holders, level.visits, level.count);
	}
	return holders->missing && !holders->out_of_memory;
}

/* The visits stay queued, so that the next search follows their other pointers. */
void holders_follow_lists(struct holders *holders)
{
	holders->lists_only = true;
	for (size_t i = 0; i < holders->next.count && holders->missing; i++) {
		struct visit visit = holders->next.visits[i];

		if (visit.block != NO_BLOCK)
			visit_level(holders, &visit, 1);
	}
	holders->lists_only = false;
}

static int compare_tallies(struct tally a, struct tally b)
{
	return COMPARE(a.bytes, b.bytes) ?: COMPARE(a.objects, b.objects);
}

/* Sorts by stack, then by root, and then with the commonest path first. */
static int compare_nodes(const void *left, const void *right)
{
	const struct path_node *a = *(struct path_node *const *)left;
	const struct path_node *b = *(struct path_node *const *)right;
	int order = COMPARE(a->step.stack->id, b->step.stack->id);

	if (!order)
		order = strcmp(a->root->step.label, b->root->step.label);
	if (!order)
		order = compare_tallies(b->tally, a->tally);
	return order ? order : COMPARE(a->depth, b->depth);
}

static const char *name_root(const struct holder_target *target, const struct path_node *node)
{
	size_t count = MIN((size_t)node->tally.objects, SAMPLES);
	const char *names[SAMPLES];

	if (!target->name_member || !node->origins[0])
		return node->root->step.label;
	for (size_t i = 0; i < count; i++) {
		size_t agreeing = 0;

		names[i] = node->origins[i] ?
				   target->name_member(target->context, node->origins[i]) :
				   NULL;
		for (size_t j = 0; j <= i; j++)
			agreeing += names[j] == names[i];
		if (names[i] && agreeing * SAMPLES >= count * AGREEING_SAMPLES)
			return names[i];
	}
	return node->root->step.label;
}

/* Takes the nodes of one stack from the start of `nodes`, and returns how many they are. */
static size_t choose_path(const struct holders *holders, struct path_node *const *nodes,
			  size_t count, struct holder_path *path)
{
	const struct path_node *best = nodes[0];
	size_t next = 0;

	*path = (struct holder_path){ best->step.stack };
	while (next < count && nodes[next]->step.stack == path->stack) {
		const struct path_node *first = nodes[next];
		struct tally held = { 0 };

		for (; next < count && nodes[next]->step.stack == path->stack &&
		       nodes[next]->root == first->root;
		     next++)
			tally_add(&held, nodes[next]->tally);
		if (compare_tallies(held, path->held) > 0) {
			path->held = held;
			best = first;
		}
	}
	path->root = name_root(&holders->target, best);
	path->step_count = best->depth;
	for (uint64_t repeats = best->step.blocks; best->parent; best = best->parent) {
		path->steps[best->depth - 1] = best->step;
		path->steps[best->depth - 1].blocks = MAX(repeats, 1);
		repeats = best->parent_repeats;
	}
	return next;
}

int holders_finish(struct holders *holders, struct holder_path **paths, size_t *count)
{
	struct path_node **nodes, *node;
	size_t node_count = 0, capacity = 0;
	int err = 0;

	*paths = NULL;
	*count = 0;
	holders_search(holders);
	nodes = holders->out_of_memory ?
			NULL :
			calloc(holders->nodes.count + 1, sizeof(struct path_node *));
	if (!nodes)
		return -ENOMEM;
	HASHMAP_FOREACH(node, &holders->nodes) {
		if (node->step.stack)
			nodes[node_count++] = node;
	}
	qsort(nodes, node_count, sizeof(struct path_node *), compare_nodes);
	for (size_t i = 0; !err && i < node_count;) {
		struct holder_path *path = ARRAY_APPEND(*paths, *count, capacity);

		if (path)
			i += choose_path(holders, &nodes[i], node_count - i, path);
		else
			err = -ENOMEM;
	}
	free(nodes);
	return err;
}
