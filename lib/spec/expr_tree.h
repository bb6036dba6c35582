/* SPDX-License-Identifier: GPL-2.0 */
/* The parser compiles an expression to this tree, and the evaluator walks it. */
#pragma once

#include "expr.h"

enum expr_op {
	OP_FIELD, /* a number, or a text */
	OP_ELEMENT, /* field[a] */
	OP_CONSTANT,
	OP_LITERAL,
	OP_ARGUMENT,
	OP_CPU,
	OP_PID,
	OP_CAST, /* to the width and sign in `field` */
	OP_NEGATE,
	OP_NOT,
	OP_COMPLEMENT,
	OP_CHOOSE,
	OP_AND,
	OP_OR,
	OP_KSYMBOL,
	OP_COMM_GET,
	OP_STRNCMP,
	OP_GLOB,
	/* From here on, both operands are always evaluated. */
	OP_MULTIPLY,
	OP_DIVIDE,
	OP_REMAINDER,
	OP_ADD,
	OP_SUBTRACT,
	OP_SHIFT_LEFT,
	OP_SHIFT_RIGHT,
	OP_BIT_AND,
	OP_BIT_XOR,
	OP_BIT_OR,
	OP_LESS,
	OP_LESS_EQUAL,
	OP_GREATER,
	OP_GREATER_EQUAL,
	OP_EQUAL,
	OP_NOT_EQUAL,
};

enum expr_type {
	TYPE_SIGNED,
	TYPE_UNSIGNED,
	TYPE_TEXT
};

struct expr {
	enum expr_op op;
	enum expr_type type;
	struct field field;
	uint64_t number;
	const char *literal;
	const struct expr *operands[3];
	unsigned int needs;
	unsigned int height;
};
