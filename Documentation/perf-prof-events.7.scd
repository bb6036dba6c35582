perf-prof-events(7)

# NAME

perf-prof-events - the events and expressions of perf-prof kmemleak

# EVENTS

*--alloc* and *--free* each take events joined by commas, and can be repeated.

	_SOURCE_[/_FILTER_/_ATTRIBUTE_/_ATTRIBUTE_/.../]

Quotes and parentheses protect a slash or a comma, as in size=(bits/8).

## Sources

_sys_:_name_
	A tracepoint, or a probe that you made in tracefs. It may hold wildcards.
	kmem:kmalloc_node and kmem:kmem_cache_alloc_node are skipped, with a note,
	on kernels that have merged them into their namesakes, if you name those
	too.

*kprobe:*_function_, *kretprobe:*_function_
	The entry to a kernel function, or the return from it.

*uprobe:*_function_@"_file_", *uretprobe:*_function_@"_file_"
	The same in a program or a library, with *-p* or a command as the target. The
	function is a symbol, mangled for C++, that no tool has patched. With *-p*,
	a mapped file of that path or base name comes first. Go code is refused.

	Where the function's return instructions cannot all be found, the kernel's
	return probe is used, which survives neither an exception nor a switch of
	stacks. That is refused in a file with C++ exception tables.

An entry has the fields *arg1* to *arg6*. A return has *retval*, and the arguments
of its own entry. *$retval* and *$arg1* mean the same. A free that is a return is
dated at its entry. All have 64 bits, so cast an int.

## Filter

The kernel evaluates the filter if it can, which is cheapest. Otherwise it is an
expression, which perf-prof evaluates. It may be empty.

## Attributes

*ptr=*_EXPRESSION_
	The object's address, or any number that names it. The default is *ptr*.
	0 and the values of ERR_PTR(), -4095 to -1, are failed allocations.

*size=*_EXPRESSION_
	Its size in bytes. The default is *bytes_alloc*, where the event has it.
	Unless every allocation has a size, the report lists single objects.

*stack*
	Take stacks, as *-g* does for all events. Without them objects are grouped
	by *call_site*, or by event. The stack of a free is taken only under *-vv*,
	which prints it.

*max-stack=*_N_
	Take stacks of at most N frames.

*alias=*_NAME_
	The event's name in reports.

*cpus=*_LIST_
	Watch this event on these CPUs only. On a free, that makes false leaks of
	objects that are freed elsewhere.

*key=*_EXPRESSION_
	Accepted, with no effect.

# EXPRESSIONS

They are C expressions, with its operators and precedence, casts to integer and
pointer types, and *?:*. There is no assignment and no reading of memory.

Arithmetic has 64 bits. It is unsigned if either side is an unsigned long, a
pointer, or a number that ends in u. A division by zero, or an index out of
bounds, gives 0.

_field_, _field_[_index_]
	A field of the event. *perf-prof kmemleak --alloc* _EVENT_ *help* shows them.

*\_cpu*, *\_pid*
	The CPU and the process of the event.

*PAGE_SIZE*, *NR_CPUS*
	The size of a page, and the number of possible CPUs.

_text_ *==* _text_, _text_ *!=* _text_, _text_ *~* _glob_
	Comparisons of strings.

*ksymbol(*_address_*)*
	The kernel function at an address, or "".

*comm_get(*_pid_*)*
	The name of a thread.

*strncmp(*_text_, _text_, _n_*)*
	As in C.

# EXAMPLES

Pages:

```
--alloc 'kmem:mm_page_alloc//ptr=pfn/size=4096<<order/stack/'
--free kmem:mm_page_free//ptr=pfn/
```

What one family of functions gets from kmalloc() directly. This misses what they
allocate through helpers, so use *--only* to check a driver:

```
--alloc 'kmem:kmalloc/ksymbol(call_site)~"nvme_*"/stack/' --free kmem:kfree
```

References to a module, with *--refs*:

```
--alloc 'module:module_get/name=="tun"/ptr=1/size=1/stack/'
--free 'module:module_put/name=="tun"/ptr=1/'
```

A driver's own pool:

```
--alloc kretprobe:pool_get//ptr=retval/size=arg2/stack/
--free kprobe:pool_put//ptr=arg2/
```

# SEE ALSO

*perf-prof*(1)
