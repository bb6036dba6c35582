// SPDX-License-Identifier: GPL-2.0
/*
 * A breadth-first search. Instead of a parent, each object that it finds gets a node in a tree of
 * paths. So the totals of every path are ready when the search ends.
 */
#include "holders.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "block_graph.h"
#include "holder_tree.h"
#include "text_end.h"
#include "util/array.h"
#include "util/range.h"

#define WORD sizeof(uint64_t)
#define SMALLEST_PAGE 4096
#define NO_BLOCK (UINT32_C(1) << 31)
#define ROUND_UNIT 65536
/* If the ends of texts lead to more blocks than this, the others are followed at once. */
#define MAX_DEFERRED 16384

/* A visit is of an object that has been found, or of a word of a root. */
struct visit {
	uint64_t origin; /* Its path starts from this word of a global, unless this is 0. */
	struct path_node *node;
	uint32_t repeats; /* This is its place among the objects of that node's step. */
	/* This is the index of a block; or NO_BLOCK, with the index of a piece of its level. */
	uint32_t object;
};

struct visit_list {
	struct visit *visits;
	size_t count, capacity;
	struct range_list pieces;
};

/* The end of a text in that object leads to this block, most likely by chance. */
struct deferred_step {
	struct visit from;
	struct block *to;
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
	bool ends_text[2 * MAX_LOOKUPS];
	size_t pointer_count;
	/* These steps wait until no other is left. The map has the indexes of their blocks. */
	struct deferred_step *deferred;
	size_t deferred_count, deferred_capacity;
	struct hashmap deferred_blocks;
	struct holder_tree tree;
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
	holders->tree.folds_cycles = target->folds_cycles;
	/* A level that grew would be cleared ahead, and so take more memory than it uses. */
	holders->current.visits = calloc(count + 1, sizeof(struct visit));
	holders->next.visits = calloc(count + 1, sizeof(struct visit));
	holders->current.capacity = holders->next.capacity = count + 1;
	holders->index = (struct block_index){ .blocks = blocks, .count = count };
	if (!holders->current.visits || !holders->next.visits || count >= NO_BLOCK ||
	    (target->memory.find && block_index_init(&holders->index, blocks, count))) {
		holders_free(holders);
		return NULL;
	}
	for (size_t i = 0; i < count; i++) {
		blocks[i].wants_holder =
			(blocks[i].reachability == REACHABLE) != target->wants_lost_blocks;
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
	range_list_release(&holders->current.pieces);
	range_list_release(&holders->next.pieces);
	free(holders->deferred);
	hashmap_clear(&holders->deferred_blocks, NULL);
	holder_tree_release(&holders->tree);
	free(holders);
}

void holders_build_graph(struct holders *holders, struct block_graph *graph,
			 const struct graph_options *options)
{
	block_graph_build(graph, &holders->index, &holders->target.memory, options);
	holders->graph = *graph;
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

static struct path_node *global_at(struct holders *holders, uint64_t address)
{
	const struct holder_target *target = &holders->target;
	const char *name;

	if (holders->global && holders->global_start <= address && address < holders->global_end)
		return holders->global;
	holders->global_start = address;
	name = target->name_global(target->context, address, &holders->global_end);
	holders->global = name ? holder_tree_root(&holders->tree, name) : NULL;
	return holders->global;
}

static bool edges_of(const struct holders *holders, uint32_t object, struct edge_list *edges)
{
	return block_graph_edges(&holders->graph, object, NODE_POINTS_OUTSIDE, edges);
}

/* Queues an object that `from` points to, and returns its node; or NULL if memory runs out. */
static struct path_node *enqueue(struct holders *holders, const struct visit *from,
				 struct holder_step step, uint32_t object)
{
	struct path_node *parent = from->node ?: global_at(holders, from->origin);
	struct path_node *node = parent ? holder_tree_extend(&holders->tree, parent, step) : NULL;
	struct visit visit = { from->origin, node, node == parent ? from->repeats + 1 : 1, object };
	struct visit_list *next = &holders->next;
	struct edge_list edges;
	bool is_leaf = edges_of(holders, object, &edges) && edges.first == edges.end;

	if (!node || (!is_leaf && ARRAY_PUSH(next->visits, next->count, next->capacity, visit))) {
		holders->out_of_memory = true;
		return NULL;
	}
	node->step.blocks = MAX(node->step.blocks, visit.repeats);
	if (node->parent == parent)
		node->parent_repeats = MAX(node->parent_repeats, from->repeats);
	return node;
}

static void add_piece(struct holders *holders, const struct visit *from,
		      const struct untraced_piece *piece)
{
	struct range_list *pieces = &holders->next.pieces;

	if (range_list_add(pieces, piece->start, piece->end))
		holders->out_of_memory = true;
	else
		enqueue(holders, from, (struct holder_step){ .label = piece->label },
			NO_BLOCK | (uint32_t)(pieces->count - 1));
}

static struct address_range range_of(const struct holders *holders, const struct visit *visit)
{
	if (visit->object & NO_BLOCK)
		return holders->current.pieces.ranges[visit->object & ~NO_BLOCK];
	return block_range(&holders->index.blocks[visit->object]);
}

static inline bool is_wanted(const struct holders *holders, const struct visit *from,
			     const struct block *block)
{
	return block->wants_holder &&
	       (!holders->lists_only || block->group == holders->index.blocks[from->object].group);
}

static void add_block(struct holders *holders, const struct visit *from, struct block *block)
{
	const struct block_group *group = &holders->target.groups->groups[block->group];
	struct path_node *node =
		enqueue(holders, from, (struct holder_step){ group->stack, .label = group->label },
			(uint32_t)(block - holders->index.blocks));
	uint64_t size = block->size, seen, slot;

	block->wants_holder = false;
	holders->missing--;
	if (!node)
		return;
	seen = (uint64_t)node->tally.objects;
	if (!seen)
		node->example = block;
	if (size >= SMALLEST_PAGE && holders->target.weigh)
		size = holders->target.weigh(holders->target.context, block);
	tally_add(&node->tally, (struct tally){ (int64_t)size, 1 });
	slot = seen < SAMPLES ? seen : (uint32_t)hash_number(seen) * (seen + 1) >> 32;
	if (slot < SAMPLES)
		node->origins[slot] = from->origin;
}

static void add_block_after_text(struct holders *holders, const struct visit *from,
				 struct block *block)
{
	uint64_t index = (uint64_t)(block - holders->index.blocks);
	struct deferred_step step = { *from, block };

	if (hashmap_get(&holders->deferred_blocks, index))
		return;
	if (holders->lists_only || holders->deferred_count == MAX_DEFERRED)
		add_block(holders, from, block);
	else if (hashmap_put(&holders->deferred_blocks, index, block) ||
		 ARRAY_PUSH(holders->deferred, holders->deferred_count, holders->deferred_capacity,
			    step))
		holders->out_of_memory = true;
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
				if (!is_wanted(holders, from, blocks[i]))
					continue;
				if (holders->ends_text[done + i])
					add_block_after_text(holders, from, blocks[i]);
				else
					add_block(holders, from, blocks[i]);
			} else if (!holders->lists_only && target->claim &&
				   target->claim(target->context, pointers[i], &piece)) {
				add_piece(holders, from, &piece);
			}
		}
	}
	holders->pointer_count = 0;
}

/*
 * Takes up to MAX_LOOKUPS words, and moves the tail past them. `from` must stay as it is until the
 * pointers are followed.
 */
static void collect_pointers(struct holders *holders, const struct visit *from,
			     const struct extent *extent, struct extent_tail *tail)
{
	const struct address_filter *filter = &holders->index.filter;
	uint16_t offsets[FILTER_BATCH];
	size_t count = address_filter_locate(filter, extent->bytes, extent->end - extent->start,
					     WORD, offsets);

	for (size_t i = 0; i < count; i++) {
		size_t place = holders->pointer_count++;

		holders->pointers[place] = address_filter_load(filter, extent->bytes + offsets[i]);
		holders->sources[place] = from;
		holders->ends_text[place] = text_ends_at(extent, offsets[i], tail);
	}
	*tail = extent_tail_of(extent);
	if (holders->pointer_count >= MAX_LOOKUPS)
		follow_pointers(holders);
}

static void collect_word(struct holders *holders, const struct visit *from, const void *word)
{
	collect_pointers(holders, from, &(struct extent){ 0, WORD, word },
			 &(struct extent_tail){ 0 });
}

/* The target's callbacks may read memory too, so no extent is used across them. */
static void collect_range(struct holders *holders, const struct visit *from,
			  struct address_range range)
{
	uint64_t start = roundup(range.start, WORD);
	struct extent_tail tail = { 0 };
	struct extent extent;

	while (holders->missing &&
	       memory_next(&holders->target.memory, &start, range.end, &extent)) {
		start = extent.end =
			extent.start + MIN(extent.end - extent.start, MAX_LOOKUPS * WORD);
		collect_pointers(holders, from, &extent, &tail);
	}
}

/* A round word that leads to the very start of a block is most likely a pointer after all. */
static bool is_round_number(const struct holders *holders, uint64_t word)
{
	const struct block *block;

	if (word > UINT32_MAX || word % ROUND_UNIT)
		return false;
	block = block_index_before(&holders->index, word);
	return block && block->address != word && block_contains(block, word);
}

/* Each word of a global is an origin of its own. */
static void follow_globals(struct holders *holders, uint64_t start, uint64_t end, bool wants_round)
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
			if (!words[i] || is_round_number(holders, words[i]) != wants_round)
				continue;
			visits[i] = (struct visit){ .origin = extent.start + i * WORD };
			collect_word(holders, &visits[i], &words[i]);
		}
		follow_pointers(holders);
	}
}

static struct path_node *named_root(struct holders *holders, const char *name)
{
	struct path_node *root = holder_tree_root(&holders->tree, name);

	holders->out_of_memory |= !root;
	return root;
}

void holders_add_root(struct holders *holders, uint64_t start, uint64_t end, const char *name)
{
	struct visit root = { .node = name ? named_root(holders, name) : NULL };

	if (!name) {
		follow_globals(holders, start, end, false);
	} else if (root.node) {
		collect_range(holders, &root, (struct address_range){ start, end });
		follow_pointers(holders);
	}
}

void holders_add_round_numbers(struct holders *holders, uint64_t start, uint64_t end)
{
	follow_globals(holders, start, end, true);
}

void holders_add_block(struct holders *holders, const struct block *block, const char *name)
{
	struct visit root = { .node = named_root(holders, name) };

	if (root.node && block->wants_holder)
		add_block(holders, &root, &holders->index.blocks[block - holders->index.blocks]);
}

void holders_add_bytes(struct holders *holders, const void *bytes, size_t size, const char *name)
{
	struct visit root = { .node = named_root(holders, name) };

	for (size_t at = 0; root.node && at + WORD <= size; at += WORD)
		collect_word(holders, &root, (const unsigned char *)bytes + at);
	follow_pointers(holders);
}

static void prefetch_block(const struct holders *holders, size_t block)
{
	if (block < holders->index.count) {
		prefetch_line(&holders->index.blocks[block].address);
		prefetch_line(&holders->index.blocks[block].group);
		block_graph_prefetch_node(&holders->graph, block);
	}
}

static void prefetch_targets(const struct holders *holders, const struct visit *visit)
{
	const struct memory *memory = &holders->target.memory;
	struct edge_list edges;

	if (edges_of(holders, visit->object, &edges)) {
		for (const uint32_t *edge = edges.first; edge < edges.end; edge++)
			prefetch_block(holders, *edge & EDGE_INDEX);
	} else if (memory->prefetch) {
		memory->prefetch(memory->context, range_of(holders, visit).start);
	}
}

static void visit_object(struct holders *holders, const struct visit *visit)
{
	struct block *blocks = holders->index.blocks;
	struct edge_list edges;

	if (!edges_of(holders, visit->object, &edges)) {
		collect_range(holders, visit, range_of(holders, visit));
		return;
	}
	for (const uint32_t *edge = edges.first; edge < edges.end; edge++) {
		if (*edge & EDGE_MAKES_NO_PATH ||
		    !is_wanted(holders, visit, &blocks[*edge & EDGE_INDEX]))
			continue;
		if (*edge & EDGE_FROM_TEXT) {
			add_block_after_text(holders, visit, &blocks[*edge & EDGE_INDEX]);
			continue;
		}
		if (holders->current.count < PREFETCH_DISTANCE)
			prefetch_block(holders, block_graph_prefetch_list(&holders->graph,
									  visit->object, *edge));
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
						  visits[i + 3 * PREFETCH_DISTANCE].object);
		if (i + 2 * PREFETCH_DISTANCE < count)
			block_graph_prefetch_edges(&holders->graph,
						   visits[i + 2 * PREFETCH_DISTANCE].object);
		if (i + PREFETCH_DISTANCE < count)
			prefetch_targets(holders, &visits[i + PREFETCH_DISTANCE]);
		visit_object(holders, &visits[i]);
	}
	follow_pointers(holders);
}

/* A real pointer may follow a text too. Returns true if that gives the search more to visit. */
static bool take_deferred_steps(struct holders *holders)
{
	for (size_t i = 0; i < holders->deferred_count; i++) {
		const struct deferred_step *step = &holders->deferred[i];

		hashmap_take(&holders->deferred_blocks,
			     (uint64_t)(step->to - holders->index.blocks));
		if (step->to->wants_holder)
			add_block(holders, &step->from, step->to);
	}
	holders->deferred_count = 0;
	return holders->next.count > 0;
}

bool holders_search(struct holders *holders)
{
	while ((holders->next.count || take_deferred_steps(holders)) && holders->missing &&
	       !holders->out_of_memory) {
		struct visit_list level = holders->next;

		holders->next = holders->current;
		holders->next.count = holders->next.pieces.count = 0;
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

		if (!(visit.object & NO_BLOCK))
			visit_level(holders, &visit, 1);
	}
	holders->lists_only = false;
}

int holders_list_nodes(struct holders *holders, struct holder_node **nodes, size_t *count)
{
	*nodes = NULL;
	*count = 0;
	holders_search(holders);
	if (holders->out_of_memory)
		return -ENOMEM;
	return holder_tree_list(&holders->tree, holders->index.blocks, holders->target.groups,
				nodes, count);
}

int holders_finish(struct holders *holders, struct holder_path **paths, size_t *count)
{
	*paths = NULL;
	*count = 0;
	holders_search(holders);
	if (holders->out_of_memory)
		return -ENOMEM;
	return holder_tree_choose_paths(&holders->tree, &holders->target, paths, count);
}
