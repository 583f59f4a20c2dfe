// The agent's life in a process: its start, joining each session, fork, exit and exec.
#pragma once

#include "base/base.h"

// Whether calls are being recorded. If the recorder has asked for a new session, this joins it first.
bool join_if_recording(void);

bool started_by_record(void);  // False after an attach, and where the library was only loaded.

// Says that something is missing from this run and from later ones. Not with the lock.
EXPORTED void hiptrace_report_problem(const char *text);
