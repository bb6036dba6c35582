/* SPDX-License-Identifier: GPL-2.0 */
/* The files of lib/reports/assets, each ended by a NUL. */
#pragma once

extern const char asset_search_script[], asset_flame_script[], asset_flame_style[];
extern const char asset_chart_script[], asset_table_script[], asset_page_script[];
extern const char asset_page_body[], asset_page_style[];
