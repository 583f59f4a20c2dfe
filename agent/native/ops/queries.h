// Tells a successful query that the run must hold from one that repeats another. Needs the lock.
#pragma once

#include "ops/call.h"

bool queries_note_success(const Call *call, int device);  // False if it is such a repeat.
void queries_note_work(void);                             // For each op that is not a wait of the host's.
