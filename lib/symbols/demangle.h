/* C++ and Rust names as their authors wrote them. */
#pragma once

/* The readable name, which the caller frees; or NULL if `name` is not mangled. */
char *demangle(const char *name);
