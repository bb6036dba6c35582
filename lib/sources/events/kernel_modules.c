/* Follows the tracepoints module:module_load and module:module_free. */
#include "kernel_modules.h"

#include <event-parse.h>
#include <stdlib.h>

#include "perf/evlist.h"
#include "util/clock.h"

#define RING_PAGES 4
#define CPU_CHECK_PERIOD (5 * SECOND)

struct change {
	const char *event;
	bool loaded;
	struct field name;
};

struct modules {
	struct kallsyms *kallsyms;
	struct target everybody;
	struct stream *stream;
	struct change changes[2];
	uint64_t next_cpu_check;
};

static int watch(struct modules *modules, struct change *change, const struct tracefs *tracefs,
		 struct tep_handle *parser, struct error *error)
{
	struct tep_event *format;
	int err = tracefs_load_format(tracefs, parser, change->event, &format, error);

	if (err)
		return err;
	field_find(&change->name, format, "name");
	return stream_subscribe(modules->stream,
				&(struct subscription_options){ .name = change->event,
								.tracepoint = (uint64_t)format->id,
								.tag = change },
				NULL, error);
}

int modules_open(struct modules **result, const struct tracefs *tracefs, struct tep_handle *parser,
		 struct kallsyms *kallsyms, struct error *error)
{
	struct modules *modules;
	int err;

	*result = NULL;
	if (!tracefs_has(tracefs, "events/module/module_load"))
		return 0;
	modules = malloc(sizeof(*modules));
	if (!modules)
		return -ENOMEM;
	*modules = (struct modules){
		.kallsyms = kallsyms,
		.changes = { { "module:module_load", true }, { "module:module_free", false } },
	};
	err = stream_open(&modules->stream,
			  &(struct stream_options){ &modules->everybody, RING_PAGES }, error);
	for (size_t i = 0; i < 2 && !err; i++)
		err = watch(modules, &modules->changes[i], tracefs, parser, error);
	if (!err)
		err = stream_start(modules->stream, false, error);
	if (err) {
		modules_close(modules);
		return err;
	}
	kallsyms_expect_modules(kallsyms, true);
	*result = modules;
	return 0;
}

void modules_close(struct modules *modules)
{
	if (modules)
		stream_close(modules->stream);
	free(modules);
}

int modules_fd(const struct modules *modules)
{
	return modules ? stream_fd(modules->stream) : -1;
}

static int take_change(void *context, void *tag, const struct sample *sample)
{
	const struct modules *modules = context;
	const struct change *change = tag;
	struct raw_record field = field_array(&change->name, sample->raw);
	char name[64];

	snprintf(name, sizeof(name), "%.*s", (int)field.size, field.bytes);
	if (change->loaded)
		return kallsyms_module_loaded(modules->kallsyms, name, sample->time);
	kallsyms_module_removed(modules->kallsyms, name, sample->time);
	return 0;
}

int modules_update(struct modules *modules)
{
	int err;

	if (!modules ||
	    (!stream_has_records(modules->stream) && clock_now() < modules->next_cpu_check))
		return 0;
	modules->next_cpu_check = clock_now() + CPU_CHECK_PERIOD;
	err = stream_drain(modules->stream, true,
			   &(struct stream_handler){ .sample = take_change, .context = modules });
	return err ? err : kallsyms_read_new_modules(modules->kallsyms);
}
