/* SPDX-License-Identifier: GPL-2.0 */
/* The release. The Makefile reads it from here. */
#pragma once

#define VERSION "2.0.0"
