/* The files of code that a command will start with, found before it runs. */
#pragma once

/* The descriptor is borrowed. A result other than 0 ends the walk. */
typedef int command_file_visitor(void *context, int fd, const char *path);

/*
 * Visits the program, or a script's interpreter, and then its libraries. A bare name is looked up
 * in PATH. What cannot be found is passed over, for the exec to complain of.
 */
int command_files_visit(const char *name, command_file_visitor *visit, void *context);
