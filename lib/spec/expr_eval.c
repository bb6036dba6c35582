// SPDX-License-Identifier: GPL-2.0
/* Evaluates a compiled expression. The parser has checked the types and bounded the height. */
#include <fnmatch.h>
#include <stdio.h>

#include "expr_tree.h"
#include "util/base.h"

#define MAX_GLOBBED 1024

/* Texts have no NUL at their end, since a field may fill its array. */
static struct raw_record text_of(const char *text)
{
	return (struct raw_record){ text, (uint32_t)strlen(text) };
}

static struct raw_record evaluate_text(const struct expr *expr, const struct expr_input *input)
{
	const struct expr_lookups *lookups = input->lookups;
	struct raw_record text;
	uint64_t number;

	if (expr->op == OP_LITERAL)
		return text_of(expr->literal);
	if (expr->op == OP_FIELD) {
		text = field_array(&expr->field, input->record);
		return (struct raw_record){ text.bytes, (uint32_t)strnlen(text.bytes, text.size) };
	}
	number = expr_evaluate(expr->operands[0], input);
	if (expr->op == OP_CHOOSE)
		return evaluate_text(expr->operands[number ? 1 : 2], input);
	if (expr->op == OP_KSYMBOL)
		return text_of(lookups->symbol(lookups->context, number, input->time));
	return text_of(lookups->comm(lookups->context, (uint32_t)number));
}

static int compare_texts(const struct expr *expr, const struct expr_input *input, uint64_t limit)
{
	struct raw_record a = evaluate_text(expr->operands[0], input);
	struct raw_record b = evaluate_text(expr->operands[1], input);
	uint64_t a_size = MIN(a.size, limit), b_size = MIN(b.size, limit);
	int order = memcmp(a.bytes, b.bytes, MIN(a_size, b_size));

	return order ? COMPARE(order, 0) : COMPARE(a_size, b_size);
}

static bool glob(const struct expr *expr, const struct expr_input *input)
{
	char strings[2][MAX_GLOBBED];

	for (size_t i = 0; i < 2; i++) {
		struct raw_record text = evaluate_text(expr->operands[i], input);

		snprintf(strings[i], sizeof(strings[i]), "%.*s", (int)text.size, text.bytes);
	}
	return !fnmatch(strings[1], strings[0], 0);
}

static uint64_t divide(uint64_t a, uint64_t b, bool is_signed)
{
	if (!b)
		return 0;
	if (!is_signed)
		return a / b;
	return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

static uint64_t shift_right(uint64_t a, uint64_t count, bool is_signed)
{
	if (is_signed)
		return (uint64_t)((int64_t)a >> MIN(count, 63));
	return count < 64 ? a >> count : 0;
}

static uint64_t cast(uint64_t value, const struct field *type)
{
	unsigned int spare = 64 - 8 * type->width;

	return shift_right(value << spare, spare, type->is_signed);
}

static uint64_t evaluate_binary(const struct expr *expr, const struct expr_input *input)
{
	const struct expr *left = expr->operands[0], *right = expr->operands[1];
	bool is_signed = left->type != TYPE_UNSIGNED && right->type != TYPE_UNSIGNED;
	uint64_t a, b = 0;
	int order;

	if (left->type == TYPE_TEXT) {
		a = (uint64_t)compare_texts(expr, input, UINT64_MAX);
	} else {
		a = expr_evaluate(left, input);
		b = expr_evaluate(right, input);
	}
	order = is_signed ? COMPARE((int64_t)a, (int64_t)b) : COMPARE(a, b);

	switch (expr->op) {
	case OP_MULTIPLY:
		return a * b;
	case OP_DIVIDE:
		return divide(a, b, is_signed);
	case OP_REMAINDER:
		return b ? a - divide(a, b, is_signed) * b : 0;
	case OP_ADD:
		return a + b;
	case OP_SUBTRACT:
		return a - b;
	case OP_SHIFT_LEFT:
		return b < 64 ? a << b : 0;
	case OP_SHIFT_RIGHT:
		return shift_right(a, b, left->type == TYPE_SIGNED);
	case OP_BIT_AND:
		return a & b;
	case OP_BIT_XOR:
		return a ^ b;
	case OP_BIT_OR:
		return a | b;
	case OP_LESS:
		return order < 0;
	case OP_LESS_EQUAL:
		return order <= 0;
	case OP_GREATER:
		return order > 0;
	case OP_GREATER_EQUAL:
		return order >= 0;
	case OP_EQUAL:
		return order == 0;
	default:
		return order != 0;
	}
}

static uint64_t evaluate_element(const struct expr *expr, const struct expr_input *input)
{
	uint64_t index = expr_evaluate(expr->operands[0], input);
	const struct field *field = &expr->field;

	return raw_number(field_array(field, input->record), MIN(index, UINT32_MAX) * field->width,
			  field->width, field->is_signed);
}

static __attribute__((noinline)) uint64_t evaluate_compound(const struct expr *expr,
							    const struct expr_input *input)
{
	const struct expr *const *operands = expr->operands;

	switch (expr->op) {
	case OP_ELEMENT:
		return evaluate_element(expr, input);
	case OP_CONSTANT:
		return expr->number;
	case OP_ARGUMENT:
		return input->arguments[expr->number];
	case OP_CPU:
		return input->cpu;
	case OP_PID:
		return input->pid;
	case OP_CAST:
		return cast(expr_evaluate(operands[0], input), &expr->field);
	case OP_NEGATE:
		return -expr_evaluate(operands[0], input);
	case OP_NOT:
		return !expr_evaluate(operands[0], input);
	case OP_COMPLEMENT:
		return ~expr_evaluate(operands[0], input);
	case OP_CHOOSE:
		return expr_evaluate(operands[expr_evaluate(operands[0], input) ? 1 : 2], input);
	case OP_AND:
		return expr_evaluate(operands[0], input) && expr_evaluate(operands[1], input);
	case OP_OR:
		return expr_evaluate(operands[0], input) || expr_evaluate(operands[1], input);
	case OP_STRNCMP:
		return (uint64_t)compare_texts(expr, input, expr_evaluate(operands[2], input));
	case OP_GLOB:
		return glob(expr, input);
	default:
		return evaluate_binary(expr, input);
	}
}

/* Nearly every expression in use is a bare field. */
uint64_t expr_evaluate(const struct expr *expr, const struct expr_input *input)
{
	return expr->op == OP_FIELD ? field_number(&expr->field, input->record) :
				      evaluate_compound(expr, input);
}

unsigned int expr_needs(const struct expr *expr)
{
	return expr ? expr->needs : 0;
}
