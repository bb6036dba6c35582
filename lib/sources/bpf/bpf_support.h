/* SPDX-License-Identifier: GPL-2.0 */
/* Tells whether this process may sample this kernel with BPF. It loads no program and no map. */
#pragma once

#include "kernel_hooks.h"

/* The messages give only the cause, and the way out. */
int bpf_support_check_rights(struct error *error);
/* Checks the rights and all else, and finds the hooks of these sets on the way. */
int bpf_support_check(struct kernel_hooks *hooks, unsigned int sets, struct error *error);
