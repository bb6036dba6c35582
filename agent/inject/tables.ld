/* SPDX-License-Identifier: GPL-2.0 */
/* The large variables come last, so that the tracer can unmap them in one piece. */
SECTIONS
{
	.tables : { *(.bss.inject_shared_memory) *(.bss.tables) }
}
INSERT AFTER .bss;

/* The tracer zeroes .bss by mapping over it. */
SECTIONS
{
	. = ALIGN(4096);
}
INSERT BEFORE .bss;
