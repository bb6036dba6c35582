perf-prof(1)

# NAME

perf-prof - find the call stack that leaks memory, in the kernel or in a program

# SYNOPSIS

*perf-prof kmemleak* [*--alloc* _EVENTS_ *--free* _EVENTS_ | *--preset* _PRESETS_] [_OPTIONS_] [*--* _COMMAND_...]++
*perf-prof heap* (*-p* _PID_ | _CHOICE_ | *--* _COMMAND_...) [_OPTIONS_]++
*perf-prof trace* *-e* _EVENTS_ [_OPTIONS_] [*--* _COMMAND_...]++
*perf-prof census* (*-p* _PID_ | _CHOICE_ | _CORE_ | *--kernel*) [_OPTIONS_]++
*perf-prof watch* (_CHOICE_ | *--kernel*)... [_OPTIONS_]++
*perf-prof report* _FILE_... [_OPTIONS_]++
*perf-prof diff* _BEFORE_ _AFTER_ [_OPTIONS_]++
*perf-prof list* [_PATTERN_]++
*perf-prof doctor*

# DESCRIPTION

perf-prof pairs each allocation with its free, and reports what is left by call
stack. Objects that may have been freed unseen are reported apart, as uncertain.

*kmemleak*
	Traces the kernel's allocators, or any allocator that has tracepoints or
	can be probed. It needs root. With no events it uses the slab preset. A
	last word *help* prints the command with its optional parts, and the format
	of each event.

*heap*
	Traces the malloc heap of a launched command, which needs no rights, or of
	a running process, which needs the right to ptrace it.

*trace*
	Prints events in time order, with their fields. It needs root. Use it to
	find the events and fields to give to *--alloc* and *--free*.

*census*
	Tells what is in the memory of a running process, a core file or the kernel,
	what holds it, and what is lost. It traces nothing. A process takes the right
	to ptrace it, and the kernel takes root.

*watch*
	A service that keeps sampling the chosen servers and the kernel. It serves
	metrics and heap profiles over HTTP, and keeps snapshots on disk. It needs
	the right to ptrace its targets, and root for *--kernel*.

*report*
	Shows a recording, snapshots, or another tool's capture. Several files are
	added up. The file *-* is stdin.

*diff*
	Shows what changed from one such file to another.

*list*
	Prints the tracepoints that match a glob or contain a word.

*doctor*
	Shows what this machine allows, and how to mend the rest. It exits with 1
	if the kernel cannot be traced.

Reports go to stdout, and all else to stderr. *kmemleak*, *heap* and *trace* are
the monitors. They print *tracing started* once no event can be missed, and end
when their target does. A launched command is never signalled: if the run ends
first, the command runs on. As the first process of a container, perf-prof passes
every signal on to the command, reaps orphans, and ends only after the command,
whose status it returns unless the gate has failed.

A _SIZE_ takes B, K, M or G, with or without B or iB, in powers of 1024. A _TIME_
takes ns, us, ms, s, m, h or d; a bare number is seconds unless its option says
otherwise. A list of numbers is written 1,4-6.

An option means the same in every command that takes it. One that the source
cannot serve is refused before tracing starts.

# KMEMLEAK OPTIONS

*--alloc* _EVENTS_, *--free* _EVENTS_
	The events that allocate, and those that free. See *perf-prof-events*(7).

*-e*, *--event* _EVENTS_
	The first is as *--alloc*, and the second as *--free*.

*--refs*
	Count references: each *--alloc* at an address adds one, and each *--free*
	drops the newest. Without it, an address that your own events allocate twice
	with no free is missing evidence. With it, so is a put by a task outside the
	target; *-a* traces them all.

*--preset* _PRESETS_
	Any of *slab*, *pages*, *percpu* and *vmalloc*, joined by commas. Each has
	its own totals. Presets take stacks, begin them at the allocator's caller,
	and show verdicts. *pages* leaves out movable and reclaimable pages.

*--cache* _CACHE_
	Trace only this slab cache, which must exist when the run starts. It can be
	repeated. Any name of a merged cache stands for all of it. *kmalloc-large* is
	the blocks that are too large for a cache. Under *--scan*, an object of
	another cache holds what it points to, even if it is lost itself.

*--sample* _SIZE_
	Have BPF programs record one allocation in about this many bytes, and
	estimate the totals. This costs little enough to stay on, and sees bulk
	allocations too. It needs Linux 6.1, BTF, and root or CAP_BPF with
	CAP_PERFMON. For the *slab* and *pages* presets; not with *--scan*.

*-g*, *--call-graph*
	Take a stack for every allocation. With a process as the target, stacks go
	on into user space as far as its frame pointers lead.

*--stacks* *all*|*adaptive*
	With *adaptive*, a call site that allocates over 2,000 objects a second and
	frees them young stops paying for stacks. It gets them back if it keeps one
	object in 50, and for an eighth of the time if it keeps fewer. Counts stay
	exact. Objects without a stack are shown by call site.

*--no-kprobes*
	Do not add the kprobes that show kfree_rcu() and bulk frees.

*--scan*
	Search the kernel's memory for pointers to the live objects and pages, at
	each snapshot and at the end. Those that nothing points to are
	*unreachable*, and those found free leave the report. With no *--preset* it
	traces all four where it can. *--fail-on unreachable* implies it, and with a command
	it implies *-a*. A scan takes
	at least 2 s, and 5 s if it finds a leak. It needs /proc/kcore, BTF and
	root. Not with *--alloc*.

*--own-tasks*
	With *--scan* and a command, count only what the command and its children
	allocate.

*--settle* _TIME_
	Watch frees for this long after the target ends, or until nothing is live.
	By default they are watched until none has come for 250 ms, for a second at
	most. Stacks whose frees are still coming then are uncertain. A second
	Ctrl-C ends the wait.

*--on-loss* *uncertain*|*reclaim*
	When frees are lost, what was live becomes uncertain and goes on matching.
	*reclaim* instead reports at once, forgets everything, and skips the gap.

# TARGETS AND RINGS

For *kmemleak* and *trace*.

*-p*, *--pids* _PIDS_++
*-t*, *--tids* _TIDS_++
*--cgroups* _CGROUPS_++
*-C*, *--cpus* _CPUS_
	Count only what these do; by default the command counts, or else the whole
	system. Threads and children born later are followed. Frees are always
	watched everywhere. A cgroup is a path, a name under the cgroup mount, or a
	regular expression over such names.

*-a*, *--system-wide*
	Count every task, interrupt and worker for as long as the command runs.

*-m*, *--mmap-pages* _PAGES_
	The size of each CPU's ring, rounded up to a power of two. By default it is
	16 MB, or less if the rings would take over 1/64 of RAM or cannot be locked.

*--watermark* _PERCENT_
	Wake up when a ring is this full. The default is 25.

*--order*, *--order-mem* _SIZE_, *--monotonic*
	Accepted, with no effect: events are always ordered, in place, by
	CLOCK_MONOTONIC.

These options of the original perf-prof are refused: *--tsc*, *--kvmclock*,
*--clock-offset*, *--usage-self*, *--sampling-limit*, *--perfeval-cpus* and
*--perfeval-pids*.

# CHOOSING PROCESSES

A _CHOICE_ is any of these options. Each can be repeated, and a process is chosen
if one of them matches. perf-prof's own processes and kernel threads never are.
*heap* and *census* choose once, and give 1 if an option matches nothing. If only
some of the processes are declined, they warn, and a gate gives 24.

*--name* _GLOB_
	The whole name of the process, or of its program's file. With a slash, the
	path of that file.

*--unit* _UNIT_
	A systemd unit or slice, or a glob. A name with no type is a service's. An
	alias, as redis.service is on Debian, also gives the target its name.

*--container* _ID_
	The start of a container's id, under Docker, containerd, CRI-O or Podman.

*--cgroups* _CGROUPS_
	As under TARGETS AND RINGS. A cgroup covers those below it.

A target is called after its unit, its container's short id or its cgroup; under
*--name* and *-p*, and in a Kubernetes pod, after its program. That name gets
*@*_INSTANCE_ in a template's unit, *@pod-*_ID_ in a pod, and *@*_ID_ in another
container. Chosen descendants in the same cgroup belong to the same target, and
stay in it if their parent ends. A second server of one program, with other
arguments, is _NAME_*-2*.

# HEAP OPTIONS

*-p*, *--pids* _PIDS_
	Attach to these running processes, separated by commas or spaces. Their
	later children are followed.

*--children*
	With *-p*, also attach to the descendants that exist already. Without it
	they are named in a warning, and a gate gives 24, unless they are left out.

*--skip* _PATTERN_
	Leave out the processes whose program or script has a name that matches, as
	a suppression would; or a path, if the pattern has a slash. Their children
	are still traced. It can be repeated. The system's shells, build tools and
	standard utilities are left out already, unless *--only* or *-p* names them,
	or the command runs nothing else.

*--engine* *preload*|*uprobe*|*inject*
	A launched command gets a preloaded library by default, or *inject* if it
	cannot load one. *-p* uses *inject*. Where that is declined, it says so and
	mostly uses uprobes, which are far slower and need root, with *--max-overhead 20%*.

	*inject* maps the recorder into the process, and patches the entries of its
	allocator until the run ends. It stops the process twice with *ptrace*(2);
	a system call that is blocked goes on. It declines a process that this could
	harm, and any processor but x86-64.

*--sample* _SIZE_
	Record one allocation in about this many bytes, and estimate the totals.
	Not with uprobes.

*--mmap*
	Also trace anonymous mappings, in whole pages, as a space of their own.

*--scan*
	Look through the process for pointers, and call the blocks that nothing
	points to *unreachable*: at each snapshot, at the end, and at the exit of a
	launched process. It is paused while its memory is copied, or for the whole
	scan if no copy fits. Not with *--sample*. *--fail-on unreachable* implies it.

*--max-pause* _TIME_
	With *-p* and *--scan*, give a scan up if it would stop the process for
	longer than this. A gate then gives 24. The default is no limit.

*--no-scan*
	Leave out the scan that a launched process gets at its exit by default,
	except under *--sample* or uprobes. Where that scan cannot be made, it is a remark,
	and a gate does not give 24 for it.

*--max-overhead* _PERCENT_
	Detach and report once uprobes take this share of a thread's time. With
	*--engine uprobe* there is no limit by default.

*--stack-copy* _SIZE_
	How much of the stack uprobes copy for unwinding. The default is 8K.

# TRACE OPTIONS

*-e*, *--event* _EVENTS_
	The events to print. See *perf-prof-events*(7).

*-g*, *--call-graph*
	Print each event's stack.

*--flame-graph* _NAME_
	Count the events of each stack in _NAME_.folded and _NAME_.svg, instead of
	printing the stacks.

*-o*, *--output* _FILE_
	Write the events here.

# CENSUS OPTIONS

A census also takes *--top*, *--only*, *--suppress*, *--style*, FILES TO WRITE but
*--csv*, and THE GATE. *--debug-dir* finds the binaries of a core file. *-v* tells the time of each step
and each pause, and *-q* leaves remarks out.

*-p*, *--pids* _PID_
	Look at this running process. A _CHOICE_ adds up all that it finds, one
	process after the other. Without either or *--kernel*, give a core file,
	which may be compressed with zstd or gzip; *-* is stdin.

*--kernel*
	Look at the running kernel, which is never stopped, so *--max-pause* is
	refused. Without /proc/kcore there is only the account of RAM, and a gate
	gives 24.

*--max-pause* _TIME_
	Never stop the process for longer than this. The default is 1s. If that is too
	short, the process is read while it runs, and nothing is called unreachable.

*--max-memory* _SIZE_
	Take no more than this. A heap whose copy does not fit is streamed, and the
	kernel's objects are judged in batches.

*--show-text*
	Show a sample of the text in each group of blocks. Without it, no byte of the
	target's data is in any output.

# WATCH OPTIONS

*watch* takes a _CHOICE_, and keeps looking for what matches it. It also takes
*--mmap*, *--suppress*, *--allocator*, *--debug-dir*, *--duration* and *-q*. *SIGUSR2* takes a
snapshot of every target. watch.md has the paths, the metrics and the alerts.

*--kernel*
	Also sample the kernel, as the target *kernel*. Where that cannot be done,
	give its account of RAM.

*--listen* _ADDRESS_:_PORT_
	Serve here, with no TLS and no password. The address is numeric, and in
	brackets for IPv6. The default is 127.0.0.1:9470. Port 0 is any free one.

*--state-dir* _DIR_
	Keep snapshots here, in a folder for each target. The default is
	/var/lib/perf-prof for root, and ~/.local/state/perf-prof for others.

*--snapshot-every* _TIME_, *--snapshot-keep* _N_
	The defaults are 1h, and 32 for each target. There are more snapshots at the
	start and near a cgroup's limit, and one at each end.

*-i*, *--interval* _MS_
	Renew the figures this often. The default is 5s, and 15s for an idle target.

*--sample* _SIZE_, *--max-memory* _SIZE_
	The defaults are 512K, and 256M for each target.

# OPTIONS OF EVERY MONITOR

*--duration* _TIME_
	Stop after this long.

*-N*, *--exit-N* _N_
	Stop after this many events. In *kmemleak*, a free counts only if it
	matches an allocation.

*-v*, *--verbose*
	In *kmemleak* and *heap*, list each object. Given twice, print each event. Printing never
	holds up the target: past an eighth of *--max-memory* of waiting events, the
	rest are left out and counted.

*-q*, *--quiet*
	No status line and no remarks. Errors, losses and warnings remain.

*--max-memory* _SIZE_
	Past this, fold objects into their stacks' totals, where they are
	uncertain. The default is a quarter of RAM, or of a lower cgroup limit or
	ulimit. The rings and the symbol tables come on top. *report* and *diff*
	take it too.

# OVER TIME

For *kmemleak* and *heap*.

*-i*, *--interval* _MS_
	Print the top growers, 10 or *--top*, this often. A bare number is milliseconds.

*--snapshot-dir* _DIR_
	Where snapshots go. The default is the current folder.

*--snapshot-every* _TIME_
	Take a snapshot this often.

*--snapshot-on-growth* _SIZE_
	Take one when the live bytes pass those of every earlier snapshot by this much.

*--snapshot-keep* _N_
	Keep only the first snapshot and the latest ones, N in all.

*--record* _FILE_
	Save every event, for *report* to replay anywhere.

*--metrics* _FILE_
	Keep a Prometheus textfile current.

# WHAT TO SHOW

*--input-format* _FORMAT_
	For *report* and *diff*: one of *recording*, *snapshot*, *heapprofd*,
	*memlog*, *kmemleak*, *bcc*, *systemtap* and *folded*. By default the
	content tells.

*--at* *end*|*peak*|*peak-rss*|_TIME_
	The moment to report: the end, the most live bytes, the highest resident
	size, or a time from the start. The default is *end*, and *peak-rss* for a
	memlog log. A peak keeps only totals, so it has no verdicts, objects or threads;
	for those, replay a recording at the time that heads the peak's report.

*--measure* *live*|*allocations*|*allocated*|*temporary*
	What stacks are ranked and drawn by: live bytes, calls, all bytes ever
	allocated, or objects that were freed before their thread's next allocation.
	The last three add each stack's usual lifetime, and a snapshot has them only
	if its run had one of them. The gate still judges what is live.

*--by* *stack*|*owner*|*library*|*comm*|*process*|*cache*
	How to group the text. An owner is a stack's first call in the user's code.
	A process has its pid and arguments, and a slab cache its change in
	/proc/slabinfo.

*--only* _PATTERN_
	Keep just the stacks that match, as a suppression would; a kernel module is
	matched by its name. It can be repeated. A gate gives 24 if a pattern
	matched no allocation, live or freed.

*--top* _K_
	Print only the first K of each list. Files and the gate still see all.

*--count* _N_
	Also show sizes for one of N copies of the workload.

*--than* _TIME_
	Leave out younger objects. A bare number is nanoseconds.

*--comm*
	Name the threads that allocated each stack's objects.

*--verdict*
	Add verdicts and source lines to a run with *--alloc*.

*--allocator* _PATTERN_
	A function or library that allocates for its callers, and so owns nothing.

*--suppress* _FILE_
	Leave out, and count, the stacks that match its *leak:*_PATTERN_ lines, or
	its entries for valgrind.

*--debug-dir* _DIR_
	Look here too for debug files, vmlinux and kernel modules.

*--style* *leak*|*size-count*|*brief*
	The first two list every stack, under one heading or the other. *brief* gives
	the findings, for a person. It is always the default for a census. Otherwise
	it is on a terminal, and once the kernel has passed *--fail-on unreachable*,
	except with *-o*, *-v*, *--by* and *kmemleak --alloc*.

# FILES TO WRITE

Paths are tried before tracing starts.
Each file appears whole or not at all. None is written through a symbolic link, or
over another file that the command reads or writes.
The name *-* is stdout, in place of the text.

*-o*, *--output* _FILE_
	The text. It also takes what a long run prints early, for *tail -f*.

*--flame-graph* _NAME_
	_NAME_.folded and _NAME_.svg.

*--json* _FILE_
	A snapshot.

*--html* _FILE_
	One page that works offline.

*--junit* _FILE_
	The gate as JUnit XML: a case for each program, with one failure for all of
	its stacks that trip it.

*--write-suppressions* _FILE_
	Anchored lines for *--suppress* that hide the findings, and little else.

*--pprof* _FILE_
	A heap profile for pprof.

*--call-graph-file* _FILE_
	A call graph: .dot, or through Graphviz .svg, .ps or .pdf.

*--csv* _FILE_
	Each live object, with its time.

# THE GATE

Any of these turns it on. Each space is judged by itself.

*--fail-over* _SIZE_
	More than this is a leak. The default, 0, is any object.

*--fail-on* *retained*|*growing*|*unreachable*
	Count only this verdict and the stronger ones. The default is *retained*.

*--baseline* _FILE_
	Count only what each stack has gained since this snapshot.

# GENERAL OPTIONS

*-h*, *--help*
	Print the command's options.

*-V*, *--version*
	Print the version.

# EXIT STATUS

*0*
	It ran, and any gate held.

*1*
	It failed, a report could not be written, or patches are left in a process.

*2*
	Wrong usage.

*23*
	The gate found leaks.

*24*
	A gate was asked for, and the evidence cannot settle it.

If _COMMAND_ failed and the gate found no leaks, the status is its own, or 128 plus
its signal. If it failed and leaked, the status is 23, and stderr tells both.

# SIGNALS

*SIGINT*, *SIGTERM*, *SIGHUP*
	End the run, with a full report.

*SIGUSR1*
	Print the statistics: live objects, frees that wait for a late allocation,
	the bytes that each take in perf-prof, and all allocations and frees.

*SIGUSR2*
	Take a snapshot. After each one, the next waits for four times as long
	as it took, its scan included.

# ENVIRONMENT

*NO_COLOR*
	Turns colour off.

*DEBUGINFOD_URLS*
	Servers to ask for debug files. Without it, perf-prof uses no network.

# EXAMPLES

Fail if a driver's test leaks, in its workers and interrupts too:

```
perf-prof kmemleak --scan --fail-on unreachable -- ./test.sh
```

With no scan, gate on what passes through one function or module, and wait for
deferred frees:

```
perf-prof kmemleak --system-wide --only eventfd --settle 2s --fail-over 0 -- ./test.sh
```

See which slab caches grow:

```
perf-prof kmemleak --by cache --duration 1s
```

Find the references to a module that were taken and not dropped:

```
perf-prof kmemleak --refs --alloc kprobe:try_module_get//ptr=arg1/stack/ \\
    --free kprobe:module_put//ptr=arg1/ -- ./test.sh
```

Print the wake-ups on CPU 0, with their stacks:

```
perf-prof trace -e sched:sched_wakeup -C 0 -g -N 10
```

Attach to a server and its workers, at little cost:

```
perf-prof heap -p "$PID" --children --sample 512K --duration 1s
```

Fail a test suite on a leak, and tell CI which of its programs leaked:

```
perf-prof heap --fail-on unreachable --by process --junit leaks.xml -- ./program
```

Save a snapshot, and put its findings in a job's log:

```
perf-prof heap --json leaks.json -o leaks.txt -- ./program
perf-prof report leaks.json --style brief
```

# SEE ALSO

*perf-prof-events*(7), and the task pages and formats in share/doc/perf-prof.
