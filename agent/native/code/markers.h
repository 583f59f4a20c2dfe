// The ROCTx ranges that are open.
#pragma once

#include "base/buffer.h"

// A pushed range belongs to its thread.
void markers_push(const char *name);
void markers_pop(void);

// A started one belongs to the process, so these need the lock.
void markers_start(u64 id, const char *name);
void markers_stop(u64 id);
void markers_write(Buffer *text);  // The open ranges of both kinds, joined by "/".
