// The two environment variables that bring the gate into a process: LD_PRELOAD and HIPTRACE_GATE.
//
// A child that would start without them is lent them, and its gate takes them out again before the program
// can look. All but `variables_read` and `command_with_variables` may run in a signal handler or after vfork.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum { KEEP, LEND, WITHDRAW } Change;  // To withdraw is to take the gate out of LD_PRELOAD.

typedef struct {
  size_t entries, preload_bytes;  // What `variables_change` needs room for.
  bool has_library, has_address;
  bool is_anothers;  // HIPTRACE_GATE names another recording, or is empty to keep the child out of ours.
} Survey;

extern const char *gate_library;
extern char gate_socket[108];  // As long as `sun_path`. Empty outside a recording.
extern int recorder_pid;

void variables_read(char **environment);
Survey variables_survey(char *const *environment);
void variables_change(Change change, char *const *environment, char **entries, char *preload);
// A shell command that lends the variables to `command`, to be freed; or NULL.
char *command_with_variables(const char *command);

const char *after_prefix(const char *text, const char *prefix);
