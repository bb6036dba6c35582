/* The release. The Makefile reads it from here. */
#pragma once

#define VERSION "1.0.0"
