// SPDX-License-Identifier: GPL-2.0
/* The assembler copies the assets into the program, so that it needs no files of its own. */
#include "assets.h"

#define EMBED(symbol, file)                                 \
	__asm__(".pushsection .rodata\n"                    \
		".global " #symbol "\n" #symbol ":\n"       \
		".incbin \"lib/reports/assets/" file "\"\n" \
		".byte 0\n"                                 \
		".popsection")

EMBED(asset_chart_script, "chart.js");
EMBED(asset_flame_script, "flame.js");
EMBED(asset_flame_style, "flame.css");
EMBED(asset_page_body, "page.html");
EMBED(asset_page_script, "page.js");
EMBED(asset_page_style, "page.css");
EMBED(asset_search_script, "search.js");
EMBED(asset_table_script, "table.js");
