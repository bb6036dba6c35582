// SPDX-License-Identifier: GPL-2.0
/*
 * Compiles an expression by precedence climbing. Every function returns a node, or NULL with the
 * failure left in the parser.
 */
#include <ctype.h>
#include <event-parse.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "expr_tree.h"
#include "util/arena.h"
#include "util/base.h"
#include "util/slurp.h"
#include "util/str.h"

#define MAX_HEIGHT 200
#define MAX_NAME 127

struct expr_parser {
	const char *text, *role, *at;
	const struct expr_scope *scope;
	struct arena *arena;
	struct error *error;
	unsigned int depth;
	int failure;
};

/* Longer spellings come before their prefixes. */
static const struct binary {
	const char *spelling;
	enum expr_op op;
	int precedence;
} binaries[] = {
	{ "||", OP_OR, 1 },	    { "&&", OP_AND, 2 },	 { "==", OP_EQUAL, 6 },
	{ "!=", OP_NOT_EQUAL, 6 },  { "<=", OP_LESS_EQUAL, 7 },	 { ">=", OP_GREATER_EQUAL, 7 },
	{ "<<", OP_SHIFT_LEFT, 8 }, { ">>", OP_SHIFT_RIGHT, 8 }, { "|", OP_BIT_OR, 3 },
	{ "^", OP_BIT_XOR, 4 },	    { "&", OP_BIT_AND, 5 },	 { "~", OP_GLOB, 6 },
	{ "<", OP_LESS, 7 },	    { ">", OP_GREATER, 7 },	 { "+", OP_ADD, 9 },
	{ "-", OP_SUBTRACT, 9 },    { "*", OP_MULTIPLY, 10 },	 { "/", OP_DIVIDE, 10 },
	{ "%", OP_REMAINDER, 10 },
};

/* A parameter is 't' for a text or 'n' for a number. */
static const struct function {
	const char *name;
	enum expr_op op;
	enum expr_type result;
	const char *parameters;
} functions[] = {
	{ "ksymbol", OP_KSYMBOL, TYPE_TEXT, "n" },
	{ "comm_get", OP_COMM_GET, TYPE_TEXT, "n" },
	{ "strncmp", OP_STRNCMP, TYPE_SIGNED, "ttn" },
};

/* A word with no width only qualifies another, or stands for an int. */
static const struct type_word {
	const char *word;
	uint8_t width;
	bool is_unsigned;
} type_words[] = {
	{ "const", 0, false },	 { "signed", 0, false },  { "unsigned", 0, true },
	{ "int", 0, false },	 { "char", 1, false },	  { "short", 2, false },
	{ "long", 8, false },	 { "void", 8, true },	  { "size_t", 8, true },
	{ "ssize_t", 8, false }, { "u8", 1, true },	  { "s8", 1, false },
	{ "u16", 2, true },	 { "s16", 2, false },	  { "u32", 4, true },
	{ "s32", 4, false },	 { "u64", 8, true },	  { "s64", 8, false },
	{ "uint8_t", 1, true },	 { "int8_t", 1, false },  { "uint16_t", 2, true },
	{ "int16_t", 2, false }, { "uint32_t", 4, true }, { "int32_t", 4, false },
	{ "uint64_t", 8, true }, { "int64_t", 8, false },
};

static struct expr *parse_choice(struct expr_parser *parser);

static struct expr *fail_at(struct expr_parser *parser, const char *place, const char *problem)
{
	parser->failure =
		error_usage(parser->error, "%s (in %s)\n  %s%s\n  %*s^", problem,
			    parser->scope->event, parser->role, parser->text,
			    (int)(strlen(parser->role) + (size_t)(place - parser->text)), "");
	return NULL;
}

static const char *skip_spaces(struct expr_parser *parser)
{
	while (isspace((unsigned char)*parser->at))
		parser->at++;
	return parser->at;
}

static bool accept(struct expr_parser *parser, char character)
{
	if (*skip_spaces(parser) != character)
		return false;
	parser->at++;
	return true;
}

static size_t name_length(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '_')
		length++;
	return length;
}

static struct expr *make(struct expr_parser *parser, struct expr model)
{
	struct expr *expr;

	for (size_t i = 0; i < ARRAY_SIZE(model.operands) && model.operands[i]; i++) {
		model.needs |= model.operands[i]->needs;
		model.height = MAX(model.height, model.operands[i]->height + 1);
	}
	if (model.height > MAX_HEIGHT)
		return fail_at(parser, parser->at, "the expression is too deep");
	expr = arena_copy(parser->arena, &model, sizeof(model));
	if (!expr)
		parser->failure = -ENOMEM;
	return expr;
}

static struct expr *make_constant(struct expr_parser *parser, uint64_t number, bool is_unsigned)
{
	return make(parser, (struct expr){ OP_CONSTANT, is_unsigned ? TYPE_UNSIGNED : TYPE_SIGNED,
					   .number = number });
}

/* Passes on a node if it is a number, or a text, as wanted. `start` is where it began. */
static struct expr *check_type(struct expr_parser *parser, const char *start, struct expr *expr,
			       bool text)
{
	if (!expr || (expr->type == TYPE_TEXT) == text)
		return expr;
	return fail_at(parser, start + strspn(start, " "),
		       text ? "a text is needed here, not a number" :
			      "a number is needed here, not a text");
}

static struct expr *parse_typed(struct expr_parser *parser, bool text)
{
	const char *start = parser->at;

	return check_type(parser, start, parse_choice(parser), text);
}

static struct expr *close_with(struct expr_parser *parser, char closer, struct expr *expr)
{
	char problem[] = "\"?\" is missing here";

	problem[1] = closer;
	return !expr || accept(parser, closer) ? expr : fail_at(parser, parser->at, problem);
}

/* Smaller unsigned numbers fit a signed one, as in C. */
static enum expr_type type_of(const struct field *field)
{
	return field->width == 8 && !field->is_signed ? TYPE_UNSIGNED : TYPE_SIGNED;
}

static struct expr *parse_number(struct expr_parser *parser)
{
	const char *start = parser->at;
	size_t suffix;
	uint64_t number;
	char *end;

	errno = 0;
	number = strtoull(start, &end, 0);
	suffix = strspn(end, "uUlL");
	parser->at = end + suffix;
	if (errno || name_length(parser->at))
		return fail_at(parser, start, "this is no 64-bit number");
	return make_constant(parser, number, number > INT64_MAX || strcspn(end, "uU") < suffix);
}

static char unescape(char letter)
{
	if (letter == 'n' || letter == 't')
		return letter == 'n' ? '\n' : '\t';
	return (char)(letter == '0' ? 0 : letter);
}

/* One character in single quotes is a number. */
static struct expr *parse_literal(struct expr_parser *parser)
{
	const char *start = parser->at, *in = start + 1;
	char *literal = arena_string(parser->arena, in), *out = literal;

	if (!literal)
		return NULL;
	for (; *in != *start; in++) {
		bool escaped = *in == '\\';

		in += escaped;
		if (!*in)
			return fail_at(parser, start, "this quote is never closed");
		*out++ = (char)(escaped ? unescape(*in) : *in);
	}
	*out = '\0';
	parser->at = in + 1;
	if (*start == '\'' && out - literal == 1)
		return make_constant(parser, (unsigned char)*literal, false);
	return make(parser, (struct expr){ OP_LITERAL, TYPE_TEXT, .literal = literal });
}

static struct expr *parse_call(struct expr_parser *parser, const char *start, const char *name)
{
	for (const struct function *f = functions; f < functions + ARRAY_SIZE(functions); f++) {
		struct expr model = { f->op, f->result };

		if (strcmp(name, f->name) != 0)
			continue;
		for (size_t i = 0; f->parameters[i]; i++) {
			model.operands[i] =
				close_with(parser, f->parameters[i + 1] ? ',' : ')',
					   parse_typed(parser, f->parameters[i] == 't'));
			if (!model.operands[i])
				return NULL;
		}
		return make(parser, model);
	}
	fail_at(parser, start, "there is no such function");
	error_append(parser->error, "\n  the functions:");
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		error_append(parser->error, " %s", functions[i].name);
	return NULL;
}

static struct expr *reject_field(struct expr_parser *parser, const char *name)
{
	const struct expr_scope *scope = parser->scope;

	parser->failure = error_usage(
		parser->error, "%s has no field \"%s\" (in %s%s)\n  its fields:", scope->event,
		name, parser->role, parser->text);
	for (const struct tep_format_field *field = scope->format->format.fields; field;
	     field = field->next) {
		if (!str_starts_with(field->name, "__probe"))
			error_append(parser->error, " %s", field->name);
	}
	for (int i = 1; scope->entry_arguments && i <= EXPR_ARGUMENTS; i++)
		error_append(parser->error, " arg%d", i);
	return NULL;
}

static struct expr *parse_field(struct expr_parser *parser, const char *start,
				const struct field *field)
{
	struct expr model = { OP_FIELD, type_of(field), *field };

	if (field->shape != FIELD_NUMBER && accept(parser, '[')) {
		model.op = OP_ELEMENT;
		model.operands[0] = close_with(parser, ']', parse_typed(parser, false));
		return model.operands[0] ? make(parser, model) : NULL;
	}
	if (field->is_text)
		model.type = TYPE_TEXT;
	else if (field->shape != FIELD_NUMBER)
		return fail_at(parser, start, "this field is an array: give an index, such as [0]");
	else if (field->size > 8 || field->size & (field->size - 1))
		return fail_at(parser, start, "this field is neither a number nor a text");
	return make(parser, model);
}

/*
 * Counts the CPUs that have a per-CPU area. Before glibc 2.36, sysconf() counts only those present.
 */
static uint64_t possible_cpus(void)
{
	char *list = slurp(AT_FDCWD, NULL, "/sys/devices/system/cpu/possible");
	const char *dash = list ? strrchr(list, '-') : NULL;
	uint64_t count =
		dash ? strtoull(dash + 1, NULL, 10) + 1 : (uint64_t)sysconf(_SC_NPROCESSORS_CONF);

	free(list);
	return count;
}

static struct expr *parse_name(struct expr_parser *parser)
{
	const char *start = parser->at;
	size_t length = name_length(start);
	char name[MAX_NAME + 1];
	struct field field;

	snprintf(name, sizeof(name), "%.*s", (int)length, start);
	parser->at += length;
	if (accept(parser, '('))
		return parse_call(parser, start, name);
	if (field_find(&field, parser->scope->format, name))
		return parse_field(parser, start, &field);
	if (!strcmp(name, "_cpu"))
		return make(parser, (struct expr){ OP_CPU });
	if (!strcmp(name, "_pid"))
		return make(parser, (struct expr){ OP_PID, .needs = EXPR_NEEDS_PID });
	if (!strcmp(name, "PAGE_SIZE"))
		return make_constant(parser, (uint64_t)sysconf(_SC_PAGESIZE), false);
	if (!strcmp(name, "NR_CPUS"))
		return make_constant(parser, possible_cpus(), false);
	if (parser->scope->entry_arguments && length == 4 && str_starts_with(name, "arg") &&
	    name[3] >= '1' && name[3] < '1' + EXPR_ARGUMENTS)
		return make(parser, (struct expr){ OP_ARGUMENT, TYPE_UNSIGNED,
						   .number = (uint64_t)(name[3] - '1'),
						   .needs = EXPR_NEEDS_ARGUMENTS });
	return reject_field(parser, name);
}

static const struct type_word *accept_type_word(struct expr_parser *parser)
{
	size_t length = name_length(skip_spaces(parser));

	for (size_t i = 0; i < ARRAY_SIZE(type_words); i++) {
		if (strlen(type_words[i].word) == length &&
		    !strncmp(parser->at, type_words[i].word, length)) {
			parser->at += length;
			return &type_words[i];
		}
	}
	return NULL;
}

/* Reads the name of a type, if one stands here. */
static bool accept_type(struct expr_parser *parser, struct field *type)
{
	const struct type_word *word = accept_type_word(parser);

	if (!word)
		return false;
	*type = (struct field){ .width = 4, .is_signed = true };
	for (; word; word = accept_type_word(parser)) {
		type->width = word->width ? word->width : type->width;
		type->is_signed &= !word->is_unsigned;
	}
	while (accept(parser, '*'))
		*type = (struct field){ .width = 8 };
	return true;
}

static struct expr *parse_unary(struct expr_parser *parser);

static struct expr *parse_operand_of(struct expr_parser *parser, struct expr model)
{
	const char *start = parser->at;

	model.operands[0] = check_type(parser, start, parse_unary(parser), false);
	if (!model.operands[0])
		return NULL;
	if (model.op == OP_NEGATE || model.op == OP_COMPLEMENT)
		model.type = model.operands[0]->type;
	return make(parser, model);
}

static struct expr *parse_prefixed(struct expr_parser *parser)
{
	unsigned char first = (unsigned char)*skip_spaces(parser);
	struct field type;

	if (isdigit(first))
		return parse_number(parser);
	/* The kernel's syntax for probes, and the original perf-prof, write $retval and $arg1. */
	if (first == '$' && isalpha((unsigned char)parser->at[1]))
		first = (unsigned char)*++parser->at;
	if (isalpha(first) || first == '_')
		return parse_name(parser);
	if (first == '"' || first == '\'')
		return parse_literal(parser);
	if (accept(parser, '+'))
		return parse_unary(parser);
	if (accept(parser, '-'))
		return parse_operand_of(parser, (struct expr){ OP_NEGATE });
	if (accept(parser, '!'))
		return parse_operand_of(parser, (struct expr){ OP_NOT });
	if (accept(parser, '~'))
		return parse_operand_of(parser, (struct expr){ OP_COMPLEMENT });
	if (!accept(parser, '('))
		return fail_at(parser, parser->at, "a field, a number or a text is missing here");
	if (!accept_type(parser, &type))
		return close_with(parser, ')', parse_choice(parser));
	if (!accept(parser, ')'))
		return fail_at(parser, parser->at, "this cast is never closed");
	return parse_operand_of(parser, (struct expr){ OP_CAST, type_of(&type), type });
}

/* Every way of nesting passes through here, so that no input can exhaust the stack. */
static struct expr *descend(struct expr_parser *parser,
			    struct expr *(*parse)(struct expr_parser *parser))
{
	struct expr *expr;

	if (++parser->depth > MAX_HEIGHT)
		return fail_at(parser, parser->at, "the expression is too deep");
	expr = parse(parser);
	parser->depth--;
	return expr;
}

static struct expr *parse_unary(struct expr_parser *parser)
{
	return descend(parser, parse_prefixed);
}

static const struct binary *peek_binary(struct expr_parser *parser)
{
	for (size_t i = 0; i < ARRAY_SIZE(binaries); i++) {
		if (!strncmp(skip_spaces(parser), binaries[i].spelling,
			     strlen(binaries[i].spelling)))
			return &binaries[i];
	}
	return NULL;
}

static enum expr_type result_type(enum expr_op op, const struct expr *left,
				  const struct expr *right)
{
	if (op == OP_SHIFT_LEFT || op == OP_SHIFT_RIGHT)
		return left->type;
	if (op >= OP_LESS || op == OP_AND || op == OP_OR || op == OP_GLOB)
		return TYPE_SIGNED;
	return MAX(left->type, right->type);
}

static struct expr *parse_binary(struct expr_parser *parser, int lowest)
{
	const char *start = parser->at;
	struct expr *left = parse_unary(parser), *right;
	const struct binary *binary;

	while (left && (binary = peek_binary(parser)) && binary->precedence >= lowest) {
		enum expr_op op = binary->op;
		bool texts = op == OP_GLOB || (op >= OP_EQUAL && left->type == TYPE_TEXT);
		const char *middle = parser->at += strlen(binary->spelling);

		if (!check_type(parser, start, left, texts))
			return NULL;
		right = check_type(parser, middle, parse_binary(parser, binary->precedence + 1),
				   texts);
		if (!right)
			return NULL;
		left = make(parser, (struct expr){ op, result_type(op, left, right),
						   .operands = { left, right } });
	}
	return left;
}

static struct expr *parse_conditional(struct expr_parser *parser)
{
	const char *start = parser->at;
	struct expr *condition = parse_binary(parser, 0), *yes, *no;

	if (!condition || !accept(parser, '?'))
		return condition;
	if (!check_type(parser, start, condition, false))
		return NULL;
	yes = close_with(parser, ':', parse_choice(parser));
	no = yes ? parse_typed(parser, yes->type == TYPE_TEXT) : NULL;
	if (!no)
		return NULL;
	return make(parser, (struct expr){ OP_CHOOSE, MAX(yes->type, no->type),
					   .operands = { condition, yes, no } });
}

static struct expr *parse_choice(struct expr_parser *parser)
{
	return descend(parser, parse_conditional);
}

int expr_compile(const struct expr **result, const char *text, const char *role,
		 const struct expr_scope *scope, struct arena *arena, struct error *error)
{
	struct expr_parser parser = { text, role, text, scope, arena, error, .failure = -ENOMEM };

	*result = parse_typed(&parser, false);
	if (*result && *skip_spaces(&parser))
		*result = fail_at(&parser, parser.at, "an operator is missing here");
	return *result ? 0 : parser.failure;
}
